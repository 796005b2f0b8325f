"""Tables in the kinds that users hold them: pandas, Polars, Arrow, and arrays of state positions.

Each gives a column as codes into its distinct values, and builds a result of its own kind.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.model.interval_labels import from_pandas
from sepset.model.labels import label_for
from sepset.typing import Label

if TYPE_CHECKING:
    import pandas as pd

_MANY_ROWS = 5000  # With fewer, copying columns into one block is quicker than pandas's work for each.
_FEW_ROWS = 8  # Looking up each cell is then quicker than finding the distinct ones.


class Coded(NamedTuple):
    """Entry i is `values[codes[i]]`, or missing where the code is -1."""

    codes: Any
    values: Sequence[Any]
    categorical: bool = False  # Whether the column declares that each value is a state of its own.
    ordered: bool = False  # Whether it also declares their order.


class Frame:
    """An Arrow table, and the base of the other kinds."""

    def __init__(self, table: Any, first_row: int = 0, decimal: str | None = None) -> None:
        self.table, self._first_row = table, first_row
        self.decimal = decimal  # the mark in its file's numbers, if that is known
        self.n_rows = len(table)

    @property
    def names(self) -> list[Any]:
        return list(self.table.column_names)

    def row_name(self, row: int) -> Any:
        return self._first_row + row

    @property
    def index_names(self) -> list[Any]:
        return []

    def to_pandas(self) -> Any:
        return self.table.to_pandas()

    def coded(self, column: int) -> Coded:
        return _coded_arrow(self.table.column(column))

    def _arrow(self, column: int) -> Any:
        """The column, if it is Arrow's or converts at no cost."""
        return self.table.column(column)

    @cached_property
    def numeric(self) -> set[int]:
        """The columns whose type is a number."""
        import pyarrow as pa

        kinds = enumerate(self.table.schema.types)
        return {column for column, kind in kinds if pa.types.is_floating(kind) or pa.types.is_integer(kind)}

    def floats(self, column: int) -> Any:
        """The column's numbers, with NaN for gaps; or None if its cells must be looked at one by one."""
        cells = self._arrow(column)
        return None if cells is None else _floats_arrow(cells, column in self.numeric, self.decimal)

    def matrix(self, columns: Sequence[int], n_rows: int | None = None) -> Floats:
        """Numeric columns as (columns, rows), or their first rows alone."""
        return np.array([_floats_arrow(self._arrow(column)[:n_rows], True, None) for column in columns], np.float64)

    def filled(self, columns: dict[int, Floats | Coded]) -> Any:
        """The table with new cells in these columns."""
        table = self.table
        for column, coded in columns.items():
            table = table.set_column(column, self.names[column], _to_arrow(coded))
        return _forgetting_dtypes(table, {self.names[column] for column in columns})

    def build(self, columns: dict[Any, Floats | Coded]) -> Any:
        """A new table of the same kind with these columns. NaN and -1 become that kind's empty cell."""
        import pyarrow as pa

        table = pa.table({str(name): _to_arrow(column) for name, column in columns.items()})
        return (
            table.combine_chunks().to_batches()[0] if isinstance(self.table, pa.RecordBatch) and len(table) else table
        )


class PolarsFrame(Frame):
    @property
    def names(self) -> list[Any]:
        return list(self.table.columns)

    def coded(self, column: int) -> Coded:
        cells = self.table.to_series(column)
        return _coded_arrow(cells.to_arrow())._replace(ordered=cells.dtype == sys.modules["polars"].Enum)

    def _arrow(self, column: int) -> Any:
        return self.table.to_series(column).to_arrow()

    @cached_property
    def numeric(self) -> set[int]:
        return {column for column, kind in enumerate(self.table.dtypes) if kind.is_float() or kind.is_integer()}

    def build(self, columns: dict[Any, Floats | Coded]) -> Any:
        return sys.modules["polars"].from_arrow(super().build(columns))

    def filled(self, columns: dict[int, Floats | Coded]) -> Any:
        changed = self.build({self.names[column]: coded for column, coded in columns.items()})
        return self.table.with_columns(changed.get_columns())


class PandasFrame(Frame):
    def __init__(self, table: Any) -> None:
        super().__init__(table, decimal=mark if (mark := table.attrs.get("decimal")) in (".", ",") else None)

    @cached_property
    def names(self) -> list[Any]:
        return list(self.table.columns.tolist())

    @property
    def index_names(self) -> list[Any]:
        return [name for name in self.table.index.names if name is not None]

    def to_pandas(self) -> Any:
        return self.table

    def row_name(self, row: int) -> Any:
        return self.table.index[row : row + 1].tolist()[0]

    @cached_property
    def _columns(self) -> list[Any]:
        """Taking them all is several times quicker, for each, than asking for one."""
        return [cells.array for _, cells in self.table.items()]

    def coded(self, column: int) -> Coded:
        import pandas as pd

        cells = self._columns[column]
        if isinstance(cells, pd.Categorical):
            cut = isinstance(cells.categories, pd.IntervalIndex)
            intervals = from_pandas(list(cells.categories)) if cut else None
            return Coded(cells.codes, intervals or _labels_of(cells.categories), categorical=True, ordered=True)
        if isinstance(cells, pd.arrays.ArrowExtensionArray):
            return _coded_arrow(cells.__arrow_array__())
        codes, values = cells.factorize()
        if cells.dtype.name == "object" and {0, 1} & set(values):
            # Hashing makes True the same as 1, which the rules for labels do not.
            typed = [(type(cell), cell) if code >= 0 else None for cell, code in zip(cells, codes)]
            codes, pairs = pd.factorize(pd.Series(typed, dtype=object))
            return Coded(codes, [value for _, value in pairs])
        return Coded(codes, list(values))

    def _arrow(self, column: int) -> Any:
        cells = self._columns[column]
        return cells.__arrow_array__() if isinstance(cells, sys.modules["pandas"].arrays.ArrowExtensionArray) else None

    @cached_property
    def numeric(self) -> set[int]:
        return {column for column, dtype in enumerate(self.table.dtypes.tolist()) if dtype.kind in "fiu"}

    def floats(self, column: int) -> Any:
        if column not in self.numeric:
            return super().floats(column)
        cells = self._columns[column]
        narrow = cells.dtype.kind == "f" and cells.dtype.itemsize == 4
        return cells.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan)

    def matrix(self, columns: Sequence[int], n_rows: int | None = None) -> Floats:
        table = self.table if n_rows is None else self.table.iloc[:n_rows]
        table = table if list(columns) == [*range(table.shape[1])] else table.take(columns, axis=1)
        try:
            return np.ascontiguousarray(table.to_numpy(np.float64).T)
        except TypeError, ValueError:  # A nullable column has gaps.
            return np.ascontiguousarray(table.astype(np.float64).to_numpy().T)

    def build(self, columns: dict[Any, Floats | Coded]) -> Any:
        import pandas as pd

        if self.n_rows < _MANY_ROWS and {getattr(c, "dtype", None) for c in columns.values()} == {np.dtype(float)}:
            return pd.DataFrame(np.array([*columns.values()]).T, self.table.index, _header(*columns).view(), copy=False)
        cells = {name: categorical(c.codes, c.values) if isinstance(c, Coded) else c for name, c in columns.items()}
        return pd.DataFrame(cells, self.table.index, copy=False)

    def filled(self, columns: dict[int, Floats | Coded]) -> Any:
        import pandas as pd

        table, dtypes = self.table.copy(deep=False), list(self.table.dtypes)
        for column, coded in columns.items():
            if not isinstance(coded, Coded):
                table.isetitem(column, coded)
                continue
            cells = categorical(coded.codes, coded.values)
            old = dtypes[column]
            if isinstance(old, pd.CategoricalDtype) and _typed(coded.values) <= _typed(old.categories.tolist()):
                cells = cells.set_categories(old.categories, old.ordered)
            elif not isinstance(old, pd.CategoricalDtype):
                cells = cells.categories.array.take(cells.codes, allow_fill=True)
            table.isetitem(column, cells)
        return table


@lru_cache(maxsize=64, typed=True)
def _header(*names: Any) -> pd.Index:
    """Making one takes longer than scoring a few rows."""
    import pandas as pd

    return pd.Index(names)


def _labels_of(categories: pd.Index) -> list[Any]:
    import pandas as pd

    if isinstance(categories.array, pd.arrays.ArrowExtensionArray):
        return [*map(label_for, _scalars(categories.array.__arrow_array__()))]
    if categories.dtype.kind == "f" or isinstance(categories, pd.IntervalIndex):
        return [*map(label_for, categories.to_numpy())]  # Intervals, as pandas.cut makes, are labelled by their text.
    return list(categories.tolist())


def _typed(values: Sequence[Any]) -> set[tuple[type, Any]]:
    return {(type(value), value) for value in values}


def _forgetting_dtypes(table: Any, names: set[str]) -> Any:
    """Arrow notes each column's pandas dtype, to which `to_pandas` would cast these columns' new cells."""
    if not (notes := table.schema.pandas_metadata):
        return table
    notes["columns"] = [column for column in notes["columns"] if column.get("field_name") not in names]
    return table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(notes)})


def categorical(codes: Any, labels: Sequence[Any]) -> pd.Categorical:
    import pandas as pd

    return pd.Categorical.from_codes(codes, dtype=_categories(*labels), validate=False)


@lru_cache(maxsize=256, typed=True)
def _categories(*labels: Any) -> pd.CategoricalDtype:
    """Making one takes longer than filling a column of thousands."""
    import pandas as pd

    return pd.CategoricalDtype(labels)


def as_frame(table: Any) -> Frame:
    if isinstance(table, Frame):
        return table
    # A library that is not imported cannot have made the table.
    for module, kinds, frame in (
        ("pandas", ["DataFrame"], PandasFrame),
        ("polars", ["DataFrame"], PolarsFrame),
        ("pyarrow", ["Table", "RecordBatch"], Frame),
    ):
        if module in sys.modules and isinstance(table, tuple(getattr(sys.modules[module], kind) for kind in kinds)):
            return frame(table)
    advice = "; sepset.read_cases opens a file" * isinstance(table, str | os.PathLike)
    advice += "; pandas.DataFrame makes one of it" * (isinstance(table, dict) or hasattr(table, "to_frame"))
    raise InputError(
        "the cases must be a pandas or Polars DataFrame, or an Arrow table (or, only to score, an integer array of"
        f" state positions), not a {type(table).__name__}{advice}"
    )


def _coded_arrow(column: Any) -> Coded:
    import pyarrow as pa

    declared = pa.types.is_dictionary(column.type)
    if isinstance(column, pa.ChunkedArray) and not len(column) and not (declared and column.num_chunks):
        column = pa.nulls(0, column.type)  # It has no chunks, or encoding would leave it none.
    if not declared and 0 < len(column) <= _FEW_ROWS and not pa.types.is_nested(column.type):
        return Coded(np.arange(len(column)), _scalars(column))
    if not declared:
        column = column.dictionary_encode(null_encoding="encode")
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    parts = [
        (chunk.indices.cast(pa.int32()).fill_null(-1) if chunk.indices.null_count else chunk.indices).to_numpy()
        for chunk in chunks
    ]
    values = _scalars(chunks[0].dictionary)
    if not all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks[1:]):
        # Arrow cannot join dictionaries that hold a null.
        places: dict[Any, int] = {}
        for i, chunk in enumerate(chunks):
            own = [places.setdefault(value, len(places)) for value in _scalars(chunk.dictionary)]
            parts[i] = np.array([*own, -1], np.int32)[parts[i]]
        values = list(places)
    codes = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return Coded(codes, values, declared, declared and column.type.ordered)


def _floats_arrow(cells: Any, numeric: bool, decimal: str | None) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not numeric and kind not in (pa.string(), pa.large_string()):
        return None
    cells = cells if numeric else cells.cast(kind)
    if not numeric and decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        cells = cells if cells.type == pa.float32() else cells.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        return None
    return cells.to_numpy(zero_copy_only=False)


def _scalars(values: Any) -> list[Any]:
    """A narrow float stays one, so that it can match the label that it prints as. NaN becomes None."""
    listed: list[Any] = values.to_pylist()
    kind = {"float": np.float32, "halffloat": np.float16, "double": float}.get(str(values.type))
    return listed if kind is None else [None if x is None or x != x else kind(x) for x in listed]


def _to_arrow(column: Floats | Coded) -> Any:
    import pyarrow as pa

    if not isinstance(column, Coded):
        return pa.array(column, from_pandas=True)
    labels: Sequence[Label] = column.values
    one_type = len(set(map(type, labels))) == 1
    return pa.array(labels if one_type else list(map(str, labels))).take(pa.array(column.codes, mask=column.codes < 0))
