"""Every format: public files, round trips, mutations, and what other libraries make of ours."""

import csv
import gzip
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sepset
from sepset import CPT, BayesNet, Factor, FactorGraph, InputError, NoisyMax, NoisyOr
from tests.data import DATA, answers, needs_data
from tests.harness import Enumeration, random_field, random_network, random_noisy_network, seeds

NAMED, NAMELESS = ["bif", "xmlbif", "net", "xdsl", "dne", "dsc", "json"], ["uai", "fg"]
SAVED = Path(__file__).parent / "saved"
REFUSALS = {"invalid": r"line \d+", "dynamic": "dynamic"}


def public_files():
    if not DATA.is_dir():
        return [("absent", "")]
    with open(DATA / "formats" / "index.tsv") as index:
        return [(row["file"], row["note"] or "") for row in csv.DictReader(index, delimiter="\t")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


def round_trip(model, path):
    sepset.write(model, path)
    return sepset.read(path)


def assert_same_joint(found, model):
    """By name where there are names."""
    truth, copy = Enumeration(model), Enumeration(found)
    named = set(found.variables) == set(model.variables)
    logs = copy.logs.transpose([found.variables.index(v) for v in model.variables]) if named else copy.logs
    np.testing.assert_allclose(logs, truth.logs, rtol=1e-12, atol=1e-12)


@needs_data
@pytest.mark.parametrize(("name", "note"), public_files())
def test_public_files(name, note):
    path = DATA / "formats" / name
    if reason := next((pattern for word, pattern in REFUSALS.items() if word in note), None):
        with pytest.raises(InputError, match=reason):
            sepset.read(path)
        return
    model = sepset.decide(sepset.read(path)).to_bayesnet() if "influence" in note else sepset.read(path)
    marginals = sepset.infer(model).marginals()
    for found in marginals.values():
        assert found.sd > 0 if isinstance(found, sepset.Density) else sum(found.values()) == pytest.approx(1)
    for variable, expected in answers("formats").get(name, {}).items():
        assert marginals[variable].to_numpy() == pytest.approx(expected, abs=1e-5)


@settings(max_examples=25)
@given(seed=seeds)
@pytest.mark.parametrize("format", NAMED + NAMELESS)
@pytest.mark.parametrize("generate", [random_network, random_noisy_network])
def test_networks_survive(folder, format, generate, seed):
    net = generate(np.random.default_rng(seed))
    copy = round_trip(net, folder / f"model.{format}{'.gz' * (seed % 2)}")
    assert_same_joint(copy, net)
    assert isinstance(copy, FactorGraph if format == "fg" else BayesNet)
    if format in NAMED:
        assert (dict(copy.states), dict(copy.parents)) == (dict(net.states), dict(net.parents))
        # GeNIe and Netica need each variable after its parents.
        order = net.data.parents_first() if format in ("xdsl", "dne") else range(len(net.variables))
        assert copy.variables == tuple(net.variables[v] for v in order)
        assert generate is random_noisy_network or all(
            (copy.cpt(v).table == net.cpt(v).table).all() for v in net.states
        )


@given(seed=seeds)
@pytest.mark.parametrize("format", ["json", *NAMELESS])
def test_factor_graphs_survive(folder, format, seed):
    field = random_field(np.random.default_rng(seed))
    try:
        assert_same_joint(round_trip(field, folder / f"model.{format}"), field)
    except InputError as error:
        assert format != "json"
        assert "need logarithms; json can" in str(error)


AWKWARD = ["a,b", 'say "hi"', " padded ", "two words", "<5", "a/b", "//", "/*", "%", "#", "(0,5]", "{", "}", ";", "|"]
AWKWARD += [
    "是",
    "é",
    "±5°",
    "\\",
    "a\nb",
    "</script><b>",
    "=1+1",
    "&amp;",
    "table",
    "default",
    "property",
    "",
    "'",
    "0",
]
words = st.sampled_from(AWKWARD) | st.text(max_size=4) | st.text("ab_是é", min_size=1, max_size=3)


@settings(max_examples=300)
@given(
    names=st.lists(words, min_size=2, max_size=2, unique=True),
    labels=st.lists(words, min_size=2, max_size=2, unique=True),
)
@pytest.mark.parametrize("format", NAMED)
def test_awkward_labels_are_read_back_or_refused(folder, format, names, labels):
    for variables, states in ((names, ["x", "y"]), (["A", "B"], labels)):
        net = BayesNet(
            [CPT(variables[0], [0.25, 0.75]), CPT(variables[1], [[1, 0], [0.5, 0.5]], variables[:1])], states
        )
        try:
            sepset.write(net, path := folder / f"awkward.{format}")
        except InputError as error:
            assert format != "json"
            assert "json holds any name" in str(error)
            continue
        copy = sepset.read(path)
        assert list(copy.states.items()) == list(net.states.items())
        assert copy.cpt(variables[1]).table.tolist() == [[1, 0], [0.5, 0.5]]


def test_a_refusal_leaves_the_old_file(write, cli):
    path = write("old.bif", "old")
    outcome = cli("convert", "chain", path)
    assert (outcome.status, path.read_text()) == (2, "old")
    assert "cannot hold a FactorGraph; json, uai and fg can" in outcome.err
    with pytest.raises(InputError, match="cannot tell apart"):
        sepset.write(BayesNet([CPT("x", [1, 0])], [1, "1"]), path)


def test_convert(cli, tmp_path, asia):
    assert cli("convert", "asia", tmp_path / "a.txt", "--to", "net") == (0, "", "")
    assert "numbered from 0" in cli("convert", tmp_path / "a.txt", tmp_path / "a.uai", "--from", "net").err
    assert_same_joint(sepset.read(tmp_path / "a.uai"), asia)


@pytest.mark.parametrize("format", ["xdsl", "json"])
def test_a_wide_noisy_node_stays_compact(tmp_path, format):
    causes = [f"c{i}" for i in range(60)]
    net = BayesNet([*(CPT(c, [0.1, 0.9]) for c in causes), NoisyOr("e", dict.fromkeys(causes, 0.5))], ["yes", "no"])
    assert sepset.infer(round_trip(net, tmp_path / f"a.{format}")).marginal("e")["no"] == pytest.approx(0.95**60)


def version_1_models():
    nodes = [
        CPT(7, [1 / 3, 2 / 3]),
        CPT("flu", [[0.1, 0.9], [0.2, 0.8]], [7]),
        NoisyOr("fever", {"flu": 0.7}, 0.01),
        NoisyMax("pain", {"fever": [[1, 0, 0], [0.2, 0.5, 0.3]]}, [0.9, 0.1, 0], ["none", "mild", "severe"]),
    ]
    field = FactorGraph(
        [Factor(["x", 1], log_table=[[0, -np.inf], [1000, 0.1]]), Factor("x", [0, 1e-300])], {"z": [True]}
    )
    grid = FactorGraph.grid(np.zeros((1, 3, 2)), [[1, 0], [0, 1]])
    return {"network": BayesNet(nodes, {7: ["1", 1], "flu": [True, False]}), "field": field, "grid": grid}


@pytest.mark.parametrize("name", ["network", "field", "grid"])
def test_version_1_files_open_whole(name, tmp_path):
    model = version_1_models()[name]
    for copy in (sepset.read(SAVED / f"{name}-1.json"), round_trip(model, tmp_path / "again.json")):
        assert repr(copy.states) == repr(model.states)
        assert np.array_equal(Enumeration(copy).logs, Enumeration(model).logs)
        assert copy.n_parameters == model.n_parameters
        assert name != "network" or [type(copy.node(v)) for v in copy.variables] == [CPT, CPT, NoisyOr, NoisyMax]


@pytest.mark.filterwarnings("ignore:.*(as Hugin rescales them|as in Netica)")
@pytest.mark.parametrize(
    "format", [*NAMED, *NAMELESS, "field.json", *(f"notes.{each}" for each in NAMED if each != "dsc")]
)
def test_mutations_give_a_model_or_an_input_error(tmp_path, format):
    rng, path = np.random.default_rng(0), tmp_path / f"model.{format}"
    nodes = [CPT("a", [0.5, 0.5]), CPT("b", [[1, 0], [0.2, 0.8]], "a"), NoisyOr("c", {"a": 0.5, "b": 0.1})]
    model = version_1_models()["field"] if "field" in format else BayesNet(nodes, ["yes", "no"])
    if "notes" in format:
        model = model.annotate(
            "a", title="A", text="a\nb", position=(1, 2), unit="m", role="fault", faults="no", cost=2
        )
        model = model.replace(sepset.Deterministic("d e", lambda a: f"<{a}", "a"))
    sepset.write(model, path)
    original = re.findall(r"\s+|[\w.]+|.", path.read_text())
    strange = [
        *original,
        "-1",
        "1e999",
        "nan",
        "9" * 30,
        "9" * 5000,
        "\0",
        "é",
        "[]",
        "{}",
        "null",
        "true",
        "/*",
        "%",
        "#",
    ]
    outcomes = set()
    for _ in range(1500):
        tokens = original.copy()
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(tokens) + 1)
            tokens[at : at + rng.choice([0, 1, 1, 1, 5, 9999])] = [strange[rng.integers(len(strange))]][
                : rng.integers(3)
            ]
        path.write_text("".join(tokens), "utf-8")
        try:
            outcomes.add(sepset.infer(model := sepset.read(path), method=sepset.Exact(effort="quick")).log_z < np.inf)
        except InputError as error:
            assert path.name in str(error)
            outcomes.add("refused")
        else:
            if "notes" in format:
                sepset.write(model, again := tmp_path / f"again.{format}")
                assert dict(sepset.read(again).states) == dict(model.states)
    assert outcomes == {True, "refused"}


NET = 'net {} node a { states = ("x" "y"); } potential (a) { data = (0.5 0.5); }'
XDSL = '<smile><nodes><cpt id="a"><state id="x"/><probabilities>1</probabilities></cpt></nodes></smile>'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.net", NET.replace("data = (0.5 0.5)", "model_data = (Normal(0, 1))"), "no 'data' table; have Hugin"),
        ("a.net", NET.replace("(0.5 0.5)", "\n\n(0 0)"), "line 3: the row of the table of 'a' sums to 0"),
        ("a.net", NET.replace("(a)", "(a | b)"), "'b', a parent of 'a', is never declared"),
        ("a.net", NET + "\ndiscrete decision d {}", "line 2: 'd' has no states"),
        ("a.net", "class c { instance i : other () {} }", "'i' is a instance node"),
        ("a.net", f"class c {{ {NET[6:]}", "found the end of the file"),
        ("a.bif", "variable t { type continuous; }", "'t' is a continuous node"),
        ("a.xdsl", XDSL.replace("cpt", "equation"), "'a' is a continuous node"),
        ("a.xdsl", XDSL.replace("cpt", "noisyadder"), "'a' is a noisyadder node"),
        ("a.xdsl", XDSL.replace('"a"', '"a" dynamic="terminal"'), "terminal node"),
        ("a.xdsl", f'<!DOCTYPE s [<!ENTITY x SYSTEM "other.txt">]>{XDSL}', "the entity 'x' is refused"),
        ("a.xdsl", "<a>" * 1000, "nested more than 200 deep"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"format": "sepset", "version": 5}', "version 5.*upgrade"),
        ("a.fg", "1\n1\n0\n2\n1\n2 0.5", "line 6: expected an entry's number"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_refused(write, name, text, message):
    with pytest.raises(InputError, match=message):
        sepset.read(write(name, text))


def test_rarer_dialects(write):
    numeric = NET.replace('states = ("x" "y")', 'label = "5% \\"off\\"; }"; subtype = interval; state_values = (0 5 9)')
    assert sepset.read(write("a.net", numeric)).states["a"] == ("0 - 5", "5 - 9")
    old = """<?xml version="1.0" encoding="ISO-8859-2"?><BIF><NETWORK>
    <VARIABLE><NAME>a</NAME><VALUE>łódź</VALUE><VALUE>y</VALUE></VARIABLE>
    <VARIABLE><NAME>b</NAME><VALUE>x</VALUE><VALUE>y</VALUE></VARIABLE>
    <PROBABILITY><FOR>a</FOR><TABLE>0.5 0.5</TABLE></PROBABILITY>
    <PROBABILITY><FOR>b</FOR><GIVEN>a</GIVEN><DEFAULT><TABLE>1 0</TABLE></DEFAULT>
    <ENTRY><VALUE>y</VALUE><TABLE>0.25 0.75</TABLE></ENTRY></PROBABILITY></NETWORK></BIF>"""
    net = sepset.read(write("weka.bif", old.encode("iso-8859-2")))
    assert (net.states["a"], net.cpt("b").table.tolist()) == (("łódź", "y"), [[1, 0], [0.25, 0.75]])


def test_small_files_that_call_for_much_memory_are_refused_under_a_cap(write):
    parents = [f"p{i}" for i in range(40)]
    declared = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in ["c", *parents])
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(12))
    paths = [
        write("a.bif", f"{declared} probability (c | {', '.join(parents)}) {{ default 1 0; }}"),
        write("a.fg", f"1 40 {' '.join(map(str, range(40)))} {'2 ' * 40} 0"),
        write("a.uai", f"MARKOV 40 {'2 ' * 40} 1 40 {' '.join(map(str, range(40)))} {2**40} 1"),
        write("a.xml", f'<!DOCTYPE BIF [<!ENTITY e0 "ha">{entities}]><BIF>&e12;</BIF>'),
        write("a.net.gz", gzip.compress(b" " * 10**7) * 200),
    ]
    code = """if True:
        import resource, sys, psutil, sepset.formats
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 200_000_000, -1))
        for path in sys.argv[1:]:
            try:
                sepset.read(path)
            except sepset.InputError:
                print("refused")
    """
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert done.stdout.split() == ["refused"] * len(paths), done.stderr


@pytest.mark.filterwarnings("ignore")
class TestOtherLibraries:
    @settings(max_examples=15)
    @given(seed=seeds)
    @pytest.mark.parametrize("ending", ["bif", "net", "bifxml"])
    def test_pyagrum_reads_our_files(self, folder, ending, seed):
        gum = pytest.importorskip("pyagrum")
        net = random_network(np.random.default_rng(seed))
        if min(map(len, net.states.values())) == 1:  # Which pyAgrum's readers refuse.
            net = sepset.example("asia")
        sepset.write(net, path := folder / f"peer.{ending}")
        peer = gum.LazyPropagation(gum.loadBN(str(path)))
        for name, distribution in sepset.infer(net).marginals().items():
            assert peer.posterior(name).toarray() == pytest.approx(distribution.to_numpy(), abs=1e-6)

    @settings(max_examples=30)
    @given(seed=seeds)
    @pytest.mark.parametrize("library", ["pgmpy", "pyagrum"])
    def test_objects_go_there_and_back(self, library, seed):
        pytest.importorskip(library)
        rng = np.random.default_rng(seed)
        scopes = [["a", "b"], ["b", "a"], ["c", "a", "b"], []]
        factors = [Factor(scope, rng.random([{"a": 2, "b": 3, "c": 4}[v] for v in scope])) for scope in scopes]
        for model in (random_network(rng), FactorGraph(factors, {"loose": ["x", "y"]})):
            copy = getattr(sepset, f"from_{library}")(getattr(sepset, f"to_{library}")(model))
            assert (type(copy), copy.variables) == (type(model), model.variables)
            assert_same_joint(copy, model)

    def test_the_objects_answer_as_we_do(self, asia):
        gum, inference = pytest.importorskip("pyagrum"), pytest.importorskip("pgmpy.inference")
        evidence = {"xray": "yes", "dysp": "yes"}
        engine = inference.VariableElimination(sepset.to_pgmpy(asia))
        found = engine.query(["lung"], evidence, show_progress=False).values[0]
        assert [found, gum.getPosterior(sepset.to_pyagrum(asia), evs=evidence, target="lung")[0]] == pytest.approx(
            [0.621253] * 2, abs=1e-6
        )


TWO_BIF = """variable p { type discrete [2] { a, b }; } variable c { type discrete [2] { x, y }; }
probability (p) { table 1, 0; }
probability (c | p) { default 0.5, 0.5; %s
(a) 0.9, 0.1; }"""


@pytest.mark.parametrize(
    "aside",
    [
        "property source = http://x.org/a ;",
        "property files = /data/*.csv; // a comment; and more",
        r'property "said \"no; never\", twice";',
        r'property "C:\models\";',
    ],
)
def test_a_property_takes_no_row_with_it(write, aside):
    assert sepset.read(write("a.bif", TWO_BIF % aside)).cpt("c").table.tolist() == [[0.9, 0.1], [0.5, 0.5]]


def test_what_would_hide_a_table_is_refused(write):
    with pytest.raises(InputError, match="line 3: this property has no semicolon"):
        sepset.read(write("a.bif", TWO_BIF % "property source = none"))
    with pytest.raises(InputError, match="given twice"):
        sepset.read(write("a.net", NET.replace("data =", "data = (1 0); data =")))


def test_quotes_in_names_may_be_escaped(write):
    assert sepset.read(write("a.bif", (TWO_BIF % "").replace("x, y", r'"6\" tall", y'))).states["c"] == ('6" tall', "y")


@pytest.mark.parametrize(("encoding", "label"), [("ISO-8859-2", "żółć"), ("KOI8-R", "да"), ("Shift_JIS", "はい")])
def test_xml_is_in_the_encoding_that_it_declares(write, encoding, label):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + XDSL.replace('"x"', f'"{label}"')
    assert sepset.read(write("a.xdsl", text.encode(encoding))).states["a"] == (label,)


def test_files_that_bend_their_format(write):
    assert sepset.read(write("a.net", NET.replace("0.5 0.5", "1 -1.19209e-07"))).cpt("a").table.tolist() == [1, 0]
    assert sepset.read(write("a.uai", "BAYES 1 2 1 1 0 2 1 -1e-9")).cpt(0).table.tolist() == [1, 0]
    bare = """<NETWORK><VARIABLE><NAME>a</NAME><OUTCOME>x</OUTCOME></VARIABLE>
    <DEFINITION><FOR>a</FOR><TABLE>1</TABLE></DEFINITION></NETWORK>"""
    assert sepset.read(write("a.xml", bare)).variables == ("a",)
    net = BayesNet([CPT("a", [0.5, 0.5]), NoisyOr("b", {"a": 0.7}, 0.1)], ["yes", "no"])
    sepset.write(net, path := write("a.xdsl", ""))
    assert_same_joint(sepset.read(write("b.xdsl", re.sub("<strengths>0 1</strengths>", "", path.read_text()))), net)


def test_pyagrums_xdsl_means_what_pyagrum_meant(write):
    gum, path = pytest.importorskip("pyagrum"), write("a.xdsl", "")
    peer = gum.fastBN("a[2]->d[3];b[3]->d;c[2]->d;a->b")
    gum.saveBN(peer, str(path))
    text = re.sub(r'app="aGrUM [^"]*"', 'app="aGrUM 3.3.1"', path.read_text())
    found, expected = (
        sepset.infer(net).marginal(*"abcd") for net in (sepset.read(write("b.xdsl", text)), sepset.from_pyagrum(peer))
    )
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), atol=1e-5)
    with pytest.raises(InputError, match=r"'aGrUM 9\.0\.0' saved this file.*reverse order"):
        sepset.read(write("c.xdsl", text.replace("3.3.1", "9.0.0")))


@pytest.mark.parametrize("kind", ["OR", "AND", "MAX", "NoisyOR", "NoisyAND", "Logit"])
def test_pyagrums_computed_nodes_convert(kind):
    gum = pytest.importorskip("pyagrum")
    peer, weighted = gum.fastBN("a;b"), kind.startswith(("Noisy", "Logit"))
    getattr(peer, f"add{kind}")(gum.RangeVariable("c", "", 0, 1), *[0.1] * weighted)
    for parent in "ab":
        peer.cpt(parent).fillWith([0.5, 0.5])
        peer.addWeightedArc(parent, "c", 0.6) if weighted else peer.addArc(parent, "c")
    found = sepset.infer(sepset.from_pyagrum(peer)).marginal("c")[1]
    assert found == pytest.approx(gum.LazyPropagation(peer).posterior("c")[1]) and (kind != "OR" or found == 0.75)


def test_pgmpys_floats_and_bins_become_labels():
    import pandas as pd

    frame = pd.DataFrame({"dose": [0.5, 1.0, 1.0, 0.5], "age": pd.cut([5, 30, 40, 50], [0, 18, 99])})
    with warnings.catch_warnings(action="ignore"):
        peer = pytest.importorskip("pgmpy.models").DiscreteBayesianNetwork([("dose", "age")]).fit(frame)
    net = sepset.from_pgmpy(peer)
    assert dict(net.states) == {"dose": ("0.5", 1), "age": ("(0, 18]", "(18, 99]")}
    assert np.exp(sepset.score_samples(net, frame)) == pytest.approx([0.25, 0.5, 0.5, 0.25])


def test_no_command_replaces_its_model(cli, write, asia):
    sepset.write(asia, path := write("asia.xdsl", ""))
    before, cases = path.read_text(), write("cases.csv", "xray\nyes\n")
    for arguments in (
        ["convert", path, path],
        ["fit", cases, "--structure", path, "-o", path],
        ["draw", path, "-o", path],
        ["trace", path, "-o", path],
    ):
        outcome = cli(*arguments)
        assert outcome.status == 2 and "which is an input" in outcome.err and path.read_text() == before


def test_convert_names_the_notes_that_it_leaves_behind(cli, write, tmp_path):
    icon = '<node id="a"><name>Age</name><interior color="ff0000" /><position>1 2 3 4</position></node>'
    xdsl = XDSL.replace("</smile>", f"<extensions><genie>{icon}</genie></extensions></smile>")
    net = NET.replace("states", 'label = "Age"; HR_Desc = "x"; HR_Group = "1"; states')
    for name, text, format, lost in (
        ("a.xdsl", xdsl, "dsc", "positions, titles, colours and fonts"),
        ("a.xdsl", xdsl, "net", "colours and fonts"),
        ("a.net", net, "dsc", "titles, properties"),
        ("a.net", net, "xdsl", "properties"),
        ("a.bif", TWO_BIF % "// from a survey", "json", "comments"),
    ):
        assert cli("convert", write(name, text), tmp_path / f"out.{format}").err.endswith(f"{name}: {lost}\n")
    for format in ("xdsl", "json"):
        assert cli("convert", tmp_path / "a.xdsl", tmp_path / f"out.{format}").err == ""
    assert cli("convert", tmp_path / "a.net", tmp_path / "out.json").err == ""
    assert sepset.read(tmp_path / "out.json").notes == sepset.read(tmp_path / "a.net").notes
    for format in NAMED:
        assert cli("convert", "asia", path := tmp_path / f"own.{format}").err == ""
        assert cli("convert", path, tmp_path / "out.json").err == ""
