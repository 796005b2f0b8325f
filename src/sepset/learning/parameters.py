"""Fitting a network's tables: by counting, and by EM where cells are missing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sepset.errors import InputError, TooExpensive, counted, warn_unconverged
from sepset.learning.rows import Rows
from sepset.learning.starts import Start, start_for
from sepset.methods.exact import EXACT, Exact, require_exact
from sepset.model.arrays import Floats, log_prior, starts
from sepset.model.bayesnet import BayesNet, network_of, with_notes_of, with_values
from sepset.model.labels import Labels, numbered, one_or_many
from sepset.model.structure import structure_of
from sepset.options import check_amount, check_count, generator
from sepset.runtime.cluster import is_lazy
from sepset.runtime.progress import part_of, report
from sepset.tables.training import column_names, declared_states, netica_columns, read_data
from sepset.typing import DeclaredStates, Label, Names, Seed, Structure, TableLike, Weights

if TYPE_CHECKING:
    import dask.dataframe as dd

MOST_ENTRIES = 20_000_000  # in all tables

_Parents = tuple[Labels, list[list[int]]]  # the variables, and each one's parents


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A fitted network and how the fitting went, which `fit` returns.

    Attributes
    ----------
    model : BayesNet
        The network.
    log_likelihood : float
        The log probability of the table under it.
    history : tuple of float
        The log-likelihood after each round.
    objectives : tuple of float
        The same plus the prior's term, Σ prior log θ. This is what EM never lets fall.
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

    model: BayesNet
    log_likelihood: float
    history: tuple[float, ...]
    objectives: tuple[float, ...]
    iterations: int
    converged: bool
    _counts: Floats = field()

    def __repr__(self) -> str:
        rounds = counted(self.iterations, "round") + ", not converged" * (not self.converged)
        return f"<Fit of {self.model!r}: log-likelihood {self.log_likelihood:.6g} after {rounds}>"

    @property
    def unseen(self) -> dict[Label, list[tuple[Label, ...]]]:
        """For each variable that has any, the parents' states that no row can have had. Those rows had no data."""
        net, found = self.model, {}
        counts = net.data.packed._replace(values=self._counts)
        for v, name in enumerate(net.variables):
            *parents, own = net.data.family(v)
            if (empty := counts.table(v).reshape(-1, len(own)).sum(axis=1) == 0).any():
                found[name] = [key for key, unused in zip(product(*(p.labels for p in parents)), empty) if unused]
        return found


def skeleton_of(names: Labels, states: Sequence[Labels], parents: Sequence[Sequence[int]]) -> BayesNet:
    """The network of this structure, with uniform tables."""
    scopes = [[*above, v] for v, above in enumerate(parents)]
    sizes = [math.prod(len(states[u]) for u in scope) for scope in scopes]
    if sum(sizes) > MOST_ENTRIES:
        v = max(range(len(sizes)), key=sizes.__getitem__)
        raise TooExpensive(
            f"with its {len(parents[v])} parents, {names.labels[v]!r} needs a table of {min(sizes[v], 1e300):.3g}"
            f" entries, and all tables together may have {MOST_ENTRIES:,}; give it fewer parents"
        )
    return network_of(names, states, scopes, [np.full(size, 1 / len(own)) for size, own in zip(sizes, states)], {})


def normalised(skeleton: BayesNet, counts: Floats) -> Floats:
    """Each row over its total. One with no counts is uniform."""
    packed = skeleton.data.packed
    widths = packed.row_widths()
    totals = np.repeat(np.add.reduceat(counts, starts(widths)[:-1]), widths)
    tables: Floats = np.divide(counts, totals, out=packed.values.copy(), where=totals > 0)
    return tables


def _is_graph(structure: Any) -> bool:
    return isinstance(structure, BayesNet) or hasattr(structure, "is_directed")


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


def _declared(names: Labels, structure: Any, states: Any) -> list[Labels | None]:
    declared = declared_states(names, states)
    if isinstance(structure, BayesNet):
        declared = [given or own for given, own in zip(declared, structure.data.states)]
    return declared


def fit(
    frame: TableLike,
    structure: Structure,
    prior: float = 1.0,
    states: DeclaredStates = None,
    hidden: Names = (),
    max_iter: int = 100,
    *,
    tol: float = 1e-6,
    weights: Weights = None,
    ignore: Names = (),
    restarts: int = 5,
    seed: Seed = 0,
    method: Exact = EXACT,
) -> Fit:
    """Fit a network's tables to a table of cases: by counting, and by EM where cells are missing.

    No row is dropped for its empty cells.

    Parameters
    ----------
    frame : pandas, Polars, Arrow or Dask table
        A row for each case.
    structure : list of pairs, networkx.DiGraph or BayesNet
        With a list of edges (parent, child), every column that is not in `ignore` is a variable. Otherwise the graph's
        nodes are the variables.
    prior : float, default 1
        A count added to every entry of every table.
    states : list or mapping, optional
        One list of labels for all variables, or a mapping to lists or to numbers of states. By default, those in the
        data.
    hidden : list, optional
        Variables with no column. They have two states unless `states` says otherwise.
    max_iter : int, default 100
        The most rounds of EM.
    tol : float, default 1e-6
        EM stops once a round gains less than this for each row with a gap.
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
        The network is its `model`.

    Raises
    ------
    InputError
        If the structure has a cycle, a variable has no column, or a cell is no declared state.
    TooExpensive
        If the tables would be too large.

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
    prior = check_amount(prior, "prior")
    tol = check_amount(tol, "tol")
    rng = generator(seed)
    max_iter = check_count(max_iter, "max_iter")
    restarts = check_count(restarts, "restarts")
    lazy = is_lazy(frame)
    heading, given = cast("dd.DataFrame", frame)._meta if lazy else frame, structure_of(structure)
    weights, unused = netica_columns(heading, weights, ignore, given[0])
    unused += [weights] * isinstance(weights, str)
    names, parents = _variables(heading, structure, given, hidden := list(one_or_many(hidden)), unused)
    if not names:
        raise InputError("there is no variable to fit")
    unseen = [names.variable(name) for name in hidden]
    declared = _declared(names, structure, states)
    if lazy or method.client is not None:
        from sepset.learning import partitions
    if lazy:
        found = [each or numbered(2) for each in partitions.states_across(frame, names, declared, unseen, method)]
    else:
        data = read_data(frame, names, declared, unseen, weights, method.threads)
        found = data.states
    skeleton = skeleton_of(names, found, parents)
    local = not lazy and method.client is None
    rows = (
        Rows(data, skeleton)
        if local
        else partitions.SpreadRows(frame if lazy else data, skeleton, method, unseen, weights)
    )

    shown, with_gaps = rows.shown(skeleton, method)
    none = np.zeros(len(shown), np.bool_)
    start, runs = Start(shown + prior, none, np.full(len(shown), prior), none), []
    if with_gaps:
        never_seen = np.flatnonzero(rows.observed(skeleton, method).entries == 0).tolist()
        start = start_for(skeleton, structure if isinstance(structure, BayesNet) else None, shown, never_seen, prior)
    for run in range(count := restarts if start.random.any() else 1):
        counts = np.where(start.random, rng.gamma(2, size=len(shown)), start.counts) if with_gaps else start.counts
        rounds, least_gain = max_iter * bool(with_gaps), tol * with_gaps
        with part_of(run, count):
            runs.append(_climb(rows, skeleton, method, normalised(skeleton, counts), start.prior, rounds, least_gain))
    best = max(runs, key=lambda result: result.objectives[-1])
    if not best.converged and tol:
        warn_unconverged(f"EM had not converged after {counted(best.iterations, 'round')}; raise max_iter")
    model = with_notes_of(structure, best.model) if isinstance(structure, BayesNet) else best.model
    return replace(best, model=model, _counts=best._counts * ~start.barren)


def _climb(
    rows: Any, skeleton: BayesNet, method: Exact, tables: Floats, prior: Floats, max_iter: int, tol: float
) -> Fit:
    history, objectives = list[float](), list[float]()
    for done in range(max_iter + 1):
        counting = done < max_iter or not done  # After the last round, only the likelihood is wanted.
        expected, log_likelihood = rows.expected(skeleton, method, tables, counting)
        if counting:
            counts = expected
        history.append(log_likelihood)
        objectives.append(log_likelihood + log_prior(tables, prior))
        if converged := not max_iter or (done > 0 and 0 < tol >= objectives[-1] - objectives[-2]):
            break
        if done < max_iter:
            tables = normalised(skeleton, counts + prior)
        report("fitting", done / max_iter)
    net = with_values(skeleton.data, tables)
    return Fit(
        net,
        history[-1],
        tuple(history[1:] or history),
        tuple(objectives[1:] or objectives),
        max(done, 1),
        converged,
        counts,
    )
