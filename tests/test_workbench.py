"""Journeys through the workbench and the offline page, in real browsers."""

import re
import threading
from contextlib import ExitStack

import pandas as pd
import pytest

import sepset
from sepset import CPT, BayesNet, InputError, example, infer
from sepset.runtime.progress import report
from sepset.workbench import questions
from tests.harness import people
from tests.served import serving

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=15_000)


class Visit:
    """A page, by what its user sees."""

    def __init__(self, page):
        self.page, self.problems, self.panel, self.notice = page, [], page.locator("#panel"), page.locator("#notice")
        page.on("pageerror", lambda error: self.problems.append(error))
        page.on(
            "console",
            lambda line: "status of 4" in line.text or line.type != "error" or self.problems.append(line.text),
        )
        local = "http://127.0.0.1:", "file:", "data:", "blob:"
        page.on("request", lambda request: request.url.startswith(local) or self.problems.append(request.url))

    def node(self, title):
        return self.page.locator(".node").filter(has=self.page.locator(".title").get_by_text(title, exact=True))

    def select(self, title):
        self.node(title).locator(".title").first.click()

    def click(self, title, state=0, **options):
        self.node(title).locator(".state").nth(state).click(**options)

    def shows(self, title, text):
        expect(self.node(title).locator(".figure, .moments").first).to_have_text(
            re.compile(rf"(^|\s){re.escape(text)}$")
        )

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def type(self, label, text):
        (field := self.page.get_by_label(label, exact=True)).fill(text)
        field.press("Enter")

    def upload(self, text, path):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_text(text).click()
        chooser.value.set_files(path)

    def download(self, text, path):
        with self.page.expect_download() as download:
            self.page.get_by_text(text, exact=True).click()
        download.value.save_as(path)
        return path

    def drag(self, source, x, y):
        box = source.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.page.mouse.down()
        self.page.mouse.move(x, y, steps=3)
        self.page.mouse.up()

    def paste(self, label, text):
        script = """(cell, text) => {
            const clipboardData = { getData: () => text };
            cell.dispatchEvent(Object.assign(new Event("paste", { cancelable: true }), { clipboardData }));
        }"""
        self.page.get_by_label(label, exact=True).evaluate(script, text)


@pytest.fixture
def visit():
    """Opens a page at an address, or on a new server of a model. No page may log an error or reach outside."""
    visits = []

    def visit(browser, subject=None, address=None, **options):
        client = None if address else stack.enter_context(serving(subject))
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options)
        stack.callback(context.close)
        visits.append(found := Visit(context.new_page()))
        found.client = client
        found.page.goto(address or client.address)
        return found

    with ExitStack() as stack:
        yield visit
    assert [problem for each in visits for problem in each.problems] == []


def click_findings(user):
    user.shows("lung", "5.5%")
    user.click("xray")
    user.click("dysp")
    user.shows("lung", "▴ 62.1%")
    expect(user.panel).to_contain_text("Their probability is 0.0707")
    user.click("lung")
    user.click("either", 1)
    expect(user.page.locator(".node.clash .title")).to_have_text(["lung", "either"])
    expect(user.node("tub").locator(".figure").first).to_be_empty()
    user.press("Withdraw the last")
    user.click("lung")
    user.shows("lung", "62.1%")
    expect(user.notice).to_be_hidden()


def test_exploring(visit, every_browser, asia):
    click_findings(user := visit(every_browser, asia))
    user.page.reload()
    user.shows("lung", "62.1%")
    user.press("Withdraw all")
    user.click("lung")
    user.shows("smoke", "90.9%")
    user.select("lung")
    user.press("Intervene")
    user.shows("smoke", "50.0%")
    user.press("Fold")
    expect(user.node("lung").locator(".state")).to_have_count(0)
    user.press("Neighbours")
    expect(user.page.locator(".node .title")).to_have_text(["tub", "smoke", "lung", "either"])


def test_the_offline_page(visit, every_browser, cli, tmp_path):
    assert cli("draw", "asia", "-o", tmp_path / "asia.html").status == 0
    click_findings(user := visit(every_browser, address=(tmp_path / "asia.html").as_uri()))
    user.press("Fold all")
    expect(user.page.locator(".state")).to_have_count(0)


def test_an_offline_page_in_a_notebook_starts_from_its_findings(visit, chromium, tmp_path):
    posterior = infer(example("chain"), {"A": sepset.Likelihood([3, 1]), "D": 1})
    (tmp_path / "notebook.html").write_text(sepset.draw(posterior, interactive=True)._repr_html_(), "utf-8")
    frame = visit(chromium, address=(tmp_path / "notebook.html").as_uri()).page.frame_locator("iframe")
    expect(frame.locator(".figure").nth(2)).to_have_text(f"{posterior.marginal('B')[0]:.1%}")


@pytest.mark.parametrize(
    ("model", "message"), [(people(), "Gaussian"), (example("oil"), "serve"), ([("a", "b")], "SVG")]
)
def test_what_an_offline_page_refuses(model, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sepset.draw(model, tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_editing_and_saving(visit, every_browser, asia, tmp_path):
    sepset.write(asia, path := tmp_path / "asia.xdsl")
    user = visit(every_browser, path)
    user.click("xray")
    user.tab("Edit")
    user.select("xray")
    user.type("Name", "scan")
    expect(user.node("scan")).to_have_class(re.compile("observed"))
    user.select("smoke")
    user.type("yes", "20%")
    expect(user.panel.get_by_role("alert")).to_contain_text("The sum is 0.7, not 1")
    user.press("Save")
    expect(user.notice).to_contain_text("without the rows of smoke")
    user.page.reload()
    user.tab("Edit")
    user.select("smoke")
    expect(user.page.get_by_label("yes", exact=True)).to_have_value("20%")
    user.type("no", "0,8")
    expect(user.panel.get_by_role("alert")).to_have_count(0)
    user.page.get_by_label("New parent").select_option("dysp")
    user.press("Add the parent")
    expect(user.panel.get_by_role("alert")).to_contain_text("smoke → bronc → dysp → smoke")
    user.select("lung")
    user.paste("yes, yes", "0.3\t0.7\r\n0.02\t0.98\r\n0.5\t0.5\r\n")
    expect(user.panel.get_by_role("alert")).to_contain_text("3 by 2 cells")
    user.paste("yes, yes", "0.3\t0.7\r\n0.02\t0.98\r\n")
    expect(user.page.locator("#undo")).to_have_attribute("title", "Undo: set numbers (lung)")
    user.press("Undo")
    expect(user.page.get_by_label("yes, yes", exact=True)).to_have_value("0.1")
    user.press("Redo")
    user.press("Save")
    expect(user.notice).to_contain_text("Saved asia.xdsl.")
    assert infer(sepset.read(path)).marginal("lung")["yes"] == pytest.approx(0.2 * 0.3 + 0.8 * 0.02)
    path.write_text(text := path.read_text() + "\n")
    user.press("Save")
    expect(user.notice).to_contain_text("changed on disk")
    user.press("Download a copy")
    assert "scan" in sepset.read(user.download(".net", tmp_path / "copy.net")).variables and path.read_text() == text


def test_drawing_a_new_network(visit, chromium):
    user = visit(chromium)
    user.page.get_by_text("New network").click()
    user.press("Add a node: Chance")
    user.type("Name", "flu")
    user.type("New state", "unsure")
    expect(user.node("flu").locator(".state")).to_have_count(3)
    user.page.mouse.dblclick(400, 700)
    expect(user.page.get_by_label("Name", exact=True)).to_be_focused()
    user.type("Name", "fever")
    user.page.get_by_label("Form").select_option(index=1)
    expect(user.page.get_by_label("chance of yes, leak, ")).to_be_visible()
    user.select("flu")
    user.drag(user.page.locator(".handle"), 400, 700)
    expect(user.page.locator(".edge")).to_have_count(1)
    user.select("fever")
    user.type("chance of yes, flu, yes", "0.8")
    user.shows("fever", "40.0%")
    still = user.node("flu").bounding_box()
    user.drag(user.node("fever").locator(".title"), 150, 200)
    expect(user.page.locator("#undo")).to_have_attribute("title", "Undo: move")
    expect(user.page.locator(".wire")).to_have_count(0)
    moved = user.node("fever").locator(".title").bounding_box()
    assert (moved["x"] + moved["width"] / 2, moved["y"] + moved["height"] / 2) == pytest.approx((150, 200), abs=3)
    assert user.node("flu").bounding_box() == pytest.approx(still, abs=2)
    assert user.client.model.node("fever").strengths == {"flu": 0.8}


def test_the_keyboard_alone(visit, chromium):
    net = BayesNet([CPT("W", [0.5, 0.3, 0.2]), CPT("Y", [[0.1, 0.9], [0.5, 0.5], [0.9, 0.1]], "W")])
    user = visit(chromium, net)
    user.shows("Y", "38.0%")
    for key in ("/", "y", "Enter", "ArrowUp", "Shift+Digit3"):
        user.page.keyboard.press(key)
    user.shows("Y", "25.0%")
    expect(user.panel).to_contain_text("W ≠ 2")
    for key in ("Enter", "Tab", "Space"):
        user.page.keyboard.press(key)
    user.shows("Y", "10.0%")
    for key in ("Shift+Tab", "ArrowRight", "ArrowRight", "Escape", "Delete"):
        user.page.keyboard.press(key)
    user.shows("Y", "50.0%")
    user.page.keyboard.press("Control+z")
    user.shows("Y", "38.0%")


def test_understanding(visit, chromium, asia):
    user = visit(chromium, asia)
    for name in ("smoke", "dysp", "xray"):
        user.click(name)
    user.tab("Understand")
    user.select("lung")
    for text in ("72.4% from 5.5%", "xray = yes+2.75", "either0.517 bits", "P(tub=yes | asia=no)"):
        expect(user.panel).to_contain_text(text)
    user.press("Find it")
    expect(user.node("tub").locator(".best .label")).to_have_text("no")
    user.press("Show the steps")
    user.page.frame_locator("iframe").get_by_role("button", name="Next").click()
    expect(user.page.frame_locator("iframe").locator("#position")).to_contain_text("2 /")


def test_decisions_and_time(visit, chromium):
    user = visit(chromium)
    user.page.get_by_text("Whether to test and drill").click()
    user.shows("test", "22.5")
    user.tab("Strategy")
    expect(user.panel.get_by_role("row", name="diffuse")).to_contain_text("-40.49✓ -10")
    user.page.get_by_label("Variable to value").select_option("oil")
    expect(user.panel).to_contain_text("is worth 32.5")
    user.press("Open")
    user.page.get_by_text("Rain from day to day").click()
    user.click("umbrella[t]")
    user.shows("rain[t]", "81.8%")
    user.page.get_by_label("Step", exact=True).press("ArrowRight")
    user.click("umbrella[t]")
    user.shows("rain[t]", "88.3%")
    expect(user.page.get_by_role("img", name="umbrella over time").locator(".seen")).to_have_count(2)


def test_learning_and_cases(visit, chromium, tmp_path):
    frame = infer(people()).sample(300, seed=0).round(2)
    frame.to_csv(tmp_path / "people.csv", index_label="id")
    user = visit(chromium)
    user.upload("Learn from a table", tmp_path / "people.csv")
    user.page.get_by_role("checkbox", name="id every row differs").uncheck()
    user.press("Learn")
    user.select("height")
    user.type("Value", "1.9")
    user.shows("sex", f"{infer(user.client.model, {'height': 1.9}).marginal('sex')['f']:.1%}")
    user.tab("Cases")
    user.page.get_by_role("checkbox", name="sex").first.check()
    expected = sepset.predict_proba(user.client.model, frame, "sex")
    user.type("Row", str(1 + (row := (expected["sex=f"] - 0.3).abs().argmin())))
    user.shows("sex", f"{expected['sex=f'][row]:.1%}")
    scores = pd.read_csv(user.download("Download the scores", tmp_path / "scores.csv"))
    pd.testing.assert_series_equal(scores["sex=f"], expected["sex=f"])


def test_a_slow_answer_can_be_cancelled(visit, chromium, asia, monkeypatch):
    user, stopped = visit(chromium, asia), threading.Event()
    user.shows("lung", "5.5%")

    def endless(*arguments):
        try:
            while not stopped.wait(0.01):
                report("computing", 0.5)
        finally:
            stopped.set()

    with monkeypatch.context() as patch:
        patch.setattr(questions, "infer", endless)
        user.click("smoke")
        user.select("lung")
        expect(user.panel.get_by_role("heading", name="lung")).to_be_visible()
        user.press("Cancel")
        assert stopped.wait(20)
    expect(user.node("lung").locator(".figure").first).to_be_empty()
    user.press("Try again")
    user.shows("lung", "10.0%")


def test_names_stay_text(visit, chromium, tmp_path):
    names = ["</script><img src=x onerror=alert(1)>", "__proto__", "{{ 1 }}'\"<!--"]
    net = BayesNet(
        [CPT(names[0], [0.3, 0.7]), *(CPT(name, [[1, 0], [0.5, 0.5]], names[0]) for name in names[1:])], names[:2]
    )
    sepset.draw(net := net.annotate(names[1], text=names[0]), page := tmp_path / "<b>.html")
    for user in visit(chromium, net), visit(chromium, address=page.as_uri()):
        user.click("__proto__", 1)
        user.shows(names[0], "0%")
        user.select("__proto__")
        for tab in user.page.get_by_role("tab").all():
            tab.click()
        user.page.wait_for_load_state("networkidle")
        assert not user.page.locator("img, h1 b").count()


def test_a_phone_in_the_dark(visit, chromium, asia):
    user = visit(chromium, asia, viewport={"width": 390, "height": 780}, has_touch=True, color_scheme="dark")
    user.node("xray").locator(".title").tap()
    user.panel.get_by_role("button", name="yes 11.0%").tap()
    user.shows("lung", "48.9%")
    assert user.page.evaluate("document.documentElement.scrollWidth") == 390
    expect(user.page.locator("html")).to_have_css("background-color", "rgb(18, 23, 29)")


def test_a_page_without_the_token_says_what_to_do(visit, chromium, asia):
    with serving(asia) as client:
        expect(visit(chromium, address=client.address.partition("#")[0]).notice).to_contain_text("with its token")
