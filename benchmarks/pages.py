"""How soon a page shows the effect of a click, in Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import sepset
from benchmarks import networks
from benchmarks.measure import Table

CLICKS = 60
# From the click until the frame with the new answer has been drawn.
_CLICK = """async (row) => {
    const start = performance.now();
    const answered = new Promise((resolve) => new MutationObserver((_, own) => resolve(own.disconnect()))
        .observe(document.querySelector("#panel"), { childList: true }));
    row.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    await answered;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


@contextmanager
def served(net, folder):
    sepset.write(net, path := folder / "model.json")
    command = [sys.executable, "-m", "sepset", "serve", path, "--no-browser"]
    options = {"env": os.environ | {"SEPSET_COMPILE": "auto"}}  # as users have it
    with subprocess.Popen(command, **options, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def offline(net, folder):
    sepset.draw(net, path := folder / "model.html")
    yield path.as_uri()


def milliseconds(browser, address, net):
    """Each click observes a random variable as it is in one sample, so that no findings clash."""
    page, rng = browser.new_page(viewport={"width": 1600, "height": 900}), np.random.default_rng(0)
    page.goto(address)
    page.wait_for_selector(".node")
    case, found = sepset.infer(net).sample(1, seed=0).iloc[0], []
    for v in rng.integers(len(net.variables), size=CLICKS).tolist():
        page.wait_for_selector("#busy", state="hidden", timeout=120_000)
        state, node = net.states[net.variables[v]].index(case.iloc[v]), page.locator(f'[data-variable="{v}"]')
        if not (rows := node.locator(".state")).count():  # It is folded, so its states are in the panel.
            node.dispatch_event("click")
            rows = page.locator("#panel .choice")
        page.wait_for_timeout(150)
        found.append(rows.nth(state).evaluate(_CLICK))
    page.close()
    return found


def clicks(chosen):
    """From a click to the repainted bars, in the workbench from its start, and in the offline page."""
    from playwright.sync_api import sync_playwright

    table = Table("Clicks", "network", "workbench: median", "nine in ten", "offline: median", "nine in ten")
    with sync_playwright() as driver, tempfile.TemporaryDirectory() as folder:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name in chosen or ("alarm", "hepar2", "munin"):
            net, cells = networks.load(name), []
            for opened in (served, offline):
                try:
                    with opened(net, Path(folder)) as address:
                        cells += [f"{x:.0f} ms" for x in np.quantile(milliseconds(browser, address, net), [0.5, 0.9])]
                except sepset.TooExpensive:
                    cells += ["refused", ""]
            table.row(name, None, *cells)
    return table.close()
