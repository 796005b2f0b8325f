"""How often each arc comes back when a table is drawn again (Friedman, Goldszmidt and Wyner, 1999)."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.errors import InputError
from sepset.learning.essential import equivalence_class
from sepset.learning.resampling import check_options, for_each, options_of
from sepset.learning.structure import Search
from sepset.options import check_count, generator
from sepset.typing import Seed, TableLike

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client


def arc_strength(
    frame: TableLike, resamples: int = 200, seed: Seed = 0, *, client: Client | None = None, **options: object
) -> pd.DataFrame:
    """Measure how well a table supports each arc, by learning a graph from each of many bootstrap samples.

    Parameters
    ----------
    frame : pandas, Polars or Arrow table
        A row for each case.
    resamples : int, default 200
        How many graphs to learn.
    seed : int or numpy.random.Generator, default 0
        The same seed gives the same result, whatever the threads or the cluster.
    client : dask.distributed.Client, optional
        Its workers share the searches. Without one, this machine's cores do.
    **options : dict
        Those of `learn_structure`.

    Returns
    -------
    pandas.DataFrame
        With the columns "from", "to", "strength" and "direction", strongest first, for `draw`. A pair that any graph
        links has a row each way. Its strength is the share of the graphs that link it, and its direction the share of
        those that point this way. A graph that could as well point either way counts half.

    Raises
    ------
    InputError
        As `learn_structure` would.

    Examples
    --------
    >>> import sepset
    >>> cases = sepset.infer(sepset.example("sprinkler")).sample(2000, seed=0)
    >>> sepset.arc_strength(cases, 20).head(4)
      from to  strength  direction
    0    R  W       1.0        1.0
    1    S  W       1.0        1.0
    2    C  R       1.0        0.5
    3    C  S       1.0        0.5
    """
    import pandas as pd

    check_options(options, options_of(Search.of), "arc_strength")
    given: dict[str, Any] = options
    count, search = check_count(resamples, "resamples"), Search.of(frame, **given)
    if round(search.data.weights.sum()) < 2:
        raise InputError("a bootstrap needs two rows or more; any weights must be the rows' counts")
    search = search if search.data.gaussians else search._replace(data=search.data.distinct())
    seeds = generator(seed).integers(2**62, size=count).tolist()
    votes = Counter[tuple[int, int]]()  # in halves
    for pairs in for_each("resampling", _essential_arcs, search, seeds, given.get("threads"), client):
        votes.update([*pairs, *((a, b) for a, b in pairs if (b, a) not in pairs)])
    pairs_both_ways = sorted({*votes, *((b, a) for a, b in votes)})
    ours, both = (np.array([votes[a, b] + i * votes[b, a] for a, b in pairs_both_ways], np.float64) for i in (0, 1))
    names = search.data.names.labels
    columns = {end: [names[pair[i]] for pair in pairs_both_ways] for i, end in enumerate(("from", "to"))}
    found = pd.DataFrame(columns | {"strength": both / (2 * count), "direction": ours / both})
    return found.sort_values(["strength", "direction"], ascending=False, kind="stable", ignore_index=True)


def _essential_arcs(search: Search, seed: int) -> set[tuple[int, int]]:
    """Of a graph from one resample. An edge that neither the data nor the rules direct is there both ways."""
    rng, weights = np.random.default_rng(seed), search.data.weights
    drawn = rng.multinomial(round(weights.sum()), weights / weights.sum())
    data = search.data._replace(weights=drawn.astype(np.float64)).taken(drawn > 0)
    arcs = [(a, b) for a, b in np.argwhere(search.arcs(data, rng, 1)).tolist()]
    known = [(a, b) for a, b in arcs if search.required[a, b] or not search.allowed[b, a]]
    return set(equivalence_class(len(data.names), arcs, known).pairs())
