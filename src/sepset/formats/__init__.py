"""Model files, one module a format."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from sepset.errors import InputError
from sepset.formats.source import load, path_text
from sepset.model.base import Model, check_model
from sepset.runtime.files import write_text

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

# File ending -> format.
ENDINGS = {name: name for name in ("bif", "xmlbif", "net", "xdsl", "dsc", "uai", "fg", "json")}
ENDINGS |= {"xml": "xmlbif", "bifxml": "xmlbif", "oobn": "net", "hugin": "net"}
NAMELESS = ("uai", "fg")


def read(path: str | os.PathLike[str], format: str | None = None) -> Model:
    """Reads a model file, gzipped or not. `format` is by default the file's ending, such as "bif"."""
    model: Model = _module(format_of(path_text(path), format)).read(load(path))
    return model


def write(model: Model, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Saves a model, gzipped if the path ends in ".gz". `format` is by default the file's ending.

    If the format cannot hold the model, it raises InputError and leaves any old file as it was.
    """
    check_model(model)
    name = path_text(path)
    write_text(name, _module(format_of(name, format)).write(model))


def read_evidence(path: str | os.PathLike[str]) -> dict[int, int]:
    """Reads a UAI evidence file, in either layout, as a mapping from variable to state."""
    from sepset.formats import uai

    return uai.read_evidence(load(path))


def read_alist(path: str | os.PathLike[str]) -> csr_array:
    """Reads a parity-check matrix in MacKay's alist format, as a SciPy sparse array with a row for each check."""
    from sepset.formats import alist

    return alist.read_matrix(load(path))


def read_cases(
    path: str | os.PathLike[str],
    model: Model | None = None,
    *,
    header: int | None = None,
    separator: str | None = None,
    multiline: bool = False,
) -> pd.DataFrame:
    """Reads a table of cases, as `sepset predict` does: CSV, TSV or Parquet.

    Text stays text, so that states such as None, NA, TRUE and 01 keep their spelling. Only an empty
    cell is missing. The frame's `attrs` have the `skipped_lines` above the header, and the number of `blank_rows`
    passed over.

    model: its variables' names help to find the header.
    header, separator: the header's line, counted from 1, and what parts the cells; by default both are found.
    """
    from sepset.formats.cases import CaseFile

    if model is not None:
        check_model(model)
    return CaseFile(path_text(path), None if model is None else model._names, header, separator, multiline).to_pandas()


def format_of(path: str, format: str | None) -> str:
    ending = Path(path.lower().removesuffix(".gz")).suffix if format is None else str(format).lower()
    if ending.lstrip(".") not in ENDINGS:
        problem = f"cannot tell the format of {path} from its ending" if format is None else f"no format {format!r}"
        raise InputError(f"{problem}; the formats are {', '.join(dict.fromkeys(ENDINGS.values()))}")
    return ENDINGS[ending.lstrip(".")]


def _module(format: str) -> ModuleType:
    return import_module(f"{__name__}.{'native' if format == 'json' else format}")
