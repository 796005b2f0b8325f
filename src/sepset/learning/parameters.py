"""Fitting a network's tables: by counting, and by EM where cells are missing."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sepset.errors import InputError, SepsetError, counted, warn, warn_unconverged
from sepset.learning.em import Settings, best_fit
from sepset.learning.expert import Expert
from sepset.learning.measurements import before_discrete, settled
from sepset.learning.noisy import Unfolded
from sepset.learning.results import Fit
from sepset.learning.rows import rows_of
from sepset.learning.skeleton import skeleton_of
from sepset.methods.base import Method
from sepset.methods.exact import EXACT, Exact, require_exact
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.data import NetworkData
from sepset.model.dynamic import DynamicNet, template_of, unrolled
from sepset.model.evidence import Cases
from sepset.model.factorgraph import FactorGraph
from sepset.model.intervals import Bins
from sepset.model.labels import Labels, numbered, one_or_many
from sepset.model.nodes import edits
from sepset.model.states import REAL
from sepset.model.structure import structure_of
from sepset.model.template import Lag
from sepset.options import check_amount, check_choice, check_count, check_positive, generator
from sepset.query.inference import Inference
from sepset.runtime.cluster import is_lazy
from sepset.tables.frames import as_frame
from sepset.tables.training import Data, column_names, declared_states, netica_columns, read_data
from sepset.typing import DeclaredStates, Label, Names, Seed, Structure, TableLike, Weights

if TYPE_CHECKING:
    import dask.dataframe as dd

    from sepset.learning import fields
    from sepset.tables.sequences import SequenceTable

_MOST_REMARKS = 5

_Parents = tuple[Labels, list[list[int]]]  # the variables, and each one's parents


def _is_graph(structure: Any) -> bool:
    return isinstance(structure, Model) or hasattr(structure, "is_directed")


def variables_of(frame: Any, structure: Any, given: _Parents, hidden: Any, unused: list[Any]) -> _Parents:
    """A graph says which variables there are. A list of edges cannot name a lone one, so there every column counts."""
    names, parents = given
    for lag in (name for name in names.labels if isinstance(name, Lag)):
        raise InputError(f"a graph has no steps, so it cannot hold {lag!r}; give a DynamicNet as the structure")
    columns = column_names(frame, unused) if unused or not _is_graph(structure) else names
    if clash := [name for name in unused if names.matches(name) and not Labels(tuple(hidden)).matches(name)]:
        raise InputError(
            f"the column {clash[0]!r} cannot be left out, since the structure has that variable; to fit it without"
            f" its column, pass hidden=[{clash[0]!r}]"
        )
    if _is_graph(structure):
        return names, parents
    named = [names.labels[names.variable(column)] if names.matches(column) else column for column in columns.labels]
    every = Labels(tuple(dict.fromkeys([*named, *names.labels])))
    above = {name: [every.exact[names.labels[p]] for p in own] for name, own in zip(names.labels, parents)}
    return every, [above.get(name, []) for name in every.labels]


def _declared(names: Labels, structure: Any, states: Any, bins: int | None) -> list[Labels | None]:
    declared = declared_states(names, states)
    if isinstance(structure, BayesNet):
        declared = [given or own for given, own in zip(declared, structure.data.states)]
    elif bins is None and hasattr(structure, "is_directed"):  # It may have been learned on intervals.
        chosen = {
            names.variable(name): Bins(own)
            for name, own in structure.graph.get("intervals", {}).items()
            if name in structure
        }
        declared = [given or chosen.get(v) for v, given in enumerate(declared)]
    return declared


def fit[M: Model = BayesNet](
    frame: TableLike,
    structure: Structure | M,
    prior: float | None = None,
    states: DeclaredStates = None,
    hidden: Names = (),
    max_iter: int | None = None,
    *,
    sample_size: float | None = None,
    fixed: Names = (),
    sequences: Label | None = None,
    l2: float = 0.0,
    likelihood: str = "exact",
    bins: int | None = None,
    tol: float = 1e-6,
    weights: Weights = None,
    ignore: Names = (),
    restarts: int = 5,
    seed: Seed = 0,
    method: Exact = EXACT,
) -> Fit[M]:
    """Fit a model's tables to a table of cases.

    A network is fitted by counting, and by EM where cells are missing. A factor graph gets the likeliest log tables, by
    exact gradients: shared tables stay shared, and its zeros and edge weights stay as they are. A dynamic network is
    fitted as a network is, from its own numbers, and each node to all the steps at which it holds.

    No row is dropped for its empty cells. A column with over 20 distinct numbers is a measurement, unless it is
    categorical or its states are declared. It becomes a Gaussian node, or Intervals if it has a discrete descendant.

    Parameters
    ----------
    frame : pandas, Polars, Arrow or Dask table
        A row for each case.
    structure : list of pairs, networkx.DiGraph, BayesNet, DynamicNet or FactorGraph
        With a list of edges (parent, child), every column that is not in `ignore` is a variable. Otherwise the graph's
        nodes are the variables.
    prior : float, optional
        A count added to every entry of a network's tables. By default 1, or with a `sample_size` 0.
    states : list or mapping, optional
        One list of labels for all variables, or a mapping to lists, to Intervals or to numbers of states. An empty list
        makes a variable Gaussian. By default, those in the data.
    hidden : list, optional
        Variables with no column. They have two states unless `states` says otherwise. In a dynamic network, any
        variable without a column is hidden.
    max_iter : int, optional
        The most rounds: by default 100 of EM, or for a factor graph 1,000.
    sample_size : float, optional
        Take the structure's own numbers as the prior, worth this many rows in all.
    fixed : str or list, optional
        Variables whose nodes stay as the structure has them. Its deterministic nodes always do, and its noisy ones keep
        their form.
    sequences : str or int, optional
        For a dynamic network: a column of ids, as for `track`. Without it, the rows are one sequence.
    l2 : float, default 0
        For a factor graph: the log-likelihood is penalised by this times the sum of the squared log entries.
    likelihood : {"exact", "pseudo"}, default "exact"
        For a factor graph: "pseudo" needs no inference, and so fits one of any width.
    bins : int, optional
        Cut every measurement into this many intervals, with equal shares of the rows.
    tol : float, default 1e-6
        EM stops once a round gains less than this for each row with a gap. A factor graph's fit stops once ten
        rounds gain less than this share of the total.
    weights : array or str, optional
        Each row's count, or the name of a column that holds them.
    ignore : str or list, optional
        Columns to leave out.
    restarts : int, default 5
        With hidden variables, it keeps the best of this many runs from random tables. But if the structure is a
        BayesNet, EM starts from its tables, so that the states keep their meaning.
    seed : int or numpy.random.Generator, default 0
        For the random tables.
    method : Exact, default Exact()
        The limits and threads of EM's inference, and any Dask client.

    Returns
    -------
    Fit
        With the `model`, and how the fitting went.

    Raises
    ------
    InputError
        If the structure has a cycle, a variable has no column, or a cell is no declared state.
    ImpossibleEvidence
        If a fixed or deterministic node rules out a row.
    TooExpensive
        If the tables would be too large, or a factor graph is too wide for exact inference.

    Examples
    --------
    >>> import pandas as pd
    >>> import sepset
    >>> cases = pd.DataFrame({"rain": ["yes", "yes", "no", "no"], "wet": ["yes", "yes", "yes", "no"]})
    >>> sepset.fit(cases, [("rain", "wet")]).model.cpt("wet").to_pandas()
    wet     no   yes
    rain
    no    0.50  0.50
    yes   0.25  0.75
    """
    require_exact(method, "fit")
    undirected, lazy = isinstance(structure, FactorGraph), is_lazy(frame)
    prior = check_amount(float(not undirected and sample_size is None) if prior is None else prior, "prior")
    tol, l2 = check_amount(tol, "tol"), check_amount(l2, "l2")
    check_choice(likelihood, "likelihood", ("exact", "pseudo"))
    max_iter = check_count((1000 if undirected else 100) if max_iter is None else max_iter, "max_iter")
    restarts = check_count(restarts, "restarts")
    if not undirected and (l2 or likelihood != "exact"):
        raise InputError("l2 and likelihood are for factor graphs; to smooth a network's tables, use prior")
    if undirected and (prior or states is not None or bins is not None):
        raise InputError("prior, states and bins are for networks: a factor graph has its states, and l2 smooths it")
    if undirected and (lazy or method.client is not None):
        raise InputError("a factor graph is fitted on this machine: give no client, and compute() a Dask frame first")
    settings, fixed = Settings(method, prior, restarts, max_iter, tol, generator(seed)), list(one_or_many(fixed))
    weight = None if sample_size is None else check_positive(sample_size, "sample_size")
    if (weight or fixed) and not isinstance(structure, BayesNet | DynamicNet):
        raise InputError("sample_size and fixed are about the structure's own tables, so it must be a network")
    if isinstance(structure, DynamicNet):
        if states is not None or bins is not None or weights is not None or method.client is not None:
            raise InputError("a dynamic network has its states, and is fitted on this machine with no weights or bins")
        from sepset.tables.clock import check_clocks
        from sepset.tables.sequences import SequenceTable

        unseen = structure.data.positions(one_or_many(hidden), "hidden")
        table = SequenceTable(structure.data, frame, sequences, ignore, hidden=unseen)
        check_clocks(table, ignore)
        return cast("Fit[M]", _told(_fit_dynamic(structure, table, settings, weight, fixed), tol))
    if sequences is not None:
        raise InputError("sequences is for a DynamicNet; in any other model, each row is a case of its own")
    heading = cast("dd.DataFrame", frame)._meta if lazy else frame
    given = (structure.data.names, []) if isinstance(structure, FactorGraph) else structure_of(structure)
    weights, unused = netica_columns(heading, weights, ignore, given[0])
    unused += [weights] * isinstance(weights, str)
    names, parents = variables_of(heading, structure, given, hidden := list(one_or_many(hidden)), unused)
    if not names:
        raise InputError("there is no variable to fit")
    unseen = [names.variable(name) for name in hidden]
    if isinstance(structure, FactorGraph):
        from sepset.learning import fields

        data = read_data(frame, names, list(structure.data.states), unseen, weights, method.threads)
        options = fields.Settings(method, l2, likelihood == "pseudo", restarts, max_iter, tol)
        return cast("Fit[M]", _fit_field(structure, data, options, settings.rng))
    declared = _declared(names, structure, states, bins)
    if lazy or method.client is not None:
        from sepset.learning import partitions
    if lazy:
        found = [each or numbered(2) for each in partitions.states_across(frame, names, declared, unseen, method)]
        for v in before_discrete(found, parents) if bins is None else (v for v, own in enumerate(found) if own is REAL):
            raise InputError(
                f"{names.labels[v]!r} needs intervals, which a Dask frame cannot choose; pass"
                " states=sepset.discretize(frame.sample(frac=...).compute())"
            )
    else:
        data = settled(read_data(frame, names, declared, unseen, weights, method.threads), parents, bins)
        found = data.states

    def rows_for(skeleton: BayesNet) -> Any:
        if not lazy and method.client is None:
            return rows_of(data, skeleton)
        return partitions.SpreadRows(frame if lazy else data, skeleton, method, unseen, weights)

    if not isinstance(structure, BayesNet):
        skeleton = skeleton_of(names, found, parents)
        return cast("Fit[M]", _told(best_fit(rows_for(skeleton), skeleton, Expert(skeleton, None), settings), tol))
    complete = set() if lazy else set(np.flatnonzero(data.codes.min(axis=1, initial=0) >= 0).tolist())
    best = _fit_given(structure.data, found, complete, rows_for, settings, weight, fixed)
    if best.log_likelihood == -math.inf:
        raise _impossible_row(best.model.data, None if lazy else (data, frame), method)
    return cast("Fit[M]", _told(best, tol))


def _told(best: Fit[Any], tol: float) -> Fit[Any]:
    """Warns of what the user should know about a fit."""
    if not best.converged and tol:
        warn_unconverged(f"EM had not converged after {counted(best.iterations, 'round')}; raise max_iter")
    if best._remarks:
        more = len(best._remarks) - _MOST_REMARKS
        warn(". ".join(best._remarks[:_MOST_REMARKS]) + f". So it is with {more:,} more" * (more > 0))
    return best


def _fit_given(
    given: NetworkData,
    states: Sequence[Labels],
    complete: set[int],
    rows_for: Callable[[BayesNet], Any],
    settings: Settings,
    sample_size: float | None,
    names: list[Any],
) -> Fit:
    """From a network that has numbers of its own. A node whose family has other states now loses its form."""
    n, fixed = len(states), given.positions(names, "fixed")
    changed = {v for v in range(n) if states[v].labels != given.states[v].labels}
    same = {v for v in range(n) if changed.isdisjoint(given.packed.graph.scope(v))} if changed else range(n)
    for v in (v for v in (range(n) if sample_size else fixed) if v not in same):
        raise InputError(
            f"the node of {given.variables[v]!r} is for other states than `states` or `bins` give its family, so it can"
            " be neither fixed nor the prior"
        )
    deterministic = [v for v in given.deterministic if v in same]
    unfolded = Unfolded(given, states, {v for v in given.compact if v in same}, complete)
    skeleton, expert = unfolded.networks({*fixed, *deterministic})
    if sample_size:
        expert.weigh(sample_size, given, unfolded.place, settings.method)
    best = best_fit(rows_for(skeleton), skeleton, expert, settings)
    net = unfolded.folded(best.model.data, deterministic)
    net = wrapped(BayesNet, edits.refitted(given, net.data, set(range(n)).difference(fixed, deterministic)))
    return replace(best, model=net, _counts=unfolded.counts(best._counts, skeleton.data), _nodes=skeleton)


def _impossible_row(net: NetworkData, table: tuple[Data, Any] | None, method: Method) -> SepsetError:
    if table is None:
        return InputError("a fixed or deterministic node rules out some row; score_samples finds it")
    (data, frame), discrete = table, np.array([v for v in range(len(net.names)) if v not in net.gaussians], np.int64)
    cases = Cases(discrete, data.codes[discrete], np.array(data.gaussians, np.int64), data.numbers)
    method = method.for_gaussians(net) if net.gaussians else method
    row = int(((method.score_cases(net, cases, []).log_z == -math.inf) & (data.weights > 0)).argmax())
    return Inference(net, cases.evidence(row), method).impossible(as_frame(frame).row_name(row))


def _fit_dynamic(
    model: DynamicNet, table: SequenceTable, settings: Settings, sample_size: float | None, names: list[Any]
) -> Fit[Any]:
    from sepset.learning.sequences import SequenceRows, node_names

    template, variables = template_of(model.data), model.data.positions(names, "fixed")
    given = template.network
    fixed = [node for node in template.nodes if template.meanings[node][0] in variables or node in given.deterministic]
    skeleton = skeleton_of(node_names(template), given.states, [*map(given.parents, range(len(given.states)))])
    expert, rows = Expert(skeleton, wrapped(BayesNet, given), fixed), SequenceRows(table, skeleton)
    if sample_size:  # Each node has that many steps, like the one at which it takes over.
        source, places = unrolled(template, template.phases[-1] + 1)
        like = {node: places[template.since[node]][template.meanings[node][0]] for node in template.nodes}
        expert.weigh(sample_size, source, like.get, settings.method)
    best: Fit[Any] = best_fit(rows, skeleton, expert, settings, rows.informed)
    net, counts = rows.network(best.model, fixed), best._counts.copy()
    if best.log_likelihood == -math.inf:
        raise rows.impossible(net, settings.method)
    counts[: skeleton.data.packed.at[template.n_inputs]] = 1  # The inputs are no nodes, and so lack no data.
    return replace(best, model=net, _counts=counts, _nodes=skeleton)


def _fit_field(graph: FactorGraph, data: Data, settings: fields.Settings, rng: np.random.Generator) -> Fit[FactorGraph]:
    from sepset.learning.fields import fit_field

    model, history, objectives, converged = fit_field(graph, data, settings, rng)
    history = [math.nan] * len(history) if settings.pseudo else history
    history, objectives = history[1:] or history, objectives[1:] or objectives
    if not converged and settings.tol:
        warn_unconverged(f"the fit had not converged after {counted(len(history), 'round')}; raise max_iter, or l2")
    return Fit(model, history[-1], tuple(history), tuple(objectives), len(history), converged, np.empty(0))
