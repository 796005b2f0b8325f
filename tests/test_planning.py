import math
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepset
from sepset import Exact, FactorGraph
from sepset.methods.exact import EFFORTS
from sepset.planning.anneal import TreeAnnealer
from sepset.planning.greedy import HEURISTICS, greedy_order
from sepset.planning.search import Strategy, search
from tests.data import needs_data, network
from tests.harness import random_case, random_grid, seeds


def eliminate(graph, variable):
    clique = frozenset([variable, *graph[variable]])
    graph.add_edges_from(combinations(clique, 2))
    graph.remove_node(variable)
    return clique


@pytest.mark.kernels
@given(seeds, st.sampled_from(EFFORTS))
def test_a_plan_is_true_to_its_order(seed, effort):
    model, observed, _ = random_case(seed, 10**8)
    plan = sepset.plan(model, observed, Exact(effort=effort))
    assert sorted(plan.order) == sorted(set(model.variables) - set(observed))
    graph = model.to_networkx("moral")
    graph.remove_nodes_from(observed)
    cliques = [eliminate(graph, variable) for variable in plan.order]
    maximal = {clique for clique in cliques if not any(clique < other for other in cliques)}
    assert plan.width == max(map(len, maximal), default=1) - 1
    assert plan.table_entries == sum(math.prod(len(model.states[v]) for v in clique) for clique in maximal)
    tree = plan.junction_tree()
    assert set(tree) == maximal
    assert not maximal or nx.is_tree(tree)
    for variable in plan.order:
        assert nx.is_connected(tree.subgraph(clique for clique in tree if variable in clique))
    assert all(sepset == a & b for a, b, sepset in tree.edges(data="sepset"))


@pytest.mark.kernels
@given(seeds, st.sampled_from(list(HEURISTICS)))
def test_each_heuristic_takes_its_best_variable(seed, heuristic):
    rng = np.random.default_rng(seed)
    graph, cards = nx.gnm_random_graph(25, rng.integers(100), seed=seed), rng.integers(2, 6, 25)
    factors = [sepset.Factor(edge, np.ones(cards[list(edge)])) for edge in graph.edges]
    model = FactorGraph(factors, {v: range(card) for v, card in enumerate(cards)})

    def score(v):
        fills = [(a, b) for a, b in combinations(graph[v], 2) if not graph.has_edge(a, b)]
        return {
            "min-fill": len(fills),
            "weighted-min-fill": sum(cards[a] * cards[b] for a, b in fills),
            "min-degree": len(graph[v]),
            "min-weight": math.prod(cards[[v, *graph[v]]].tolist()),
        }[heuristic]

    for v in greedy_order(model.data.packed.graph, np.zeros(25, np.int64), HEURISTICS[heuristic]).order:
        assert score(v) == min(map(score, graph))
        eliminate(graph, v)
    assert not graph


@pytest.mark.kernels
@given(seeds)
def test_annealing_keeps_true_books(seed):
    graph = random_grid(5, 6, 3).data.packed.graph
    chain = TreeAnnealer(graph, search(graph, Strategy()), 6.0, seed % 1000)
    chain.run(np.linspace(0.5, 10, 30))
    tree = chain.tree()
    assert sorted(tree.terms) == sorted(chain._state.terms)
    assert sorted(tree.sizes) == sorted(chain._state.sizes)


def test_a_users_order_is_kept():
    star = FactorGraph.pairwise(np.zeros((6, 2)), [(0, v) for v in range(1, 6)], np.eye(2))
    plan = sepset.plan(star, method=Exact(order=[0, 5, 4, 3, 2, 1]))
    assert (plan.order, plan.width, plan.table_entries) == ((0, 5, 4, 3, 2, 1), 5, 64)
    assert sepset.plan(star).width == 1


@pytest.mark.parametrize("n", [3, 6, 22])
def test_treewidth_of_grids_and_complete_graphs(n):
    complete = FactorGraph.pairwise(np.zeros((n, 2)), list(combinations(range(n), 2)), np.eye(2))
    assert sepset.plan(complete).width == n - 1
    # The search counts entries, and a few wider cliques can mean fewer of those.
    assert n <= sepset.plan(random_grid(n, n), method=Exact(effort="thorough")).width <= 1.1 * n


def test_a_plan_fits_the_memory_allowed():
    grid = random_grid(18, 18)
    free, tight = sepset.plan(grid), sepset.plan(grid, method=Exact(max_memory="8MB"))
    assert tight.peak_bytes <= 8e6 < free.peak_bytes
    assert free.flops < tight.flops < 10 * free.flops


def test_room_for_matrix_products_is_found_by_slicing():
    tables = np.random.default_rng(0).random((3, 300, 300))
    triangle = FactorGraph(sepset.Factor([v, (v + 1) % 3], tables[v]) for v in range(3))
    found = sepset.infer(triangle, method=Exact(max_memory="3MB")).log_z
    assert found == pytest.approx(math.log(np.trace(tables[0] @ tables[1] @ tables[2])))


@needs_data
@pytest.mark.parametrize(
    ("name", "entries"),
    {
        "andes": 262_046,
        "pigs": 558_810,
        "water": 3_362_268,
        "mildew": 3_670_700,
        "barley": 17_140_796,
        "diabetes": 10_202_557,
        "munin1": 90_508_857,
        "munin2": 3_321_786,
        "munin3": 3_111_974,
        "munin4": 13_534_105,
        "link": 25_172_826,
    }.items(),
)
def test_thorough_plans_match_the_best_known(name, entries):
    assert sepset.plan(network(name), method=Exact(effort="thorough")).table_entries <= entries
