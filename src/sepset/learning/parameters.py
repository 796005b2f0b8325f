"""Fitting a network's tables: by counting, and by EM where cells are missing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from sepset.errors import InputError, TooExpensive, counted, warn, warn_unconverged
from sepset.learning.measurements import before_discrete, kind_of, settled
from sepset.learning.rows import Counts, Parameters, rows_of
from sepset.learning.starts import Start, start_for
from sepset.methods.exact import EXACT, Exact, require_exact
from sepset.model.arrays import Floats, log_prior, starts
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet, network_of, with_notes_of, with_values
from sepset.model.dynamic import DynamicNet, template_of
from sepset.model.factorgraph import FactorGraph
from sepset.model.intervals import Bins
from sepset.model.labels import Labels, numbered, one_or_many
from sepset.model.nodes.base import Bound, Regression
from sepset.model.states import REAL
from sepset.model.structure import structure_of
from sepset.options import check_amount, check_choice, check_count, generator
from sepset.runtime.cluster import is_lazy
from sepset.runtime.progress import part_of, report
from sepset.tables.training import Data, column_names, declared_states, netica_columns, read_data
from sepset.typing import DeclaredStates, Label, Names, Seed, Structure, TableLike, Weights

if TYPE_CHECKING:
    import dask.dataframe as dd

    from sepset.learning.fields import Settings

MOST_ENTRIES = 20_000_000  # in all tables
_MOST_REMARKS = 5

_Parents = tuple[Labels, list[list[int]]]  # the variables, and each one's parents


@dataclass(frozen=True, repr=False, eq=False)
class Fit[M: Model = BayesNet]:
    """A fitted model and how the fitting went, which `fit` returns.

    Attributes
    ----------
    model : BayesNet, DynamicNet or FactorGraph
        With the fitted tables.
    log_likelihood : float
        The log probability of the table under it; with Gaussian nodes, a log density. After the pseudo-likelihood, NaN.
    history : tuple of float
        The log-likelihood after each round.
    objectives : tuple of float
        The same plus the prior's term, Σ prior log θ, which EM never lets fall. For a factor graph, what was
        maximised: the log-likelihood or pseudo-likelihood, less the penalty.
    iterations : int
        The rounds taken.
    converged : bool
        Whether the last round gained less than `tol`.

    Examples
    --------
    >>> import pandas as pd
    >>> import sepset
    >>> sepset.fit(pd.DataFrame({"coin": ["heads", "tails"]}), [])
    <Fit of <BayesNet: 1 variable, 0 arcs>: log-likelihood -1.38629 after 1 round>
    """

    model: M
    log_likelihood: float
    history: tuple[float, ...]
    objectives: tuple[float, ...]
    iterations: int
    converged: bool
    _counts: Floats = field()
    _remarks: Sequence[str] = ()
    _nodes: BayesNet | None = None  # of a dynamic network, whose entries the counts are for

    def __repr__(self) -> str:
        rounds = counted(self.iterations, "round") + ", not converged" * (not self.converged)
        score = (
            "by pseudo-likelihood" if math.isnan(self.log_likelihood) else f"log-likelihood {self.log_likelihood:.6g}"
        )
        return f"<Fit of {self.model!r}: {score} after {rounds}>"

    @property
    def columns(self) -> dict[Label, str]:
        """How each variable was taken: as "discrete", as "intervals" or as "gaussian"."""
        return dict(zip(self.model.variables, map(kind_of, self.model.data.states)))

    @property
    def unseen(self) -> dict[Label, list[tuple[Label, ...]]]:
        """For each variable that has any, the parents' states that no row can have had. Those rows had no data.

        In a dynamic network, a variable with several nodes is named by the step at which each takes over: "rain[1]".
        """
        if not isinstance(net := self._nodes or self.model, BayesNet):
            return {}
        found = {}
        counts = net.data.packed._replace(values=self._counts)
        for v, name in enumerate(net.variables):
            *parents, own = net.data.family(v)
            if (empty := counts.table(v).reshape(-1, len(own) or 1).sum(axis=1) == 0).any():
                found[name] = [
                    key for key, unused in zip(product(*(p.labels for p in parents if p.labels)), empty) if unused
                ]
        return found


def skeleton_of(names: Labels, states: Sequence[Labels], parents: Sequence[Sequence[int]]) -> BayesNet:
    """The network of this structure, with uniform tables, and zeros for the numbers of Gaussian nodes."""
    cards = [len(own.labels) for own in states]
    scopes = [
        [*(above if cards[v] else sorted(above, key=lambda u: not cards[u])), v] for v, above in enumerate(parents)
    ]
    sizes = [math.prod([cards[u] or 1 for u in scope]) for scope in scopes]
    if sum(sizes) > MOST_ENTRIES:
        v = max(range(len(sizes)), key=sizes.__getitem__)
        raise TooExpensive(
            f"with its {len(parents[v])} parents, {names.labels[v]!r} needs a table of {min(sizes[v], 1e300):.3g}"
            f" entries, and all tables together may have {MOST_ENTRIES:,}; give it fewer parents"
        )
    tables: list[Bound] = [
        np.full(size, 1 / card) if card else Regression(np.zeros((size, 1 + [cards[u] for u in scope].count(0))))
        for size, card, scope in zip(sizes, cards, scopes)
    ]
    return network_of(names, states, scopes, tables, {})


def normalised(skeleton: BayesNet, counts: Floats) -> Floats:
    """Each row over its total. One with no counts is uniform."""
    packed = skeleton.data.packed
    widths = packed.row_widths()
    totals = np.repeat(np.add.reduceat(counts, starts(widths)[:-1]), widths)
    tables: Floats = np.divide(counts, totals, out=packed.values.copy(), where=totals > 0)
    return tables


def _is_graph(structure: Any) -> bool:
    return isinstance(structure, Model) or hasattr(structure, "is_directed")


def _variables(frame: Any, structure: Any, given: _Parents, hidden: Any, unused: list[Any]) -> _Parents:
    """A graph says which variables there are. A list of edges cannot name a lone one, so there every column counts."""
    names, parents = given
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
    prior : float, default 1
        A count added to every entry of a network's tables.
    states : list or mapping, optional
        One list of labels for all variables, or a mapping to lists, to Intervals or to numbers of states. An empty list
        makes a variable Gaussian. By default, those in the data.
    hidden : list, optional
        Variables with no column. They have two states unless `states` says otherwise. In a dynamic network, any
        variable without a column is hidden.
    max_iter : int, optional
        The most rounds: by default 100 of EM, or for a factor graph 1,000.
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
    prior = check_amount(float(not undirected) if prior is None else prior, "prior")
    tol, l2 = check_amount(tol, "tol"), check_amount(l2, "l2")
    check_choice(likelihood, "likelihood", ("exact", "pseudo"))
    rng = generator(seed)
    max_iter = check_count((1000 if undirected else 100) if max_iter is None else max_iter, "max_iter")
    restarts = check_count(restarts, "restarts")
    if not undirected and (l2 or likelihood != "exact"):
        raise InputError("l2 and likelihood are for factor graphs; to smooth a network's tables, use prior")
    if undirected and (prior or states is not None or bins is not None):
        raise InputError("prior, states and bins are for networks: a factor graph has its states, and l2 smooths it")
    if undirected and (lazy or method.client is not None):
        raise InputError("a factor graph is fitted on this machine: give no client, and compute() a Dask frame first")
    if isinstance(structure, DynamicNet):
        if states is not None or bins is not None or weights is not None or method.client is not None:
            raise InputError("a dynamic network has its states, and is fitted on this machine with no weights or bins")
        settings = _Settings(method, prior, restarts, max_iter, tol)
        return cast("Fit[M]", _fit_dynamic(structure, (frame, sequences, ignore), hidden, settings, rng))
    if sequences is not None:
        raise InputError("sequences is for a DynamicNet; in any other model, each row is a case of its own")
    heading = cast("dd.DataFrame", frame)._meta if lazy else frame
    given = (structure.data.names, []) if isinstance(structure, FactorGraph) else structure_of(structure)
    weights, unused = netica_columns(heading, weights, ignore, given[0])
    unused += [weights] * isinstance(weights, str)
    names, parents = _variables(heading, structure, given, hidden := list(one_or_many(hidden)), unused)
    if not names:
        raise InputError("there is no variable to fit")
    unseen = [names.variable(name) for name in hidden]
    if isinstance(structure, FactorGraph):
        from sepset.learning.fields import Settings

        data = read_data(frame, names, list(structure.data.states), unseen, weights, method.threads)
        options = Settings(method, l2, likelihood == "pseudo", restarts, max_iter, tol)
        return cast("Fit[M]", _fit_field(structure, data, options, rng))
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
    skeleton = skeleton_of(names, found, parents)
    local = not lazy and method.client is None
    rows = (
        rows_of(data, skeleton)
        if local
        else partitions.SpreadRows(frame if lazy else data, skeleton, method, unseen, weights)
    )

    settings = _Settings(method, prior, restarts, max_iter, tol)
    best = _best(_runs(rows, skeleton, structure if isinstance(structure, BayesNet) else None, settings, rng), tol)
    best = replace(best, model=with_notes_of(structure, best.model)) if isinstance(structure, BayesNet) else best
    return cast("Fit[M]", best)


def _best(runs: Iterator[Fit], tol: float) -> Fit:
    best = max(runs, key=lambda result: result.objectives[-1])
    if not best.converged and tol:
        warn_unconverged(f"EM had not converged after {counted(best.iterations, 'round')}; raise max_iter")
    if best._remarks:
        more = len(best._remarks) - _MOST_REMARKS
        warn(". ".join(best._remarks[:_MOST_REMARKS]) + f". So it is with {more:,} more" * (more > 0))
    return best


def _fit_dynamic(
    model: DynamicNet, table: tuple[Any, Any, Names], hidden: Names, settings: _Settings, rng: np.random.Generator
) -> Fit[Any]:
    from sepset.learning.sequences import SequenceRows, node_names
    from sepset.tables.sequences import SequenceTable

    frame, sequences, ignore = table
    template, unseen = template_of(model.data), model.data.positions(one_or_many(hidden), "hidden")
    given = template.network
    skeleton = skeleton_of(node_names(template), given.states, [*map(given.parents, range(len(given.states)))])
    rows = SequenceRows(SequenceTable(model.data, frame, sequences, ignore, hidden=unseen), skeleton)
    best: Fit[Any] = _best(_runs(rows, skeleton, wrapped(BayesNet, given), settings, rng, rows.informed), settings.tol)
    counts = best._counts.copy()
    counts[: skeleton.data.packed.at[template.n_inputs]] = 1  # The inputs are no nodes, and so lack no data.
    return replace(best, model=rows.network(best.model), _counts=counts, _nodes=skeleton)


def _fit_field(graph: FactorGraph, data: Data, settings: Settings, rng: np.random.Generator) -> Fit[FactorGraph]:
    from sepset.learning.fields import fit_field

    model, history, objectives, converged = fit_field(graph, data, settings, rng)
    history = [math.nan] * len(history) if settings.pseudo else history
    history, objectives = history[1:] or history, objectives[1:] or objectives
    if not converged and settings.tol:
        warn_unconverged(f"the fit had not converged after {counted(len(history), 'round')}; raise max_iter, or l2")
    return Fit(model, history[-1], tuple(history), tuple(objectives), len(history), converged, np.empty(0))


class _Settings(NamedTuple):
    method: Exact
    prior: float
    restarts: int
    max_iter: int
    tol: float


def _runs(
    rows: Any,
    skeleton: BayesNet,
    given: BayesNet | None,
    settings: _Settings,
    rng: np.random.Generator,
    informed: Sequence[int] | None = None,
) -> Iterator[Fit]:
    """A fit from each start. Complete rows need only one, and no round of EM."""
    method, prior, restarts, max_iter, tol = settings
    shown, with_gaps, statistics = rows.shown(skeleton, method)
    none = np.zeros(len(shown), np.bool_)
    start, own, remarks = Start(shown + prior, none, np.full(len(shown), prior), none), dict[int, Floats](), list[str]()
    if gaussian := bool(skeleton.data.gaussians):
        from sepset.learning import regressions

        own = regressions.given_rows(skeleton, given)
    if with_gaps or (gaussian and not statistics.any()):
        seen = rows.observed(skeleton, method)
        start = (
            start_for(skeleton, given, shown, np.flatnonzero(seen.entries == 0).tolist(), prior, own, informed)
            if with_gaps
            else start
        )
    for run in range(count := restarts if start.random.any() else 1):
        counts = np.where(start.random, rng.gamma(2, size=len(shown)), start.counts) if with_gaps else start.counts
        parameters = Parameters(normalised(skeleton, counts))
        if gaussian and (with_gaps or not statistics.any()):
            first = regressions.first_regressions(skeleton, own, seen.statistics, start.unsettled, rng)
            parameters = parameters._replace(regressions=first)
            remarks = regressions.complete_row_remarks(skeleton, statistics, seen.total - with_gaps)
        elif gaussian:
            best, remarks = regressions.best_regressions(skeleton, statistics, None)
            parameters = parameters._replace(regressions=best)
        with part_of(run, count):
            found = _climb(rows, skeleton, method, parameters, start.prior, max_iter * bool(with_gaps), tol * with_gaps)
        yield replace(found, _counts=found._counts * ~start.barren, _remarks=found._remarks or remarks)


def _maximised(skeleton: BayesNet, counts: Counts, prior: Floats, before: Parameters) -> tuple[Parameters, list[str]]:
    """The M-step, and any remarks on the Gaussian nodes."""
    tables = normalised(skeleton, counts.entries + prior)
    if not skeleton.data.gaussians:
        return Parameters(tables), []
    from sepset.learning.regressions import best_regressions

    values, remarks = best_regressions(skeleton, counts.statistics, before.regressions)
    return Parameters(tables, values), remarks


def _climb(
    rows: Any, skeleton: BayesNet, method: Exact, parameters: Parameters, prior: Floats, max_iter: int, tol: float
) -> Fit:
    history, objectives, remarks = list[float](), list[float](), list[str]()
    for done in range(max_iter + 1):
        counting = done < max_iter or not done  # After the last round, only the likelihood is wanted.
        expected = rows.expected(skeleton, method, parameters, counting)
        if counting:
            counts = expected.entries
        history.append(float(expected.total))
        objectives.append(history[-1] + log_prior(parameters.tables, prior))
        if converged := not max_iter or (done > 0 and 0 < tol >= objectives[-1] - objectives[-2]):
            break
        if done < max_iter:
            parameters, remarks = _maximised(skeleton, expected, prior, parameters)
        report("fitting", done / max_iter)
    net = with_values(skeleton.data, parameters.tables)
    if net.data.gaussians:
        from sepset.learning.mixed_rows import with_parameters

        net = with_parameters(skeleton, parameters)
    history, objectives = history[1:] or history, objectives[1:] or objectives
    return Fit(net, history[-1], tuple(history), tuple(objectives), max(done, 1), converged, counts, remarks)
