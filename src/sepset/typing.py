"""The types of what users pass, for the annotations of public functions. Importing it loads no library."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import dask.dataframe as dd
    import networkx as nx
    import numpy as np
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from numpy.typing import ArrayLike, NDArray

    from sepset.model.bayesnet import BayesNet
    from sepset.model.evidence import Likelihood

# The name of a variable, or the label of a state. A mapping's keys are typed Any, since type checkers take
# neither a dict[str, ...] nor a dict[int, ...] for a Mapping[Label, ...].
Label: TypeAlias = str | int | bool
Names: TypeAlias = Label | Iterable[Label]  # one variable, or several
Pairs: TypeAlias = Iterable[Iterable[Label]]
States: TypeAlias = Iterable[Label] | Mapping[Any, Iterable[Label]]  # for every variable, or for each
DeclaredStates: TypeAlias = Iterable[Label] | Mapping[Any, Iterable[Label] | int] | None
Sequences: TypeAlias = Iterable[Iterable[Any] | None]

Findings: TypeAlias = "Mapping[Any, Label | float | Set[Label] | Likelihood | None] | pd.Series"
Numbers: TypeAlias = "ArrayLike | Mapping[Any, Any] | pd.DataFrame | pd.Series"
Seed: TypeAlias = "int | np.random.Generator | None"
Structure: TypeAlias = "Pairs | nx.DiGraph | BayesNet"
TableLike: TypeAlias = "pd.DataFrame | pl.DataFrame | pa.Table | dd.DataFrame | NDArray[np.integer]"
Weights: TypeAlias = "ArrayLike | str | None"
