"""Notes, real names, and all else that a model's file holds, through reading, editing and saving."""

import json
import pickle
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import sepset
from sepset import CPT, BayesNet, Deterministic, InputError, Notes, infer
from tests.data import DATA, names_in, needs_data

FORMATS = ("bif", "xmlbif", "net", "xdsl", "dne", "json")

GENIE = """<?xml version="1.0" encoding="UTF-8"?>
<smile version="1.0" id="Pumps" numsamples="500">
<nodes>
<cpt id="wear" diagtype="target" ranked="true"><state id="high" fault="true" /><state id="low" label="F2" />
  <probabilities>0.1 0.9</probabilities><property id="owner">plant &amp; works</property></cpt>
<deterministic id="leak"><state id="yes" label="It leaks" /><state id="no" /><parents>wear</parents>
  <resultingstates>yes no</resultingstates></deterministic>
<noisymax id="noise" diagtype="observation" ranked="true" mandatory="true"><state id="loud" /><state id="quiet" />
  <parents>leak</parents><strengths>0 1</strengths><parameters>0.8 0.2 0 1 0.1 0.9</parameters></noisymax>
<cpt id="smell" diagtype="observation"><state id="yes" /><state id="no" /><probabilities>0.5 0.5</probabilities></cpt>
</nodes>
<observationcost><node id="noise"><cost>12.5</cost></node>
  <node id="smell"><parents>noise</parents><cost>1 2</cost></node></observationcost>
<cases><case name="Monday"><evidence node="noise" state="loud" /><evidence node="smell" state="no" /></case></cases>
<extensions><genie version="1.0" app="GeNIe 4.0" name="Two pumps"><comment>A test.</comment>
<node id="wear"><name>Wear of the seal</name><interior color="ff0000" /><outline color="000080" />
  <font color="000000" name="Arial" size="8" /><position>10 20 91 60</position><comment>One.\\nTwo.</comment>
  <state id="high"><fix>Replace it</fix></state><futureFeature Level="3" /></node>
<submodel id="signs"><name>Signs</name><interior color="e5f6f7" /><outline color="000080" />
  <font color="000000" name="Arial" size="8" /><position>200 20 280 60</position>
  <node id="noise"><name>Noise</name><interior color="00ff00" /><outline color="000080" />
  <font color="000000" name="Arial" size="8" /><position>0 0 50 50</position></node></submodel>
<textbox><caption>Draft</caption><font color="000000" name="Arial" size="8" /><position>0 90 99 120</position></textbox>
<arccomment parent="leak" child="noise">It hisses.</arccomment>
</genie></extensions>
</smile>
"""
# The order of each element's children in GeNIe's schema, as far as sepset writes them.
SCHEMA = {
    "smile": r"(properties )?nodes (observationcost )?(\w+ )*extensions ",
    "cpt": r"(state ){2,}(parents )?probabilities (property )*",
    "deterministic": r"(state ){2,}(parents )?resultingstates (property )*",
    "noisymax": r"(state ){2,}(parents )?(strengths )?parameters (property )*",
    "genie": r"(comment )?(diagautoformat )?(node |submodel |textbox )*(arccomment )*",
    "submodel": r"name interior outline font position (comment )?(window )?(node |submodel |textbox )*",
    "node": r"name interior outline font position (comment )?((?!comment)\w+ )*|(parents )?cost ",
}


def checked_xdsl(path):
    root, seen = ElementTree.parse(path).getroot(), set()
    for element in root.iter():
        assert re.fullmatch(SCHEMA.get(element.tag, ".*"), "".join(f"{child.tag} " for child in element)), element.tag
        assert "sepset" not in "".join(element.attrib)
    for node in root.find("nodes"):
        assert seen >= set(node.findtext("parents", "").split())
        seen.add(node.get("id"))
    assert seen == {icon.get("id") for icon in root.find("extensions").iter("node")}
    assert all(re.fullmatch(r"(-?\d+ ){3}-?\d+", position.text) for position in root.iter("position"))
    return root


def through(model, path):
    sepset.write(model, path)
    return sepset.read(path)


def assert_same_network(found, net):
    assert dict(found.states) == dict(net.states) and dict(found.parents) == dict(net.parents)
    for name in net.variables:
        np.testing.assert_allclose(found.cpt(name).table, net.cpt(name).table, rtol=1e-14)


texts = st.text(st.sampled_from("ab \n\\n\"'<>&;{}()%|=/*#,é€😀"), min_size=1, max_size=12).map(
    lambda text: f"x{text}y"
)


@pytest.mark.parametrize("format", FORMATS)
@given(texts, texts, texts, st.floats(0, 1e6))
def test_every_note_survives(tmp_path_factory, format, title, text, other, cost):
    notes = Notes(title, text, (120.0, 35.0), other, "fault", cost, {"no": other.replace("\n", " ")}, ("no",))
    net = sepset.example("asia").annotate("lung", **vars(notes)).annotate("xray", role="observation", cost=0)
    found = through(net, tmp_path_factory.getbasetemp() / f"notes.{format}")
    assert found.notes["lung"] == notes and (found.notes["xray"].role, found.notes["xray"].cost) == ("observation", 0)
    assert_same_network(found, net)


@pytest.mark.parametrize("format", FORMATS)
def test_any_names_go_to_any_format(tmp_path, format):
    states = {
        "Blood pressure": ["<5", ">5", "5"],
        'say "a"': ["é", "e", " "],
        "Blood_pressure": ["only"],
        "9" * 40: ["", "n"],
    }
    nodes = [CPT("Blood pressure", [0.2, 0.3, 0.5]), CPT('say "a"', np.eye(3), "Blood pressure")]
    nodes += [CPT("Blood_pressure", np.ones((3, 1)), 'say "a"'), CPT("9" * 40, [[0.4, 0.6]], "Blood_pressure")]
    net = BayesNet(nodes, states).annotate('say "a"', title="Speech")
    found = through(net, path := tmp_path / f"names.{format}")
    assert_same_network(found, net)
    assert found.notes['say "a"'].title == "Speech"
    assert_same_network(
        through(found.rename({"9" * 40: "nines"}), tmp_path / f"again.{format}"), net.rename({"9" * 40: "nines"})
    )
    if format == "xdsl":
        root = checked_xdsl(path)
        assert all(re.fullmatch(r"[A-Za-z]\w*", each.get("id"), re.ASCII) for each in root.iter() if each.get("id"))
        assert root.findtext("extensions/genie/node/name") == "Blood pressure"
        assert [state.get("label") for state in root.find("nodes")[0].iter("state")] == ["<5", ">5", "5"]


@pytest.mark.parametrize("format", FORMATS)
def test_no_note_is_invented(tmp_path, asia, format):
    assert set(through(asia, tmp_path / f"asia.{format}").notes.values()) == {Notes()}


def test_a_real_name_is_not_restored_to_a_node_that_was_renamed_elsewhere(tmp_path, write):
    sepset.write(BayesNet([CPT("Blood pressure", [0.5, 0.5])], ["a", "b"]), tmp_path / "a.xdsl")
    renamed = (tmp_path / "a.xdsl").read_text().replace('id="Blood_pressure"', 'id="Pulse"')
    assert sepset.read(write("b.xdsl", renamed)).variables == ("Pulse",)


def test_genies_notes_are_read(write):
    net = sepset.read(write("pumps.xdsl", GENIE))
    assert net.notes["wear"] == Notes("Wear of the seal", "One.\nTwo.", (50.5, 40), role="fault", faults=("high",))
    assert net.notes["leak"] == Notes(role="auxiliary", state_titles={"yes": "It leaks"})
    assert (net.notes["noise"].cost, net.notes["smell"].cost) == (12.5, None)
    assert isinstance(net.node("leak"), Deterministic)


@pytest.mark.parametrize("by_way_of", [None, "json", "pickle"])
def test_an_edited_genie_file_keeps_the_rest(write, tmp_path, by_way_of):
    net = sepset.read(write("pumps.xdsl", GENIE)).replace(CPT("wear", [0.3, 0.7]), CPT("heat", np.eye(2), "wear"))
    net = net.rename({"noise": "Sound level"}, {"wear": {"high": "worn"}, "noise": {"loud": "harsh"}})
    net = net.annotate("wear", position=(150.5, 40), text="New")
    net = (
        through(net, tmp_path / "a.json")
        if by_way_of == "json"
        else pickle.loads(pickle.dumps(net))
        if by_way_of
        else net
    )
    sepset.write(net, path := tmp_path / "edited.xdsl")
    root = checked_xdsl(path)
    assert [node.tag for node in root.find("nodes")] == ["cpt", "deterministic", "noisymax", "cpt", "cpt"]
    for place, attribute, value in [
        (".", "numsamples", "500"),
        ("nodes/cpt/state", "fault", "true"),
        ("nodes/cpt/state[2]", "label", "F2"),
        ("nodes/cpt/property", None, "plant & works"),
        ("nodes/noisymax", "mandatory", "true"),
        ("observationcost/node[@id='Sound_level']/cost", None, "12.5"),
        ("observationcost/node[@id='smell']/parents", None, "Sound_level"),
        ("cases/case/evidence[@node='Sound_level']", "state", "harsh"),
        ("extensions/genie", "name", "Two pumps"),
        ("extensions/genie/node/interior", "color", "ff0000"),
        ("extensions/genie/node/position", None, "110 20 191 60"),
        ("extensions/genie/node/comment", None, "New"),
        ("extensions/genie/node/state[@id='worn']/fix", None, "Replace it"),
        ("extensions/genie/node/futureFeature", "Level", "3"),
        ("extensions/genie/submodel/node[@id='Sound_level']/interior", "color", "00ff00"),
        ("extensions/genie/textbox/caption", None, "Draft"),
        ("extensions/genie/arccomment", "child", "Sound_level"),
    ]:
        assert (root.find(place).get(attribute) if attribute else root.findtext(place)) == value


def test_nothing_is_left_of_a_removed_variable(write, tmp_path):
    net = sepset.read(write("pumps.xdsl", GENIE)).remove("noise")
    for format in ("xdsl", "json"):
        with pytest.warns(sepset.SepsetWarning, match="the cost of 'smell' is left out"):
            sepset.write(net, path := tmp_path / f"less.{format}")
        assert not re.search("(?i)noise|hisses|loud", path.read_text())


def flattened(element):
    if element.tag in ("probabilities", "parameters", "strengths"):
        return element.tag
    attributes = sorted(pair for pair in element.items() if pair[0] != "app")
    return repr((element.tag, attributes, (element.text or "").strip(), sorted(map(flattened, element))))


@needs_data
@pytest.mark.parametrize(
    "name", [n for n in names_in("formats/xdsl", ".xdsl") if re.match("genie|ucu|noisy__[CM]|abs", n)]
)
def test_public_genie_files_are_saved_as_they_were(tmp_path, name):
    net = sepset.read(original := DATA / "formats" / "xdsl" / f"{name}.xdsl")
    sepset.write(net, path := tmp_path / "saved.xdsl")
    assert flattened(checked_xdsl(path)) == flattened(ElementTree.parse(original).getroot())


@needs_data
@pytest.mark.parametrize("format", FORMATS)
def test_hepar_keeps_its_notes_in_every_format(tmp_path, format):
    net = sepset.read(DATA / "formats" / "xdsl" / "genie__Hepar_II.xdsl")
    found = through(net, tmp_path / f"hepar.{format}")
    for name, notes in net.notes.items():
        assert found.notes[name].position == approx(notes.position, abs=0.5)
        assert replace(found.notes[name], position=notes.position) == notes


@needs_data
def test_hepar_by_its_titles_and_roles(write):
    net = sepset.read(DATA / "formats" / "xdsl" / "genie__Hepar_II.xdsl")
    label = net.states["bilirubin"][0]
    by_id, by_title = (
        sepset.predict_proba(net, sepset.read_cases(write("a.csv", f"Ward 3\n{header}\n{label},present\n"), net), "PBC")
        for header in ("bilirubin,alcoholism", "Total bilirubin,History of alcohol abuse")
    )
    assert by_title.equals(by_id) and by_id.iloc[0, 0] != approx(infer(net).marginal("PBC")["present"])
    posterior = infer(net, {"Total bilirubin": label})
    faults = sepset.diagnose(posterior)
    assert faults.index.nunique() == 9 and "absent" not in set(faults["state"])
    assert {net.notes[name].role for name in sepset.next_tests(posterior).index} == {"observation"}


@pytest.mark.parametrize("format", ["bif", "xmlbif", "net", "xdsl"])
def test_pyagrum_opens_a_file_with_notes(tmp_path, asia, format):
    gum = pytest.importorskip("pyagrum")
    net = asia.annotate("lung", text="a; {b} // d\ne", position=(1, 2), unit="mm/s", role="fault", cost=3)
    sepset.write(net, path := tmp_path / f"asia.{format.replace('xmlbif', 'bifxml')}")
    peer = gum.loadBN(str(path))
    assert gum.LazyPropagation(peer).posterior("lung").toarray() == approx([0.055, 0.945]) and peer.sizeArcs() == 8


HUGIN = """net { node_size = (80 40); HR_Grid_X = "10"; }
node rain { label = "Rain \\"now\\""; position = (0 100); states = ("0 - 1" "1 - 9"); subtype = interval;
  state_values = (0 1 9); HR_Desc = "One\\nTwo"; }
node wet { position = (200 0); states = ("yes" "no"); }
potential (rain) { data = (10 90); experience = 7; }
potential (wet | rain) { data = ((0 1) (1 0)); model_nodes = (); model_data = (if (rain > 1, "yes", "no")); }
"""


def test_hugins_files(write, tmp_path):
    with pytest.warns(sepset.SepsetWarning, match="rows of 'rain' do not sum to 1; they were rescaled"):
        net = sepset.read(write("a.net", HUGIN))
    assert net.cpt("rain").table.tolist() == [0.1, 0.9]
    assert net.notes["rain"] == Notes('Rain "now"', "One\nTwo", (40, 60)) and net.notes["wet"].position == (240, 160)
    found = through(net.rename({"rain": "mm"}, {"wet": {"yes": "soaked"}}), path := tmp_path / "b.net")
    assert found.notes["mm"] == net.notes["rain"]
    for kept in ('HR_Grid_X = "10"', "state_values = (0 1 9)", "experience = 7", 'if (mm > 1, "soaked", "no")'):
        assert kept in path.read_text()
    sepset.write(net.replace(CPT("wet", [0.5, 0.5])), path)
    assert "model_data" not in path.read_text()
    with pytest.warns(sepset.SepsetWarning, match="'rain', 'wet' .* any row of zeros among them is uniform"):
        counted = sepset.read(write("a.net", HUGIN.replace("(0 1) (1 0)", "(1 3) (0 0)")))
    assert counted.cpt("wet").table.tolist() == [[0.25, 0.75], [0.5, 0.5]]
    with pytest.raises(InputError, match=r"line 5: .*negative"):
        sepset.read(write("a.net", HUGIN.replace("10 90", "-10 90")))


def test_other_properties_of_bif_stay(write, tmp_path):
    text = 'network dx { property by = me; } variable a { type discrete [2] { y, n }; property "position = (7, 8)";'
    net = sepset.read(write("a.bif", text + " property cost = dear; } probability (a) { table 0.5, 0.5; }"))
    assert net.notes["a"] == Notes(position=(7, 8))
    sepset.write(net.annotate("a", position=(1, 2)), path := tmp_path / "b.bif")
    assert re.findall("network dx|property .*;", path.read_text()) == [
        *("network dx", "property by = me;", "property position = (1, 2);", "property cost = dear;")
    ]


def test_json_is_version_2_only_for_what_is_new(tmp_path, asia, write):
    path, either = tmp_path / "a.json", Deterministic("either", lambda *labels: "yes" in labels, ["lung", "tub"])
    plain = [asia, *(through(asia, tmp_path / f"a.{format}") for format in ("bif", "net", "xmlbif"))]
    for net in (*plain, asia.annotate("lung", cost=1), asia.replace(either)):
        found = through(net, path)
        assert json.loads(path.read_text())["version"] == 1 + (net not in plain)
    assert isinstance(found.node("either"), Deterministic)
    graph = through(asia.to_factor_graph().annotate("lung", title="Cancer"), path)
    assert isinstance(graph, sepset.FactorGraph) and graph.notes["Cancer"].title == "Cancer"
    with pytest.raises(InputError, match="version 5, and this sepset reads up to 4"):
        sepset.read(write("b.json", path.read_text().replace('"version": 2', '"version": 5')))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.neta", "", "Netica.*save the network as a text file, .dne"),
        ("a.pgmx", "", "OpenMarkov.*XMLBIF"),
        ("a.xml", "<ProbModelXML />", "OpenMarkov"),
        ("a.cmpx", "", "AgenaRisk"),
        ("a.dsl", "", "GeNIe.*xdsl"),
        ("a.xml", '<x:XMLBIF xmlns:x="u"><header /></x:XMLBIF>', "UnBBayes.*net"),
        ("a.xml", "<BIF><HEADER /><NETWORK /></BIF>", "UnBBayes"),
        ("a.xdsl", '<smile><nodes><equation id="x" /></nodes></smile>', "GeNIe's equations.*discretize"),
    ],
)
def test_other_tools_formats_are_refused_by_name(write, name, text, message):
    with pytest.raises(InputError, match=message):
        sepset.read(write(name, text))


def test_pictures_show_titles_at_the_saved_positions():
    net = sepset.example("sprinkler").annotate("C", title="<b>Clouds</b>", state_titles={"T": "overcast"})
    for name, position in zip("CSRW", [(300, 200), (0, 0), (0, 1), (150, 0)]):
        net = net.annotate(name, position=position)
    root = ElementTree.fromstring(sepset.draw(infer(net)))
    assert {"<b>Clouds</b>", "overcast"} <= set(root.itertext())
    boxes = [[float(box.get(key)) for key in ("x", "y", "width", "height")] for box in root.iterfind("{*}g/{*}rect")]
    (cx, cy, *_), (sx, sy, _, height), (_, ry, *_), (wx, *_) = boxes
    assert sx < wx < cx and sy + height < ry < cy
