"""A conditional random field as a PyTorch layer. It needs the `torch` extra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.engines.chains.chains import Chains
from sepset.errors import InputError, needs_library
from sepset.model.arrays import Floats, Ints, starts
from sepset.query.options import check_choice, check_count, thread_count
from sepset.sequences.field import constraints_on
from sepset.sequences.tagger import ImpossibleSequence, split

with needs_library("sepset.nn", "torch"):
    import torch
    from torch import Tensor


def _chains(offsets: Ints, *scores: Tensor) -> Chains:
    emissions, transitions, start, end = (each.detach().numpy() for each in scores)
    if not all(each.max(initial=0) < np.inf for each in (emissions, transitions, start, end)):
        raise InputError("a score is NaN or +inf")
    return Chains(emissions, transitions, offsets, start, end, threads=thread_count(torch.get_num_threads()))


class _LogZ(torch.autograd.Function):  # type: ignore[misc]
    """Of each sequence. Its gradients are the marginals."""

    @staticmethod
    def forward(context: Any, offsets: Ints, *scores: Tensor) -> Tensor:
        context.offsets, context.chains = offsets, _chains(offsets, *scores)
        return torch.from_numpy(context.chains.log_z())

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        offsets, shares = context.offsets, gradient.contiguous().numpy()
        log_z, marginals, pairs = context.chains.smooth(shares)
        lengths = np.diff(offsets)
        marginals[np.repeat(log_z == -np.inf, lengths)] = 0
        weighted = marginals[:, : len(pairs)] * np.repeat(shares, lengths)[:, None]
        ends = (weighted[at[lengths > 0]].sum(axis=0) for at in (offsets[:-1], offsets[1:] - 1))
        return None, *map(torch.from_numpy, (weighted, pairs, *ends))


class CRF(torch.nn.Module):  # type: ignore[misc]
    """A linear-chain CRF over emission scores, with the calls and the weights' names of pytorch-crf's.

    Emissions are (length, batch, tags), or with `batch_first` (batch, length, tags). Positions that a mask leaves
    out are skipped, wherever they are. The work is done on the CPU in float64, for tensors on any device.

    allowed_transitions, allowed_start, allowed_end: booleans, (tags, tags) and (tags,), that are False where forbidden.
    bio_labels: each tag's name, to let I-X follow only B-X or I-X.
    """

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        allowed_transitions: Any = None,
        allowed_start: Any = None,
        allowed_end: Any = None,
        bio_labels: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self.num_tags = check_count(num_tags, "the number of tags")
        self.batch_first = batch_first
        self.start_transitions = torch.nn.Parameter(torch.empty(num_tags))
        self.end_transitions = torch.nn.Parameter(torch.empty(num_tags))
        self.transitions = torch.nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()
        if bio_labels is not None and len(bio_labels) != num_tags:
            raise InputError(f"there are {num_tags} tags, and {len(bio_labels)} bio_labels")
        start, steps = constraints_on(range(num_tags) if bio_labels is None else bio_labels, bio_labels is not None)
        self._rules: list[Floats] = [steps, start, np.zeros(num_tags)]
        for rule, allowed in zip(self._rules, (allowed_transitions, allowed_start, allowed_end)):
            if allowed is not None:
                if (flags := torch.as_tensor(allowed).bool().cpu().numpy()).shape != rule.shape:
                    raise InputError(f"a table of what is allowed has shape {flags.shape}; it must be {rule.shape}")
                rule[~flags] = -np.inf

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -0.1, 0.1)

    def __repr__(self) -> str:
        return f"CRF(num_tags={self.num_tags})"

    def _by_sequence(self, tensor: Tensor) -> Tensor:
        return (tensor if self.batch_first else tensor.transpose(0, 1)).cpu()

    def _packed(
        self, emissions: Tensor, mask: Tensor | None, tags: Tensor | None = None
    ) -> tuple[Tensor, Ints, list[Tensor]]:
        """The mask by sequence; the sequences' offsets; and the four kinds of score."""
        if emissions.dim() != 3 or emissions.shape[2] != self.num_tags:
            raise InputError(
                f"emissions have shape {tuple(emissions.shape)}; they need three axes, the last of {self.num_tags}"
            )
        for name, given in (("mask", mask), ("tags", tags)):
            if given is not None and given.shape != emissions.shape[:2]:
                raise InputError(f"{name} must have shape {tuple(emissions.shape[:2])}, not {tuple(given.shape)}")
        kept = self._by_sequence(torch.ones(emissions.shape[:2], dtype=torch.bool) if mask is None else mask.bool())
        parameters = self.transitions, self.start_transitions, self.end_transitions
        scores = [each.cpu().double() + torch.from_numpy(rule) for each, rule in zip(parameters, self._rules)]
        rows = self._by_sequence(emissions).reshape(-1, self.num_tags)
        rows = rows if mask is None else rows.index_select(0, kept.reshape(-1).nonzero()[:, 0])
        return kept, starts(kept.sum(1).numpy()), [rows.double(), *scores]

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum") -> Tensor:
        """The log-likelihood of the tags. `reduction` is "none", "sum", "mean" or "token_mean"."""
        check_choice(reduction, "reduction", ("none", "sum", "mean", "token_mean"))
        kept, offsets, scores = self._packed(emissions, mask, tags)
        path = self._by_sequence(tags)[kept].long()
        rows, transitions, start, end = scores
        if len(path) and not 0 <= path.min() <= path.max() < self.num_tags:
            raise InputError(f"each tag that the mask keeps must be from 0 to {self.num_tags - 1}")
        lengths, k = np.diff(offsets), self.num_tags
        owners = torch.from_numpy(np.repeat(np.arange(len(lengths)), lengths))
        used = lengths > 0
        # The start is one more row of transitions, from a tag that stands before each sequence.
        before = path.roll(1).index_fill(0, torch.from_numpy(offsets[:-1][used]), k)
        lasts = torch.from_numpy(offsets[1:][used] - 1)
        terms = rows.gather(1, path[:, None])[:, 0] + torch.cat((transitions.reshape(-1), start)).index_select(
            0, before * k + path
        )
        totals = terms.new_zeros(len(lengths)).index_add(0, owners, terms.index_add(0, lasts, end[path[lasts]]))
        log_z = _LogZ.apply(offsets, *scores)
        each = torch.where(log_z > -np.inf, totals - log_z, -np.inf)
        result = (
            each
            if reduction == "none"
            else each.sum() / {"sum": 1, "mean": len(each), "token_mean": len(path)}[reduction]
        )
        return result.to(emissions.device, torch.promote_types(emissions.dtype, self.transitions.dtype))

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The best tags of each sequence, at the positions that the mask keeps."""
        _, offsets, scores = self._packed(emissions.detach(), mask)
        best, path = _chains(offsets, *scores).best()
        _check_possible(best)
        return split(path.tolist(), offsets)

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each tag's probability at each position, shaped as the emissions; zero where masked. It has no gradient."""
        kept, offsets, scores = self._packed(emissions.detach(), mask)
        log_z, marginals, _ = _chains(offsets, *scores).smooth()
        _check_possible(log_z)
        result = torch.zeros((*kept.shape, self.num_tags), dtype=emissions.dtype)
        result[kept] = torch.from_numpy(marginals[:, : self.num_tags]).to(emissions.dtype)
        return self._by_sequence(result).to(emissions.device)


def _check_possible(scores: Floats) -> None:
    if scores.min(initial=0) == -np.inf:
        raise ImpossibleSequence({}, int(scores.argmin()))
