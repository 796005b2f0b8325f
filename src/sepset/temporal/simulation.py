"""Sequences drawn from a dynamic network."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.engines.temporal.ancestral import draw_sequences
from sepset.errors import InputError
from sepset.methods.tracking import tracker_of
from sepset.model.dynamic import DynamicNet, check_dynamic, template_of
from sepset.options import check_count, generator
from sepset.tables.frames import categorical
from sepset.temporal.answers import check_size
from sepset.typing import Seed

if TYPE_CHECKING:
    import pandas as pd


def simulate(model: DynamicNet, steps: int, sequences: int | None = None, seed: Seed = None) -> pd.DataFrame:
    """Draw sequences from a dynamic network, however wide it is.

    Parameters
    ----------
    model : DynamicNet
        The network.
    steps : int
        The length of each sequence.
    sequences : int, optional
        How many to draw. The frame then begins with a column, "sequence", that numbers them.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same sequences.

    Returns
    -------
    pandas.DataFrame
        A row for each step, and a column for each variable.

    Examples
    --------
    >>> import sepset
    >>> days = sepset.simulate(sepset.example("umbrella"), 30, sequences=10, seed=0)
    >>> days.shape, list(days)
    ((300, 3), ['sequence', 'rain', 'umbrella'])
    """
    import pandas as pd

    data, length = check_dynamic(model), check_count(steps, "steps")
    count = 1 if sequences is None else check_count(sequences, "sequences")
    check_size("the sequences", count * length * len(data.names))
    if sequences is not None and "sequence" in data.variables:
        raise InputError("the sequences' numbers need the column 'sequence'; rename that variable")
    series = draw_sequences(tracker_of(template_of(data)), np.tile(np.arange(length), count), generator(seed))
    columns: dict[Any, Any] = {} if sequences is None else {"sequence": np.arange(count).repeat(length)}
    for v, (name, states) in enumerate(zip(data.variables, data.states)):
        columns[name] = categorical(series.codes[v], states.labels) if states.labels else series.numbers[v]
    return pd.DataFrame(columns, copy=False)
