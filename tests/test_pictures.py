"""The geometry of pictures, and how they behave in a browser."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.spatial import KDTree

import sepset
from sepset import InputError, LoopyBP, draw, infer
from sepset.viz.marks import TraceMarks
from sepset.viz.scenes import Node, Scene, scene_of
from sepset.viz.svg import render
from tests.data import DATA, needs_data, network
from tests.harness import seeds
from tests.test_traces import MARKUP, NAMES


def points_along(path):
    """About one for each unit of its length."""
    pieces, here = [], None
    for command, numbers in re.findall(r"([MLQC])([^A-Z]+)", path):
        controls = np.array(re.findall(r"[-\d.]+", numbers), float).reshape(-1, 2)
        if command != "M":
            curve = np.vstack((here, controls))
            t = np.linspace(0, 1, 2 + int(np.hypot(*np.diff(curve, axis=0).T).sum()))[:, None, None]
            for _ in controls:
                curve = (1 - t) * curve[..., :-1, :] + t * curve[..., 1:, :]
            pieces.append(curve[:, 0])
        here = controls[-1]
    return np.vstack(pieces)


def geometry(picture):
    """Each node's centre and half its size; and each edge's two nodes and its points."""
    root, corners = ElementTree.fromstring(picture), []
    for box in root.iterfind("{*}g/*[@class='box']"):
        if "points" in box.attrib:
            points = np.array(re.split("[ ,]", box.get("points")), float).reshape(-1, 2)
            corners.append([*points.min(axis=0), *np.ptp(points, axis=0)])
        else:
            corners.append([float(box.get(name)) for name in ("x", "y", "width", "height")])
    low, sizes = np.hsplit(np.array(corners), 2)
    paths = root.iterfind("{*}path[@class='edge']")
    edges = [(list(map(int, path.get("data-ends").split())), points_along(path.get("d"))) for path in paths]
    left, top, width, height = map(float, root.get("viewBox").split())
    assert all((points > [left, top]).all() and (points < [left + width, top + height]).all() for _, points in edges)
    return low + sizes / 2, sizes / 2, edges


def assert_edges_avoid_nodes(scene):
    centres, halves, edges = geometry(render(scene))
    assert [tuple(ends) for ends, _ in edges] == scene.edges + scene.extras
    for ends, points in edges:
        near = np.flatnonzero(((centres + halves > points.min(0) - 1) & (centres - halves < points.max(0) + 1)).all(1))
        outside = (np.abs(points[:, None] - centres[near]) - halves[near]).max(axis=2)
        assert set(near[outside.min(axis=0) < 0.5]) == set(ends)
        for v, tip in zip(ends, (0, -1)):  # A rounded corner lies within 5 of its box's.
            assert scene.nodes[v].kind == "utility" or -5 < outside[:, near == v].min() <= outside[tip, near == v] < 0.5


def longest_fused(picture):
    """The most points of one edge that lie within a line's width or so of one other."""
    lines = [points for _, points in geometry(picture)[2]]
    owners, points = np.repeat(range(len(lines)), list(map(len, lines))), np.vstack(lines)
    a, b = KDTree(points).query_pairs(2.2, output_type="ndarray").T
    touching = np.unique((a * len(lines) + owners[b])[owners[a] != owners[b]])
    return np.bincount(owners[touching // len(lines)] * len(lines) + touching % len(lines), minlength=1).max()


@needs_data
@pytest.mark.parametrize("view", ["directed", "moral"])
@pytest.mark.parametrize("name", ["asia", "alarm", "hepar2"])
def test_no_edge_passes_through_a_node(name, view):
    assert_edges_avoid_nodes(scene_of(network(name), view))
    assert_edges_avoid_nodes(scene_of(infer(network(name)), view))


@needs_data
@pytest.mark.parametrize("view", ["directed", "moral"])
@pytest.mark.parametrize("name", ["genie__Hepar_II", "genie__alarm", "ucu__AsiaDiagnosis"])
def test_edges_avoid_nodes_at_saved_positions(name, view):
    scene = scene_of(infer(sepset.read(DATA / "formats" / "xdsl" / f"{name}.xdsl")), view)
    assert scene.centres
    assert_edges_avoid_nodes(scene)


def test_fill_edges_are_clear_of_nodes_and_of_other_edges(asia):
    scene = TraceMarks(sepset.trace(asia, {"dysp": "yes"}, "hugin", "lung")).scenes["model"]
    assert len(scene.extras) == 3 and longest_fused(render(scene)) < 10
    assert_edges_avoid_nodes(scene)


@settings(max_examples=30)
@given(seeds)
def test_edges_avoid_nodes_however_they_are_heaped(seed):
    rng = np.random.default_rng(seed)
    n, kinds = rng.integers(2, 40), ["variable", "variable", "decision", "utility", "factor"]
    nodes = [Node(v, rng.choice(kinds), ["m" * rng.integers(1, 16)] * rng.integers(1, 5)) for v in range(n)]
    edges = list({tuple(rng.choice(n, 2, replace=False).tolist()) for _ in range(n)})
    centres = rng.integers(0, rng.choice([2, 8, 800]), (n, 2)) * rng.choice([1, 90])
    assert_edges_avoid_nodes(Scene(nodes, edges, [0] * n, centres=(centres % 1000).tolist(), scale=1.0))


def test_an_edge_with_a_clear_way_is_straight_and_two_round_one_node_stay_apart():
    nodes = [Node(name, "variable", [name]) for name in "abcd"]
    scene = Scene(nodes, [(0, 1), (0, 2), (0, 3)], [0] * 4, centres=[(0, 100 * i) for i in range(4)])
    straight, *bent = (points for _, points in geometry(render(scene))[2])
    assert np.ptp(straight[:, 0]) < 3 and all(np.ptp(points[:, 0]) > 10 for points in bent)
    assert longest_fused(render(scene)) < 10


@needs_data
def test_the_arrows_of_hepar2_do_not_fuse():
    for subject in (network("hepar2"), infer(network("hepar2"))):
        picture = draw(subject)
        assert longest_fused(picture) < 60
        heads = np.array([points[-1] for _, points in geometry(picture)[2]])
        assert not KDTree(heads).query_pairs(6)


def test_a_live_picture_has_no_styles_of_its_own(asia):
    picture = render(replace(scene_of(infer(asia), None), live=True))
    assert "style" not in picture and picture.count('class="edge"') == picture.count('class="node ') == 8


@needs_data
@pytest.mark.parametrize("view", ["directed", "moral", "factor", "junction"])
def test_no_two_nodes_of_alarm_overlap(view):
    centres, halves, _ = geometry(draw(infer(network("alarm"), {"BP": "LOW"}), view=view))
    apart = (np.abs(centres[:, None] - centres) > halves[:, None] + halves).any(axis=2)
    assert len(centres) >= 37 and (apart != np.eye(len(centres))).all()


def test_pictures_show_probabilities_and_keep_text(asia, tmp_path):
    picture = draw(infer(asia, {"xray": "yes", "dysp": "yes"}), tmp_path / "asia.svg")
    assert (
        "62.1%" in picture
        and picture.count("node variable observed") == 2
        and (tmp_path / "asia.svg").read_text() == picture
    )
    assert "approximate" in draw(infer(asia, {"dysp": "yes"}, LoopyBP()))
    texts = {text.text for text in ElementTree.fromstring(draw(infer(MARKUP))).iterfind(".//{*}text")}
    assert texts >= {*NAMES, *MARKUP.states[NAMES[0]]}
    assert len(geometry(draw(sepset.BayesNet([sepset.CPT("a\x00", [1.0])])))[0]) == 1
    assert not ElementTree.fromstring(draw(sepset.FactorGraph([]))).findall("{*}g")
    with pytest.raises(InputError, match=r"\.svg"):
        draw(asia, tmp_path / "asia.png")


@needs_data
def test_a_picture_by_itself_fits_the_window_and_lights_arrows_on_hover(chromium, tmp_path):
    net, page = network("hepar2"), chromium.new_page(viewport={"width": 1280, "height": 720})
    draw(infer(net), tmp_path / "net.svg")
    page.goto((tmp_path / "net.svg").as_uri())
    tops = page.evaluate("[...document.querySelectorAll('.node')].map((node) => node.getBoundingClientRect().top)")
    assert page.evaluate("document.documentElement.getBoundingClientRect().width") <= 1280
    assert sum(top < 720 for top in tops) > len(tops) / 2

    def thick():
        widths = "[...document.querySelectorAll('.edge')].map((edge) => parseFloat(getComputedStyle(edge).strokeWidth))"
        return [edge for edge, width in zip(scene_of(net, None).edges, page.evaluate(widths)) if width > 2]

    assert not thick()
    page.hover(f"[data-node='{(v := net.variables.index('PBC'))}']")
    assert len(thick()) == net.to_networkx().degree["PBC"] and all(v in edge for edge in thick())
    beside_the_first = """(edge) => {
      const {x, y} = edge.getPointAtLength(edge.getTotalLength() - 12).matrixTransform(edge.getScreenCTM());
      return [x, y + 1.5];
    }"""
    page.mouse.move(*page.eval_on_selector(".edge", beside_the_first))
    assert thick() == scene_of(net, None).edges[:1]
    page.close()


def test_pages_and_notebook_views_take_their_colours_from_the_look(chromium, asia):
    report = sepset.cross_validate(infer(asia).sample(200, seed=0), "dysp", structure=asia, folds=2)
    page = chromium.new_page()
    for html in (sepset.trace(asia).to_html(), report.to_html(), f"<button></button>{infer(asia)._repr_html_()}"):
        page.set_content(html)
        shades = []
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            fills = [page.eval_on_selector(part, "(own) => getComputedStyle(own).fill") for part in (".box", ".title")]
            shades += [sum(map(int, re.findall(r"\d+", fill))) > 384 for fill in fills]
        assert shades == [True, False, False, True]
    assert page.eval_on_selector("button", "(outside) => getComputedStyle(outside).cursor") == "default"
    page.close()
