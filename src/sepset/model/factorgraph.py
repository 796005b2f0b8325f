"""Factor graphs, which hold any Markov random field."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset.errors import InputError
from sepset.model.arrays import Floats, as_floats, check_weights
from sepset.model.base import Model, wrapped
from sepset.model.data import ModelData, PairwiseData
from sepset.model.factor import Factor, merge_axes
from sepset.model.labelled import read_by_state
from sepset.model.labels import Labels, as_labels, numbered
from sepset.model.nodes.edits import renamed
from sepset.model.packed import LINEAR, LOG, Packed, pack
from sepset.model.pairwise import Pairwise
from sepset.model.parity import parity_checks
from sepset.model.states import assign_states
from sepset.typing import Label, Numbers, States

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray


class FactorGraph(Model):
    """A distribution in proportion to a product of factors. It holds any Markov random field.

    Parameters
    ----------
    factors : list of Factor
        Two equal factors count twice.
    states : list or mapping, optional
        One list of labels for all variables, or a mapping from variable to list. The mapping may add variables that no
        factor has, and if it names every variable it sets their order.

    Raises
    ------
    InputError
        If the factors disagree about a variable's states.

    Examples
    --------
    >>> import sepset
    >>> field = sepset.FactorGraph([sepset.Factor(["a", "b"], [[3, 1], [1, 3]])], states=["off", "on"])
    >>> sepset.infer(field, {"a": "on"}).marginal("b")
    P(b) = {'off': 0.25, 'on': 0.75}
    """

    def __init__(self, factors: Iterable[Factor], states: States | None = None) -> None:
        factors = list(factors) if isinstance(factors, Iterable) else [factors]
        for factor in factors:
            if not isinstance(factor, Factor):
                raise InputError(f"a FactorGraph is a list of Factors, and {factor!r} is not one")
        sizes, carried = merge_axes(factors)
        names = _variables(Labels(tuple(sizes)), states)
        ordered = {v for f in factors if carried and f._ordered for v, own in zip(f.variables, f._declared) if own}
        labels = []
        for name, declared in zip(names.labels, assign_states(names, states)):
            own = carried.get(name)
            same = declared and own and declared.exact.keys() == own.exact.keys() and name not in ordered
            if declared and own and declared.labels != own.labels and not same:
                raise InputError(
                    f"{name!r} is given the states {list(declared.labels)}, but has {list(own.labels)} in its factors"
                )
            labels.append(declared or own or numbered(sizes[name]))
            if len(labels[-1]) != sizes.get(name, len(labels[-1])):
                raise InputError(f"{name!r} has {len(labels[-1])} states, but {sizes[name]} in its factors")
        final = dict(zip(names.labels, labels))
        packed = pack(
            [len(each) for each in labels],
            [[names.exact[name] for name in factor.variables] for factor in factors],
            [(factor._with_states(final) if carried else factor)._values for factor in factors],
            [LOG if factor._log else LINEAR for factor in factors],
        )
        self.data = ModelData(names, labels, packed)

    @classmethod
    def pairwise(
        cls,
        log_unary: Numbers,
        edges: ArrayLike | Iterable[tuple[int, int]],
        log_pairwise: Numbers,
        weights: ArrayLike | None = None,
    ) -> FactorGraph:
        """Build a field over the variables 0 to n - 1, each with K states, from arrays.

        Parameters
        ----------
        log_unary : array of shape (n, K)
            Each variable's log weight for each state.
        edges : array of int of shape (m, 2)
            The pairs of variables that are linked.
        log_pairwise : array of shape (K, K) or (m, K, K)
            One table of log weights for all edges, or one for each. Its rows belong to the edge's first variable.
        weights : array of shape (m,), optional
            What each edge multiplies `log_pairwise` by. The edges still share that table.

        Returns
        -------
        FactorGraph
            With a factor for each variable, and then one for each edge.

        Raises
        ------
        InputError
            If the shapes disagree, or an edge does not join two different variables.

        Examples
        --------
        >>> import numpy as np
        >>> import sepset
        >>> sepset.FactorGraph.pairwise(np.zeros((3, 2)), [(0, 1), (1, 2)], np.eye(2))
        <FactorGraph: 3 variables, 5 factors>
        """
        unary, states = log_scores(log_unary, "log_unary", None, 1)
        if hasattr(log_unary, "iloc") and set(cast("pd.DataFrame", log_unary).index) != set(range(len(unary))):
            raise InputError("the rows of log_unary must be numbered from 0, as the edges are; or pass an array")
        if unary.ndim != 2:
            raise InputError(f"log_unary has shape {unary.shape}; it must be (variables, states)")
        n, k = unary.shape
        pairs = _checked_edges(edges, n)
        m = len(pairs)
        unused = not m and not np.size(cast(ArrayLike, log_pairwise))
        tables, states = (
            (np.empty((0, k, k)), states) if unused else log_scores(log_pairwise, "log_pairwise", states, 2)
        )
        if tables.shape not in ((k, k), (m, k, k)):
            raise InputError(f"log_pairwise has shape {tables.shape}; it must be {(k, k)} or {(m, k, k)}")
        model = Pairwise(unary, pairs, tables.reshape(-1, k, k))
        if weights is not None:
            multiples = _checked_multiples(weights, "weights", (m,), tables)
            own = tables.ndim == 3
            model = (
                model._replace(tables=tables * multiples[:, None, None]) if own else model._replace(weights=multiples)
            )
        return wrapped(FactorGraph, PairwiseData(model, states))

    @classmethod
    def grid(
        cls, log_unary: Numbers, log_pairwise: Numbers, weights: tuple[ArrayLike, ArrayLike] | None = None
    ) -> FactorGraph:
        """Build a field over the pixels of an image, each linked to its four neighbours.

        Parameters
        ----------
        log_unary : array of shape (H, W, K)
            Each pixel's log weight for each state.
        log_pairwise : array of shape (K, K)
            The log weights of neighbours' states. Its rows belong to the left or upper pixel.
        weights : pair of arrays, of shapes (H, W - 1) and (H - 1, W), optional
            What each horizontal and each vertical edge multiplies `log_pairwise` by, such as less across a contrast.

        Returns
        -------
        FactorGraph
            The pixels are numbered row by row. Their factors come first, then the horizontal edges' and the vertical.

        Raises
        ------
        InputError
            If the shapes disagree.

        Examples
        --------
        >>> import numpy as np
        >>> import sepset
        >>> sepset.FactorGraph.grid(np.zeros((2, 3, 4)), np.eye(4))
        <FactorGraph: 6 variables, 13 factors>
        """
        unary, states = log_scores(log_unary, "log_unary", None, 1)
        if unary.ndim != 3:
            raise InputError(f"log_unary has shape {unary.shape}; it must be (height, width, states)")
        height, width, k = unary.shape
        table, states = log_scores(log_pairwise, "log_pairwise", states, 2)
        if table.shape != (k, k):
            raise InputError(f"log_pairwise has shape {table.shape}; it must be {(k, k)}")
        pixel = np.arange(height * width, dtype=np.uint32).reshape(height, width)
        across = height * (width - 1)
        edges = np.empty((across + (height - 1) * width, 2), np.uint32)
        rows, columns = edges[:across].reshape(height, width - 1, 2), edges[across:].reshape(height - 1, width, 2)
        rows[..., 0], rows[..., 1] = pixel[:, :-1], pixel[:, 1:]
        columns[..., 0], columns[..., 1] = pixel[:-1], pixel[1:]
        model = Pairwise(unary.reshape(-1, k), edges, table[None])
        if weights is not None:
            if not isinstance(weights, tuple | list) or len(weights) != 2:
                raise InputError("weights must be a pair: the horizontal edges', and the vertical edges'")
            horizontal = _checked_multiples(weights[0], "the horizontal weights", rows.shape[:2], table)
            vertical = _checked_multiples(weights[1], "the vertical weights", columns.shape[:2], table)
            model = model._replace(weights=np.append(horizontal, vertical))
        return wrapped(FactorGraph, PairwiseData(model, states))

    @classmethod
    def parity(cls, checks: ArrayLike | sparray) -> FactorGraph:
        """Build the model in which the words of a binary code are equally likely.

        Parameters
        ----------
        checks : array or SciPy sparse array of shape (m, n)
            Zeros and ones, with a row for each parity check.

        Returns
        -------
        FactorGraph
            Over the bits 0 to n - 1.

        Raises
        ------
        InputError
            If an entry is not 0 or 1.

        Examples
        --------
        >>> import sepset
        >>> code = sepset.FactorGraph.parity([[1, 1, 1]])
        >>> sepset.infer(code, {0: 1, 1: 0}).marginal(2)
        P(2) = {0: 0, 1: 1}
        """
        return numbered_graph(parity_checks(checks))

    def rename(
        self, variables: Mapping[Any, Label] | None = None, states: Mapping[Any, Mapping[Any, Label]] | None = None
    ) -> FactorGraph:
        """Give the graph with other names for some variables or states.

        Parameters
        ----------
        variables : mapping, optional
            From old names to new.
        states : mapping, optional
            From a variable to a mapping from its old labels to new.

        Returns
        -------
        FactorGraph
            With the same factors and notes. It is a plain one, though this be a Chain or a grid.

        Raises
        ------
        InputError
            If an old name is unknown, or two would be the same.

        Examples
        --------
        >>> import sepset
        >>> sepset.FactorGraph.parity([[1, 1]]).rename({0: "data", 1: "check"}).variables
        ('data', 'check')
        """
        data = self.data
        plain = ModelData(data.names, data.states, data.packed).changed(notes=data.notes, unparsed=data.unparsed)
        return wrapped(FactorGraph, renamed(plain, variables, states))

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The factors, labelled with the model's states. They are built on each call."""
        packed, factors = self.data.tabulated(), []
        for index, kind in enumerate(packed.kinds):
            scope = packed.graph.scope(index)
            states = [self.data.states[v] for v in scope]
            names, shape = [self.variables[v] for v in scope], [len(each) for each in states]
            factors.append(Factor._of(names, states, shape, packed.table(index), bool(kind == LOG)))
        return tuple(factors)


def graph_of(names: Labels, states: Sequence[Labels], packed: Packed) -> FactorGraph:
    """A factor graph from its parts by position."""
    return wrapped(FactorGraph, ModelData(names, states, packed))


def numbered_graph(packed: Packed) -> FactorGraph:
    """A factor graph whose variables and states are numbered from 0."""
    cards = packed.graph.cards.tolist()
    return graph_of(Labels(range(len(cards))), list(map(numbered, cards)), packed)


def log_scores(
    table: Any, what: str, states: Labels | None, axes: int, *, empty: bool = False
) -> tuple[Floats, Labels | None]:
    """Reads a table of log weights by its labels, as `read_by_state` does, and checks it."""
    values, states = read_by_state(table, what, states, axes)
    return check_weights(values, what, log=True, empty=empty), states


def _variables(in_factors: Labels, states: Any) -> Labels:
    if not isinstance(states, Mapping):
        return in_factors
    named = [
        in_factors.labels[in_factors.variable(name)] if in_factors.matches(name) else name
        for name in as_labels(states, "the variables in `states`")
    ]
    complete = set(in_factors.labels) <= set(named)
    return Labels(tuple(dict.fromkeys(named if complete else [*in_factors.labels, *named])))


def _checked_multiples(weights: Any, what: str, shape: tuple[int, ...], table: Floats) -> Floats:
    for axis in weights.axes if hasattr(weights, "iloc") else ():
        if list(axis) != list(range(len(axis))):
            raise InputError(f"{what} must be numbered from 0, in order; or pass an array")
    multiples = np.array(as_floats(weights, what), order="C")
    if multiples.shape != shape:
        raise InputError(f"{what} have shape {multiples.shape}; it must be {shape}")
    check_multiples(multiples, table, what)
    return multiples


def check_multiples(multiples: Floats, logs: Floats, what: str) -> None:
    """Refuses multiples of a table of logarithms that would not be logarithms of weights in turn."""
    with np.errstate(all="ignore"):
        finite = np.isfinite(multiples * np.abs(logs).max(initial=0, where=logs > -np.inf)).all()
    if not finite:
        raise InputError(f"{what} must be finite, and so must their products with the table")
    if multiples.min(initial=1) <= 0 and logs.min(initial=0) == -np.inf:
        raise InputError(f"{what} must be positive, since the table has -inf, of which no other multiple has a meaning")


def _checked_edges(edges: Any, n: int) -> NDArray[np.uint32]:
    try:
        pairs = np.asarray(edges if hasattr(edges, "shape") else list(edges))
    except TypeError, ValueError:
        raise InputError("edges must be pairs of integers") from None
    if not pairs.size:
        return np.empty((0, 2), np.uint32)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise InputError(f"edges must be pairs of integers, not {pairs.dtype} of shape {pairs.shape}")
    if pairs.min() < 0 or pairs.max() >= n or (pairs[:, 0] == pairs[:, 1]).any():
        at = int((((pairs < 0) | (pairs >= n)).any(axis=1) | (pairs[:, 0] == pairs[:, 1])).argmax())
        raise InputError(f"edge {at} is {pairs[at].tolist()}; it must join two different variables in 0..{n - 1}")
    return pairs.astype(np.uint32, order="C")
