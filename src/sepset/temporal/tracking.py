"""`track`, and its answers about a table of steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sepset.engines.temporal.series import Series
from sepset.engines.temporal.tracker import Answer
from sepset.errors import InputError, counted, warn
from sepset.methods.base import Method, no_log_z
from sepset.methods.exact import EXACT
from sepset.methods.tracking import tracking_for
from sepset.model.arrays import Floats
from sepset.model.dynamic import DynamicNet, check_dynamic, template_of
from sepset.options import check_count, generator
from sepset.query.results import marked
from sepset.query.scored import Troubles, probability_columns
from sepset.tables.clock import check_clocks
from sepset.tables.sequences import SequenceTable, naming_hidden
from sepset.temporal.answers import check_size, chosen, impossible_step, state_columns
from sepset.typing import Label, Names, Seed, TableLike


def track(
    model: DynamicNet,
    frame: TableLike,
    sequences: Label | None = None,
    method: Method = EXACT,
    *,
    errors: str = "raise",
    ignore: Names = (),
) -> Track:
    """Follow a dynamic network through a table of observations. Nothing is computed until it is asked for.

    Parameters
    ----------
    model : DynamicNet
        The network.
    frame : pandas, Polars or Arrow table
        A row for each step, in order. Columns are matched to variables by name, and empty cells are unobserved.
        Timestamps that go back, repeat or skip a step bring a warning, unless their column is in `ignore`.
    sequences : str or int, optional
        A column of ids. The rows of each id are a sequence of their own, whether or not they lie together.
    method : Method, default Exact()
        For an interface too wide for that, LoopyBP() gives approximate answers.
    errors : {"raise", "missing"}, default "raise"
        What to do with a cell that is no state of its variable. "missing" takes it for an empty one, and warns.
    ignore : str or list, optional
        Columns to pass over, even if they are variables or look like misspellings of one.

    Returns
    -------
    Track
        To ask for filtered and smoothed probabilities, forecasts and paths.

    Raises
    ------
    InputError
        If a cell is no state of its variable, a column looks like a misspelt variable, or a row has no id.
    ImpossibleEvidence
        If a static variable changes within a sequence.

    Examples
    --------
    >>> import pandas as pd
    >>> import sepset
    >>> run = sepset.track(sepset.example("umbrella"), pd.DataFrame({"umbrella": ["yes", None, "no"]}))
    >>> run.filtered("rain").round(3)
       rain=yes  rain=no
    0     0.818    0.182
    1     0.627    0.373
    2     0.133    0.867
    """
    table = SequenceTable(check_dynamic(model), frame, sequences, ignore, errors)
    for remark in Troubles(0, "", table.bad_rows, table.fault).described(table.frame.n_rows):
        warn(remark)
    check_clocks(table, ignore)
    return Track(table, method)


class Track:
    """A dynamic network with its observations, which `track` returns.

    Its tables are of the kind that was given, with the same rows unless a method says otherwise. A question about an
    impossible sequence raises ImpossibleEvidence, which names the step.

    Examples
    --------
    >>> import pandas as pd
    >>> import sepset
    >>> run = sepset.track(sepset.example("umbrella"), pd.DataFrame({"umbrella": ["yes", "yes"]}))
    >>> run, round(run.log_likelihood, 3)
    (<Track of 2 steps>, -1.046)
    """

    def __init__(self, table: SequenceTable, method: Method) -> None:
        self._table, self._model, self._series = table, table.model, table.held()
        self._tracking = tracking_for(table.model, method)

    def __repr__(self) -> str:
        among = f" in {counted(len(self._table.ids), 'sequence')}" * (self._table.id_column is not None)
        return f"<Track of {counted(self._series.n_rows, 'step')}{among}{'' if self.exact else ', approximate'}>"

    @property
    def exact(self) -> bool:
        """Whether its answers are exact. A pandas result that is not also says so in its `attrs`."""
        return self._tracking.method.always_exact

    @cached_property
    def log_likelihood(self) -> float:
        """The log probability of all the observations, or with Gaussians their log density; -inf if impossible."""
        if not self._series.n_rows:
            return 0.0
        with naming_hidden(self._table.named):
            total = self._tracking.filter(self._series, (), None, False).log_likelihood
        if math.isnan(total):
            raise no_log_z(self._tracking.method)
        return total

    def _ask(self, question: Callable[[Series], Answer], width: int) -> Answer:
        series, named = self._series, self._table.named
        if not series.n_rows:
            return Answer(np.empty((width, 0)), 0.0, np.empty(0))
        with naming_hidden(named):
            if (found := question(series)).log_likelihood == -math.inf:
                raise impossible_step(self._model, self._tracking, series, None, named)
        return found

    def _marginals(self, question: Callable[[Series, list[int]], Answer], targets: Names | None) -> Any:
        asked, table = chosen(self._model, targets), self._table
        found = self._ask(lambda series: question(series, asked), self._model.first_state.item(-1))
        return self._marked(
            table.frame.build(probability_columns(self._model, asked, table.in_table_order(found.values)))
        )

    def _marked(self, result: Any) -> Any:
        if hasattr(result, "attrs"):
            names = [name if isinstance(name, str | int) else str(name) for name in self._table.frame.names]
            result.attrs["used"] = [name for column, name in enumerate(names) if column in self._table.columns]
            result.attrs["passed_over"] = [name for name in names if name not in result.attrs["used"]]
        return marked(result, self.exact)

    def filtered(self, targets: Names | None = None) -> TableLike:
        """Compute the targets' probabilities at each step, given the observations up to it.

        Parameters
        ----------
        targets : str, int or list, optional
            By default, every variable. Where one is observed, it is certain.

        Returns
        -------
        table
            With columns such as "rain=yes", or for a Gaussian "x.mean" and "x.sd".

        Raises
        ------
        TooExpensive
            If the interface between steps is too wide.
        InputError
            If a hidden Gaussian is linked to a hidden discrete variable.

        Examples
        --------
        >>> import pandas as pd
        >>> import sepset
        >>> run = sepset.track(sepset.example("umbrella"), pd.DataFrame({"umbrella": ["yes", "yes"]}))
        >>> run.filtered("rain")["rain=yes"].round(3).tolist()
        [0.818, 0.883]
        """
        return self._marginals(self._tracking.filter, targets)

    def smoothed(self, targets: Names | None = None) -> TableLike:
        """Compute the targets' probabilities at each step, given the whole of its sequence.

        Parameters
        ----------
        targets : str, int or list, optional
            By default, every variable.

        Returns
        -------
        table
            With the columns that `filtered` gives.

        Examples
        --------
        >>> import pandas as pd
        >>> import sepset
        >>> run = sepset.track(sepset.example("umbrella"), pd.DataFrame({"umbrella": ["yes", "yes"]}))
        >>> run.smoothed("rain")["rain=yes"].round(3).tolist()
        [0.883, 0.883]
        """
        return self._marginals(self._tracking.smooth, targets)

    def forecast(self, steps: int, targets: Names | None = None) -> TableLike:
        """Compute the targets' probabilities at the steps after the end of each sequence.

        To forecast with some future findings, such as planned inputs, add rows for them and use `smoothed`.

        Parameters
        ----------
        steps : int
            How many.
        targets : str, int or list, optional
            By default, every variable.

        Returns
        -------
        table
            That many rows for each sequence, with the columns that `filtered` gives after any ids. The index of a
            pandas frame is each row's step, counted from the start of its sequence.

        Examples
        --------
        >>> import pandas as pd
        >>> import sepset
        >>> run = sepset.track(sepset.example("umbrella"), pd.DataFrame({"umbrella": ["yes", "yes"]}))
        >>> run.forecast(2, "umbrella").round(3)
              umbrella=yes  umbrella=no
        step
        2            0.657        0.343
        3            0.593        0.407
        """
        asked, table, count = chosen(self._model, targets), self._table, check_count(steps, "steps")
        check_size("the forecast", count * max(1, len(table.ids)) * self._model.first_state.item(-1))
        longer = self._series.extended(count)
        longer.hold(template_of(self._model).static)
        ahead = longer.ahead
        assert ahead is not None

        def named(row: int) -> tuple[Any, str]:
            return (None, f"at step {longer.steps[row]}") if ahead[row] else table.named(row - int(ahead[:row].sum()))

        with naming_hidden(named):
            found = self._tracking.filter(longer, asked)
        if found.log_likelihood == -math.inf:
            raise impossible_step(self._model, self._tracking, self._series, None, table.named)
        rows = np.flatnonzero(ahead)[: None if table.id_column is None else count * len(table.ids)]
        result = table.built(probability_columns(self._model, asked, found.values[:, rows]), longer.steps[rows])
        if hasattr(result, "attrs"):
            result.index.name = "step"
        heads = self._series.offsets[:-1] if table.order is None else table.order[self._series.offsets[:-1]]
        return self._marked(table.with_ids(result, heads.repeat(count)))

    def most_probable(self) -> TableLike:
        """Find the most probable path of all the variables through each sequence.

        Returns
        -------
        table
            A column for each variable, with its label at each step. A Gaussian has its mean, given the labels.

        Examples
        --------
        >>> import pandas as pd
        >>> import sepset
        >>> run = sepset.track(sepset.example("umbrella"), pd.DataFrame({"umbrella": ["yes", None, "yes", "no"]}))
        >>> run.most_probable()["rain"].tolist()
        ['yes', 'yes', 'yes', 'no']
        """
        found = self._ask(self._tracking.most_probable, len(self._model.names))
        return self._marked(
            self._table.frame.build(state_columns(self._model, self._table.in_table_order(found.values)))
        )

    def sample(self, n: int = 1, seed: Seed = None) -> TableLike:
        """Draw whole paths, given the observations. It unrolls the network, and plans for that.

        Parameters
        ----------
        n : int, default 1
            How many to draw through each sequence.
        seed : int or numpy.random.Generator, optional
            The same seed gives the same paths.

        Returns
        -------
        table
            All the rows for one sample after another. The columns are any ids, "sample", and the variables.

        Examples
        --------
        >>> import pandas as pd
        >>> import sepset
        >>> run = sepset.track(sepset.example("umbrella"), pd.DataFrame({"umbrella": ["yes", None, "no"]}))
        >>> run.sample(100, seed=0).shape
        (300, 3)
        """
        count, rng, table, model = check_count(n, "n"), generator(seed), self._table, self._model
        check_size("the samples", count * self._series.n_rows * len(model.names))
        if "sample" in model.variables:
            raise InputError("the samples' numbers need the column 'sample'; rename that variable")
        found = self._ask(lambda series: self._tracking.sample(series, count, rng), len(model.names))
        rows = np.tile(np.arange(self._series.n_rows), count)
        columns = state_columns(model, table.in_table_order(found.values).reshape(len(model.names), len(rows)))
        numbers: Any = np.arange(count).repeat(self._series.n_rows)
        index = table.frame.table.index[rows] if hasattr(table.frame.table, "iloc") else None
        return self._marked(table.with_ids(table.built({"sample": numbers} | columns, index), rows))

    def log_likelihoods(self) -> Floats:
        """Compute the log probability of each row's observations, given the rows before it in its sequence.

        Returns
        -------
        numpy.ndarray
            They add up to `log_likelihood`. A low one marks a surprise.

        Examples
        --------
        >>> import pandas as pd
        >>> import sepset
        >>> run = sepset.track(sepset.example("umbrella"), pd.DataFrame({"umbrella": ["yes", "yes", "no"]}))
        >>> run.log_likelihoods().round(2)
        array([-0.6 , -0.45, -1.07])
        """
        logs = self._ask(lambda series: self._tracking.filter(series, ()), 0).logs
        assert logs is not None
        if np.isnan(logs).any():
            raise no_log_z(self._tracking.method)
        return self._table.in_table_order(logs)
