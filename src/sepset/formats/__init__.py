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
    """Read a model from a file.

    Parameters
    ----------
    path : str or path
        The file, which may be gzipped.
    format : str, optional
        Such as "bif", "xdsl", "net", "xmlbif", "dsc", "uai", "fg" or "json". By default it is the file's ending.

    Returns
    -------
    Model
        A BayesNet or a FactorGraph.

    Raises
    ------
    InputError
        If the file is not valid. The message names the line, where one is at fault.

    Examples
    --------
    >>> import sepset
    >>> sepset.write(sepset.example("asia"), "asia.bif")
    >>> sepset.read("asia.bif")
    <BayesNet: 8 variables, 8 arcs>
    """
    model: Model = _module(format_of(path_text(path), format)).read(load(path))
    return model


def write(model: Model, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Save a model to a file. If that fails, any old file is left as it was.

    Parameters
    ----------
    model : Model
        A BayesNet, a FactorGraph or a Chain.
    path : str or path
        The file, which is gzipped if its name ends in ".gz".
    format : str, optional
        Such as "bif", "xdsl", "net", "xmlbif", "dsc", "uai", "fg" or "json". By default it is the file's ending.

    Raises
    ------
    TooExpensive
        If the format needs a noisy node's full table, and that is too large.
    InputError
        If the format cannot hold the model.

    Examples
    --------
    >>> import sepset
    >>> sepset.write(sepset.example("asia"), "asia.json.gz")
    >>> sepset.read("asia.json.gz").states["lung"]
    ('yes', 'no')
    """
    check_model(model)
    name = path_text(path)
    write_text(name, _module(format_of(name, format)).write(model))


def read_evidence(path: str | os.PathLike[str]) -> dict[int, int]:
    """Read a UAI evidence file, in either layout.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    dict
        From each observed variable's number to its state's.

    Raises
    ------
    InputError
        If the file is not valid.

    Examples
    --------
    >>> import sepset
    >>> with open("case.evid", "w") as file:
    ...     print("2  0 1  3 0", file=file)
    >>> sepset.read_evidence("case.evid")
    {0: 1, 3: 0}
    """
    from sepset.formats import uai

    return uai.read_evidence(load(path))


def read_alist(path: str | os.PathLike[str]) -> csr_array:
    r"""Read a parity-check matrix in MacKay's alist format.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    scipy.sparse.csr_array
        With a row for each check, and a column for each bit.

    Raises
    ------
    InputError
        If the file is not valid.

    Examples
    --------
    >>> import sepset
    >>> with open("code.alist", "w") as file:
    ...     print("2 1", "1 2", "1 1", "2", "1", "1", "1 2", sep="\n", file=file)
    >>> sepset.read_alist("code.alist").toarray().tolist()
    [[1, 1]]
    """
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
    r"""Read a table of cases from a CSV, TSV or Parquet file, as `sepset predict` does.

    Text stays text, so that states such as None, NA, TRUE and 01 keep their spelling. Only an empty cell is missing.

    Parameters
    ----------
    path : str or path
        The file.
    model : Model, optional
        Its variables' names help to find the header.
    header : int, optional
        The header's line, counted from 1. By default it is found.
    separator : str, optional
        What parts the cells. By default it is found.
    multiline : bool, default False
        Whether to allow quoted cells that run over lines which look like cases.

    Returns
    -------
    pandas.DataFrame
        Its `attrs` have the `skipped_lines` above the header, and the number of `blank_rows` passed over.

    Raises
    ------
    InputError
        If the file could be read in two ways, or in none. The message names the line.

    Examples
    --------
    >>> import sepset
    >>> with open("cases.csv", "w") as file:
    ...     print("smoke;xray", "yes;no", "no;yes", sep="\n", file=file)
    >>> sepset.read_cases("cases.csv")["xray"].tolist()
    ['no', 'yes']
    """
    from sepset.formats.cases import CaseFile

    if model is not None:
        check_model(model)
    return CaseFile(
        path_text(path), None if model is None else model.data.names, header, separator, multiline
    ).to_pandas()


def format_of(path: str, format: str | None) -> str:
    ending = Path(path.lower().removesuffix(".gz")).suffix if format is None else str(format).lower()
    if ending.lstrip(".") not in ENDINGS:
        problem = f"cannot tell the format of {path} from its ending" if format is None else f"no format {format!r}"
        raise InputError(f"{problem}; the formats are {', '.join(dict.fromkeys(ENDINGS.values()))}")
    return ENDINGS[ending.lstrip(".")]


def _module(format: str) -> ModuleType:
    return import_module(f"{__name__}.{'native' if format == 'json' else format}")
