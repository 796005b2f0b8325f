"""Cross-validation, in which each fold learns its intervals, its graph and its tables from the other rows alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sepset.errors import InputError, SepsetWarning, holding_warnings, warn
from sepset.learning.parameters import fit, variables_of
from sepset.learning.report import Validation
from sepset.learning.resampling import check_options, for_each, options_of
from sepset.learning.structure import Search, learn_structure
from sepset.methods.exact import EXACT, require_exact
from sepset.model.arrays import Floats, Ints
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.model.labels import Labels, one_or_many
from sepset.model.states import REAL
from sepset.model.structure import structure_of
from sepset.options import check_count, generator
from sepset.query.cases import predict_proba
from sepset.query.lazy import for_worker
from sepset.runtime.cluster import is_lazy
from sepset.tables.frames import as_frame, categorical
from sepset.tables.training import Data, column_names, declared_states, netica_columns, read_data
from sepset.typing import Label, Seed, Structure, TableLike

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

_OF_THE_TABLE = {"states", "weights", "ignore", "threads"}
_FITTING = {"prior", "hidden", "max_iter", "tol", "bins", "fixed", "sample_size", "restarts", "method"}


class _Job(NamedTuple):
    frame: pd.DataFrame  # with a column for each variable that is not hidden
    weights: Floats
    folds: Ints
    target: Label
    structure: Any
    states: dict[Label, Labels]
    searching: dict[str, Any]
    fitting: dict[str, Any]


class _Outcome(NamedTuple):
    model: BayesNet
    probabilities: Floats  # of the fold's own rows
    remarks: list[tuple[str, type[SepsetWarning]]]


def cross_validate(
    frame: TableLike,
    target: Label,
    structure: Structure | None = None,
    folds: int = 10,
    seed: Seed = 0,
    *,
    groups: Label | None = None,
    client: Client | None = None,
    **options: object,
) -> Validation:
    """Measure how well a network predicts a variable in rows that it was not learned from.

    The rows are dealt into folds, each with its share of the target's states. Each fold is predicted, from all its
    other cells, by a network whose intervals, graph and tables come from the other folds alone. Only the variables'
    states, and which columns are measurements, are settled before that.

    Parameters
    ----------
    frame : pandas, Polars or Arrow table
        A row for each case. One that lacks the target is learned from and predicted, but counts in no figure.
    target : str or int
        A discrete variable, or a measurement whose Intervals are among the `states`.
    structure : list of pairs, networkx.DiGraph or BayesNet, optional
        As for `fit`. By default, each fold learns its own.
    folds : int, default 10
        How many.
    seed : int or numpy.random.Generator, default 0
        The same seed gives the same result, whatever the threads or the cluster.
    groups : str or int, optional
        A column of ids, such as the patient's. Rows that share one stay in one fold.
    client : dask.distributed.Client, optional
        Its workers share the folds. Without one, this machine's cores do.
    **options : dict
        Those of `fit`, and with no structure, those of `learn_structure`.

    Returns
    -------
    Validation
        The figures, the curves, and the network learned from all the rows.

    Raises
    ------
    InputError
        As `fit` would; or if the target is a measurement or has one state, or there are fewer rows than folds.

    Examples
    --------
    >>> import sepset
    >>> cases = sepset.infer(sepset.example("sprinkler")).sample(1000, seed=0)
    >>> report = sepset.cross_validate(cases, "R", folds=5)
    >>> round(report.accuracy, 1), report.confusion.shape
    (0.9, (2, 2))
    """
    given: dict[str, Any] = options
    searching, fitting = _split(given, structure)
    count, rng = check_count(folds, "folds", 2), generator(seed)
    data, hidden = _read(frame, structure, groups, given)
    v = data.names.variable(target)
    if data.states[v] is REAL or v in hidden:
        name = data.names.labels[v]
        raise InputError(
            f"the target {name!r} is hidden, so there is nothing to compare with"
            if v in hidden
            else f"the target {name!r} is a measurement, and the figures are for classes; declare its Intervals, with"
            f" states={{{name!r}: Intervals([...])}}"
        )
    counted = (data.codes[v] >= 0) & (data.weights > 0)
    if len(np.unique(data.codes[v, counted])) < 2:
        raise InputError(
            f"the rows show fewer than two states of {data.names.labels[v]!r}, so there is nothing to predict"
        )
    dealt = _dealt(np.where(counted, data.codes[v], -1), None if groups is None else _ids(frame, groups), count, rng)
    states = dict(zip(data.names.labels, data.states))
    job = _Job(
        _plain(data, hidden, frame), data.weights, dealt, data.names.labels[v], structure, states, searching, fitting
    )
    # The last is no fold, so it learns from every row.
    items = list(enumerate(rng.integers(2**62, size=count + 1).tolist()))
    *outcomes, whole = for_each("validating", _fold, job, items, given.get("threads"), client)
    for remark, kind in dict.fromkeys(remark for each in (whole, *outcomes) for remark in each.remarks):
        warn(remark, kind)
    probabilities = np.empty((len(dealt), len(data.states[v])))
    for fold, outcome in enumerate(outcomes):
        probabilities[dealt == fold] = outcome.probabilities
    models = [outcome.model for outcome in outcomes] if structure is None else []
    return Validation(
        whole.model, job.target, job.frame.index, data.codes[v], data.weights, dealt, probabilities, models
    )


def _split(options: dict[str, Any], structure: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options for the search, and those for the tables."""
    of_search = options_of(Search.of) - _OF_THE_TABLE
    check_options(options, of_search | _FITTING | _OF_THE_TABLE, "cross_validate")
    if isinstance(structure, Model):
        structure_of(structure)
    for name in options.keys() & ({"hidden", "fixed"} if structure is None else of_search - _FITTING):
        raise InputError(
            f"{name} needs a structure" if structure is None else f"{name} guides a search, but there is a structure"
        )
    searching = {name: options[name] for name in options.keys() & of_search} if structure is None else {}
    fitting = {name: options[name] for name in options.keys() & _FITTING if name not in searching}
    method = require_exact(fitting.get("method", EXACT), "cross_validate")
    if method.client is not None:
        raise InputError("give the client to cross_validate itself, which spreads the folds over it")
    return searching, fitting | {"method": for_worker(method)}


def _read(frame: Any, structure: Any, groups: Any, options: dict[str, Any]) -> tuple[Data, list[int]]:
    if is_lazy(frame):
        raise InputError("folds are dealt from a table in memory: compute() the Dask frame, and pass the client")
    graph = None if structure is None else structure_of(structure)
    weights, unused = netica_columns(frame, options.get("weights"), options.get("ignore", ()), graph and graph[0])
    unused += [weights] * isinstance(weights, str) + [groups] * (groups is not None)
    hidden = list(one_or_many(options.get("hidden", ())))
    names = column_names(frame, unused) if graph is None else variables_of(frame, structure, graph, hidden, unused)[0]
    declared = declared_states(names, options.get("states"))
    if isinstance(structure, BayesNet):
        declared = [given or own for given, own in zip(declared, structure.data.states)]
    unseen = [names.variable(name) for name in hidden]
    return read_data(frame, names, declared, unseen, weights, options.get("threads")), unseen


def _plain(data: Data, hidden: list[int], frame: Any) -> pd.DataFrame:
    """The table with its cells already read, which is quick to cut and to read again."""
    import pandas as pd

    numbers = dict(zip(data.gaussians, data.numbers))
    columns = {
        name: numbers[v] if v in numbers else categorical(data.codes[v], data.states[v].labels)
        for v, name in enumerate(data.names.labels)
        if v not in hidden
    }
    return pd.DataFrame(
        columns, frame.index.set_names([None] * frame.index.nlevels) if hasattr(frame, "iloc") else None
    )


def _ids(frame: Any, groups: Any) -> Ints:
    import pandas as pd

    table = as_frame(frame)
    coded = table.coded(Labels(tuple(table.names)).variable(groups))
    ids: Ints = np.append(pd.factorize(pd.Series(coded.values, dtype=object))[0], -1)[coded.codes]
    if ids.min(initial=0) < 0:
        raise InputError(f"row {table.row_name(int(ids.argmin()))} has no id in the column {groups!r}")
    return ids


def _dealt(classes: Ints, ids: Ints | None, count: int, rng: np.random.Generator) -> Ints:
    """Each row's fold. Rows, or groups by their first row, are shuffled, sorted by class, and dealt in turn."""
    _, first, units = np.unique(np.arange(len(classes)) if ids is None else ids, return_index=True, return_inverse=True)
    if (n := len(np.unique(units[classes >= 0]))) < count:
        raise InputError(f"there are {count} folds, but only {n} {'rows' if ids is None else 'groups'} show the target")
    order, folds = rng.permutation(len(first)), np.empty(len(first), np.int64)
    folds[order[np.argsort(-classes[first][order], kind="stable")]] = np.arange(len(first)) % count
    return folds[units]


def _fold(job: _Job, item: tuple[int, int]) -> _Outcome:
    (fold, seed), graph, states = item, job.structure, dict[Label, Any](job.states)
    held_out = job.folds == fold
    rows, weights = job.frame[~held_out], job.weights[~held_out]
    if graph is None:
        graph = learn_structure(rows, states=states, weights=weights, seed=seed, threads=1, **job.searching)
        states |= graph.graph.get("intervals", {})
    with holding_warnings() as remarks:
        found = fit(rows, graph, states=states, weights=weights, seed=seed, **job.fitting)
    predicted = predict_proba(found.model, job.frame[held_out], job.target, job.fitting["method"])
    return _Outcome(found.model, np.asarray(predicted), remarks)
