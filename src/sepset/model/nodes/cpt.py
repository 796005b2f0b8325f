"""Conditional probability tables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, as_floats, shaped
from sepset.model.labelled import Labelled, is_labelled, read_table
from sepset.model.labels import Labels, as_label, as_labels, numbered, one_or_many
from sepset.model.nodes.base import Node
from sepset.typing import Label, Names, Numbers

if TYPE_CHECKING:
    import pandas as pd

# Published tables are rounded: three times 0.33 must pass.
ROW_TOLERANCE = 0.01 + 1e-9
_ROUNDING = 2.3e-16
# One less the other entries, worked out in single precision, can fall this far below zero.
NEGATIVE_ROUNDING = 1e-6


class BadRow(InputError):
    """A row of a CPT is wrong. A reader uses `row` to find its line."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def normalise_rows(values: Floats, row_starts: Ints) -> int | None:
    """Rescales rows that lie end to end so that each sums to 1, in place; or returns the first that is far off."""
    # What is clearly negative, NaN or huge becomes a 2, which spoils its row without overflowing.
    safe = values
    if not (values.min() >= 0 and values.max() <= 2):
        values[(values < 0) & (values >= -NEGATIVE_ROUNDING)] = 0
        safe = np.where((values >= 0) & (values <= 2), values, 2)
    sums = np.add.reduceat(safe, row_starts)
    errors = np.abs(sums - 1)
    worst = errors.max()
    if worst > ROW_TOLERANCE:
        return int(np.argmax(errors > ROW_TOLERANCE))
    if worst > _ROUNDING:
        widths = np.diff(row_starts, append=len(values))
        # Rows off by rounding alone stay as they are, so that saving and reading changes nothing.
        values /= np.repeat(np.where(errors > _ROUNDING * widths, sums, 1), widths)
    return None


def describe_bad_row(variable: Label, key: Any, row: Floats) -> str:
    fault = f"sums to {sum(row.tolist()):.6g}, not 1" if (row >= 0).all() else "has a negative or NaN entry"
    shown = ", ".join(f"{p:g}" for p in row[:8]) + (", ..." if len(row) > 8 else "")
    return f"{'the row' if key in ((), []) else f'row {key!r}'} of the table of {variable!r} {fault}: {shown}"


class CPT(Node):
    """The distribution of a variable for each combination of its parents' states.

    Parameters
    ----------
    variable : str or int
        The variable's name.
    table : array, mapping, DataFrame or Series
        An axis for each parent, in the order given, and then one for the variable. It may instead map the parents'
        labels (a tuple, or one label for one parent) to rows. A frame, a series or a row that is a mapping is read by
        its labels. A row within 0.01 of summing to 1 is rescaled.
    parents : str, int or list, optional
        The parents' names.

    Raises
    ------
    InputError
        If the table has the wrong shape, or a row is not a distribution.

    Examples
    --------
    >>> import sepset
    >>> sepset.CPT("wet", [[0.9, 0.1], [0.2, 0.8]], parents="rain")
    <CPT of 'wet' given ['rain']>
    """

    _family: Sequence[Labels] | None = None  # Only a network or a labelled table knows the labels.
    _labelled: Labelled | None = None

    def __init__(self, variable: Label, table: Numbers, parents: Names = ()) -> None:
        self._variable = name = as_label(variable, "a variable's name")
        self._parents = as_labels(one_or_many(parents), f"the parents of {name!r}")
        if name in self._parents:
            raise InputError(f"the network has a cycle: {name!r} -> {name!r}")
        what = f"the table of {name!r}"
        mapping = table if isinstance(table, Mapping) else None
        keyed = None if mapping and any(np.isscalar(row) or is_labelled(row) for row in mapping.values()) else mapping
        self._keys = None if keyed is None else list(keyed)
        if keyed is not None or not is_labelled(table):
            values = as_floats(table if keyed is None else list(keyed.values()), what)
        else:
            self._labelled = _over_family(read_table(table, what), (*self._parents, name), what)
            values = self._labelled.values
            self._family = [Labels(axis.labels) for axis in self._labelled.axes]
        if self._keys is not None and (values.ndim != 2 or not values.size):
            raise InputError(f"the table of {name!r} must map the parents' labels to rows of numbers")
        if self._keys is None and (values.ndim != len(self._parents) + 1 or not values.size):
            in_columns = values.ndim == 2 and values.size > 0 and np.allclose(values.sum(axis=0), 1)
            advice = "; its columns sum to 1, as pgmpy's do, so transpose it and then reshape it" * in_columns
            raise InputError(
                f"the table of {name!r} has shape {values.shape}; it needs an axis for each parent"
                f" in {list(self._parents)} and then one for {name!r}{advice}"
            )
        self._shape = values.shape
        self._rows = values.reshape(-1, values.shape[-1])
        bad = normalise_rows(values.reshape(-1), np.arange(0, values.size, values.shape[-1]))
        if bad is not None:
            key = self._keys[bad] if self._keys else [int(i) for i in np.unravel_index(bad, self._shape[:-1])]
            if self._family:
                key = tuple(states.labels[i] for states, i in zip(self._family, key))
            raise InputError(describe_bad_row(name, key, self._rows[bad]))

    @classmethod
    def _of(cls, variable: Label, parents: tuple[Label, ...], family: Sequence[Labels], rows: Floats) -> CPT:
        """A CPT around rows that are already checked. `family` has the states of the parents and the variable."""
        cpt = cls.__new__(cls)
        cpt._variable, cpt._parents, cpt._keys = variable, parents, None
        cpt._family, cpt._shape = family, tuple(map(len, family))
        cpt._rows = rows.reshape(-1, len(family[-1]))
        return cpt

    def __repr__(self) -> str:
        return f"<CPT of {self._variable!r} given {list(self._parents)}>"

    @property
    def table(self) -> Floats:
        """The probabilities, read-only: an axis for each parent, then one for the variable."""
        if self._keys is not None:
            raise InputError(
                f"the rows of {self._variable!r} are keyed by label, and only a network knows their order:"
                f" use net.cpt({self._variable!r}).table"
            )
        return shaped(self._rows, self._shape)

    def to_pandas(self) -> pd.DataFrame:
        """Copy the table into a frame.

        Returns
        -------
        pandas.DataFrame
            A row for each combination of the parents' states, and a column for each state of the variable.

        Examples
        --------
        >>> import sepset
        >>> sepset.example("asia").cpt("lung").to_pandas()
        lung    yes    no
        smoke
        yes    0.10  0.90
        no     0.01  0.99
        """
        import pandas as pd

        rows = self.table.reshape(self._rows.shape)
        family = self._family or map(numbered, self._shape)
        *above, own = (pd.Index(each.labels, name=name) for each, name in zip(family, (*self._parents, self._variable)))
        index = pd.MultiIndex.from_product(above) if len(above) > 1 else above[0] if above else None
        return pd.DataFrame(rows, index, own, copy=True)

    def _default_states(self) -> Labels:
        return (self._labelled and self._labelled.states_along(-1)) or numbered(self._shape[-1])

    def _own_labels(self) -> Labels | None:
        return self._labelled.states_along(-1) if self._labelled else self._family[-1] if self._family else None

    def _bind(self, family: Sequence[Labels]) -> Floats:
        """The rows in table order, checked against the states of the parents and then the variable."""
        *parent_states, own = family
        shape = tuple([len(states) for states in parent_states])
        if self._labelled is not None:
            names = (*self._parents, self._variable)
            return self._labelled.aligned(family, names, f"the table of {self._variable!r}").reshape(-1, len(own))
        if self._keys is not None:
            return self._rows[order_rows(self._variable, self._parents, parent_states, self._keys)]
        if shape != self._shape[:-1]:
            raise InputError(
                f"the table of {self._variable!r} has shape {self._shape}, but its parents"
                f" {list(self._parents)} have {shape} states"
            )
        rows = self._rows
        # A network's CPT knows its labels, and another network may list the same ones in another order.
        for axis, (old, new) in enumerate(zip(self._family or (), family)):
            found = [] if old.labels == new.labels else [old.matches(label) for label in new.labels]
            if sorted(found) == [[state] for state in range(len(old))]:
                rows = rows.reshape(self._shape).take([state for (state,) in found], axis)
        return rows.reshape(-1, len(own))


def _over_family(table: Labelled, family: Sequence[Label], what: str) -> Labelled:
    if len(family) == 1 and table.values.shape[:-1] == (1,) and table.axes[0].name is None:  # A frame of one row.
        table = Labelled(table.values[0], table.axes[1:])
    return table.over(family, what)


def order_rows(
    variable: Label,
    parents: Sequence[Label],
    parent_states: Sequence[Labels],
    keys: Sequence[Any],
    default: int | None = None,
) -> Ints:
    """For each row of a table, which of the keys gives it; `default` where none does."""
    given: dict[int, int] = {}
    for index, key in enumerate(keys):
        try:
            row = _row_of(key if isinstance(key, tuple) else (key,), parents, parent_states)
            if given.setdefault(row, index) != index:
                raise InputError("it is given twice")
        except InputError as cause:
            raise BadRow(f"row {key!r} of the table of {variable!r}: {cause}", index) from None
    count = math.prod(len(states) for states in parent_states)
    if len(given) < count and default is None:
        every = enumerate(product(*(states.labels for states in parent_states)))
        absent = next(key for row, key in every if row not in given)
        raise InputError(f"the table of {variable!r} has no row for {dict(zip(parents, absent))}")
    order = np.full(count, default or 0)
    order[list(given)] = list(given.values())
    return order


def _row_of(key: tuple[Any, ...], parents: Sequence[Label], parent_states: Sequence[Labels]) -> int:
    if len(key) != len(parents):
        raise InputError(f"it needs a label for each of {list(parents)}")
    row = 0
    for value, parent, states in zip(key, parents, parent_states):
        row = row * len(states) + states.state(value, parent)
    return row
