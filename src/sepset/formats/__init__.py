"""Model files, one module a format."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sepset.errors import InputError
from sepset.formats.source import load, path_text
from sepset.model.base import Model, check_model
from sepset.runtime.files import write_text
from sepset.typing import Label

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

# File ending -> format.
ENDINGS = {name: name for name in ("bif", "xmlbif", "net", "xdsl", "dne", "dsc", "uai", "fg", "json")}
ENDINGS |= {"xml": "xmlbif", "bifxml": "xmlbif", "oobn": "net", "hugin": "net", "dnet": "dne"}
NAMELESS = ("uai", "fg")


def read(path: str | os.PathLike[str], format: str | None = None, *, recall: bool | None = None) -> Model:
    """Read a model from a file.

    Parameters
    ----------
    path : str or path
        The file, which may be gzipped.
    format : str, optional
        Such as "bif", "xdsl", "net", "xmlbif", "dne", "dsc", "uai", "fg" or "json". By default, the file's ending.
    recall : bool, optional
        For an influence diagram: whether each decision knows all the earlier ones, and what they knew. By default it is
        as the file's own program means it: True, but for Hugin's format.

    Returns
    -------
    Model
        A BayesNet, a FactorGraph, a DynamicNet or an InfluenceDiagram.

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
    model: Model = _module(format := format_of(path_text(path), format)).read(source := load(path))
    if not model.data.compact and model.data.recall is None and recall is None:
        return model
    from sepset.formats.diagrams import as_read

    return as_read(model, source.name, format, recall)


def write(model: Model, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Save a model to a file. If that fails, any old file is left as it was.

    Parameters
    ----------
    model : Model
        A BayesNet, a FactorGraph, a Chain, a DynamicNet or an InfluenceDiagram.
    path : str or path
        The file, which is gzipped if its name ends in ".gz".
    format : str, optional
        Such as "bif", "xdsl", "net", "xmlbif", "dne", "dsc", "uai", "fg" or "json". By default, the file's ending.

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
    write_text(name := path_text(path), text_of(model, format_of(name, format)))


def text_of(model: Model, format: str) -> Iterator[str]:
    """The pieces of a model's file."""
    if check_model(model, diagrams=True, dynamic=True).template and format not in ("json", "xdsl"):
        able = "json" if model.data.gaussians else "json and xdsl"
        raise InputError(f"{format} cannot hold a dynamic network; {able} can, or you can save it unrolled")
    if model.data.recall is not None:
        from sepset.formats.diagrams import for_format

        model = for_format(model, format)
    pieces: Iterator[str] = _module(format).write(model)
    return pieces


def read_evidence(path: str | os.PathLike[str]) -> dict[Any, Any]:
    """Read a UAI evidence file, in either layout; or the findings that a Netica network was saved with.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    dict
        From each observed variable's number to its state's; for Netica, from its name to its label or Likelihood.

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
    from sepset.formats import netica, uai

    is_netica = ENDINGS.get(_ending(path_text(path))) == "dne"
    return netica.read_findings(load(path)) if is_netica else uai.read_evidence(load(path))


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
    sheet: str | None = None,
    columns: Mapping[str, Label] | None = None,
    values: Mapping[Any, Label | Mapping[Any, Label]] | None = None,
    missing: Label | float | Iterable[Label | float] = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    r"""Read a table of cases from a CSV, TSV, Parquet, Excel or Netica file, as `sepset predict` does.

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
    sheet : str, optional
        The name of a workbook's sheet. By default it is the only one with cells, or the only one that names variables.
    columns : mapping, optional
        From a column's name in the file to its variable.
    values : mapping, optional
        From a cell's value to its label; or from a column to such a mapping, for that column alone.
    missing : list, optional
        Values that mark an empty cell. With a model, these and `values` apply to the columns of its variables.
    decimal : {".", ","}, optional
        The decimal mark, for a column of numbers such as "1,234" that does not show it. The frame keeps it in `attrs`.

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
    from sepset.formats.cases import CaseFile, CaseOptions

    options = CaseOptions(header, separator, multiline, sheet, columns, values, missing, decimal)
    return CaseFile(
        path_text(path), None if model is None else check_model(model, diagrams=True, dynamic=True), options
    ).to_pandas()


def _ending(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix.lstrip(".")


def format_of(path: str, format: str | None) -> str:
    ending = _ending(path) if format is None else str(format).lower().lstrip(".")
    if ending not in ENDINGS:
        from sepset.formats.foreign import refuse_ending

        refuse_ending(path, ending)
        problem = f"cannot tell the format of {path} from its ending" if format is None else f"no format {format!r}"
        raise InputError(f"{problem}; the formats are {', '.join(dict.fromkeys(ENDINGS.values()))}")
    return ENDINGS[ending]


def _module(format: str) -> ModuleType:
    return import_module(f"{__name__}.{'native' if format == 'json' else format}")
