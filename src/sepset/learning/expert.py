"""What a given network brings to a fit: numbers that are held, and the rows that it is worth."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from sepset.learning.rows import Parameters
from sepset.learning.skeleton import normalised
from sepset.methods.exact import Exact
from sepset.model.arrays import Flags, Floats
from sepset.model.bayesnet import BayesNet
from sepset.model.data import NetworkData
from sepset.model.evidence import NO_EVIDENCE


class Expert:
    """`net` has the skeleton's graph, and is where EM starts. With none, this changes nothing."""

    def __init__(self, skeleton: BayesNet, net: BayesNet | None, fixed: Collection[int] = ()) -> None:
        self.net, packed = net, skeleton.data.packed
        self.held: Flags = np.zeros(len(packed.values), np.bool_)
        self.regressions: Floats | None = None  # to keep where there are no statistics
        self._tables, self._counts, self._blocks = packed.values.copy(), np.zeros(len(packed.values)), np.empty(0)
        self._skeleton, self._fixed_gaussians = skeleton.data, [v for v in fixed if v in skeleton.data.gaussians]
        for v in (v for v in fixed if v not in skeleton.data.gaussians):
            self.hold(v)
        if self._fixed_gaussians:
            self._take_regressions(self._fixed_gaussians)

    def _entries(self, array: Any, v: int) -> Floats:
        return self._skeleton.packed._replace(values=array).table(v).reshape(-1, self._skeleton.cards[v])

    def hold(self, v: int, rows: Flags | slice = slice(None)) -> None:
        """Keeps these rows of a variable's table as they were given."""
        assert self.net is not None
        self._entries(self.held, v)[rows], self._entries(self._tables, v)[rows] = True, self.net.data.rows(v)[rows]

    def hold_ones(self, v: int) -> None:
        self._entries(self.held, v)[:], self._entries(self._tables, v)[:] = True, 1

    def _take_regressions(self, variables: Collection[int]) -> None:
        from sepset.methods.gaussian import gaussian_part

        assert self.net is not None
        part = gaussian_part(self._skeleton)
        self.regressions = np.zeros(len(part.nodes.values))
        for v, rows in part.rows_of(self.regressions):
            rows[:] = self.net.data.gaussians[v].rows if v in variables else 0

    def weigh(self, sample_size: float, source: NetworkData, place: Callable[[int], int | None], method: Exact) -> None:
        """Adds what that many rows drawn from `source` would be expected to hold.

        A node of the skeleton is like `place(node)` there: that is its own place if it is Gaussian. A discrete one has
        that variable's parents; or if the place is negative, the variable ~place as its only parent, or None for none.
        """
        assert self.net is not None
        given = self.net.data
        for v in (v for v in range(len(given.names)) if v not in given.gaussians):
            self._entries(self._tables, v)[:] = given.rows(v)
            if not self._entries(self.held, v).all():
                parents = [] if (own := place(v)) is None else source.parents(own) if own >= 0 else [~own]
                self._entries(self._counts, v)[:] = (
                    sample_size * _joint(source, parents, method)[:, None] * given.rows(v)
                )
        if given.gaussians:
            self._take_regressions(given.gaussians)
            self._blocks = _expected_blocks(self._skeleton, source, place, sample_size, method)

    def added_to(self, prior: Floats) -> Floats:
        """The counts that each round adds."""
        return np.where(self.held, 0.0, prior + self._counts)

    def tables_from(self, skeleton: BayesNet, counts: Floats) -> Floats:
        return np.where(self.held, self._tables, normalised(skeleton, counts, self._tables))

    def with_held(self, regressions: Floats) -> Floats:
        from sepset.methods.gaussian import gaussian_part

        for v, rows in gaussian_part(self._skeleton).rows_of(regressions) if self._fixed_gaussians else ():
            if v in self._fixed_gaussians and self.net:
                rows[:] = self.net.data.gaussians[v].rows
        return regressions

    def pooled(self, parts: Floats) -> Floats:
        """The parts' statistics with the prior's. A fixed node gets none, and so stays as it is."""
        from sepset.learning.mixed_rows import statistics_of

        parts = np.vstack((parts, self._blocks)) if len(self._blocks) else parts.copy()
        for v in self._fixed_gaussians:
            at = statistics_of(self._skeleton).at
            parts[:, at[v] : at[v + 1]] = 0
        return parts

    def log_density(self, skeleton: BayesNet, parameters: Parameters) -> float:
        """The prior's term for the Gaussian nodes."""
        if not len(self._blocks):
            return 0.0
        from sepset.learning.mixed_rows import statistics_of

        return statistics_of(skeleton.data).log_likelihood(self._blocks, parameters.regressions)


def _joint(net: NetworkData, variables: Sequence[int], method: Exact) -> Floats:
    if not variables:
        return np.ones(1)
    if net.gaussians:
        from sepset.methods.gaussian import discrete_part

        net = discrete_part(net)
    return method.joint(net, NO_EVIDENCE, list(variables)).marginals


def _expected_blocks(
    skeleton: NetworkData, source: NetworkData, place: Callable[[int], int | None], weight: float, method: Exact
) -> Floats:
    from sepset.learning.mixed_rows import statistics_of
    from sepset.methods.gaussian import GaussianExact, with_options_of

    ours, theirs = statistics_of(skeleton), statistics_of(source)
    blocks, found = ours.empty(), theirs.empty()
    with_options_of(method, GaussianExact).case(source, NO_EVIDENCE).expect(theirs, weight, found)
    for v in skeleton.gaussians:
        if (own := place(v)) is not None:
            blocks[ours.at[v] : ours.at[v + 1]] = found[theirs.at[own] : theirs.at[own + 1]]
    return blocks
