"""A conditional random field as a PyTorch layer. It needs the `torch` extra."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset.engines.chains.chains import Chains
from sepset.errors import InputError, needs_library
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.labelled import is_labelled, read_by_state
from sepset.model.labels import Labels, as_labels, numbered
from sepset.options import check_choice, check_count, thread_count
from sepset.sequences.field import constraints_on
from sepset.sequences.tagger import ImpossibleSequence, split

with needs_library("sepset.nn", "torch"):
    import torch
    from torch import Tensor
    from torch.autograd.forward_ad import unpack_dual

_RULES = ("allowed_transitions", "allowed_start", "allowed_end")
_NEVER = -1e200  # In place of -inf, whose derivatives through a log-sum are NaN.


def _is_finite(*scores: Tensor) -> bool:
    return all(not each.numel() or bool(each.max() < np.inf) for each in scores)


def _chains(kept: Tensor, emissions: Tensor, *scores: Tensor) -> tuple[Chains, Ints]:
    """The chain engine over the positions that the mask keeps. The offsets say where each sequence begins."""
    offsets, (transitions, start, end) = starts(kept.numpy().sum(1)), (each.detach().numpy() for each in scores)
    rows = emissions.detach().numpy().reshape(-1, len(start))
    rows = rows if offsets[-1] == len(rows) else rows[kept.numpy().ravel()]
    return Chains(rows, transitions, offsets, start, end, threads=thread_count(torch.get_num_threads())), offsets


def _log_z_in_torch(kept: Tensor, *scores: Tensor) -> Tensor:
    """The forward recurrence in PyTorch's operations: slower than the kernels, but with derivatives of any order."""
    emissions, transitions, start, end = (each.clamp(min=_NEVER) for each in scores)
    alpha, begun = start.expand(len(kept), -1), torch.zeros_like(kept.sum(1, keepdim=True), dtype=torch.bool)
    for here, row in zip(kept.unbind(1), emissions.unbind(1)):
        arriving = torch.where(begun, torch.logsumexp(alpha[:, :, None] + transitions, 1), alpha)
        alpha, begun = torch.where(here[:, None], arriving + row, alpha), begun | here[:, None]
    log_z = torch.where(begun[:, 0], torch.logsumexp(alpha + end, 1), 0)
    return torch.where(log_z < _NEVER / 2, -np.inf, log_z)


class _LogZ(torch.autograd.Function):  # type: ignore[misc]
    """Of each sequence, on the chain kernels. Its gradients are the marginals.

    The kernels give only first derivatives of finite scores. Anything else falls to `_log_z_in_torch`.
    """

    @staticmethod
    def forward(kept: Tensor, *scores: Tensor) -> Tensor:
        return (
            torch.from_numpy(_chains(kept, *scores)[0].log_z())
            if _is_finite(*scores)
            else _log_z_in_torch(kept, *scores)
        )

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        context.save_for_backward(*inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        kept, *scores = context.saved_tensors
        if torch.is_grad_enabled() or not _is_plain(gradient) or not _is_finite(gradient.abs(), *scores):
            return None, *torch.func.vjp(partial(_log_z_in_torch, kept), *scores)[1](gradient)
        (chains, offsets), shares = _chains(kept, *scores), gradient.contiguous().numpy()
        log_z, marginals, pairs = chains.smooth(shares)
        lengths = np.diff(offsets)
        marginals[np.repeat(log_z == -np.inf, lengths)] = 0
        weighted = marginals[:, : len(pairs)] * np.repeat(shares, lengths)[:, None]
        ends = (weighted[at[lengths > 0]].sum(axis=0) for at in (offsets[:-1], offsets[1:] - 1))
        return None, _spread(weighted, kept), *map(torch.from_numpy, (pairs, *ends))

    @staticmethod
    def vmap(_: Any, axes: tuple[int | None, ...], *inputs: Tensor) -> tuple[Tensor, int]:
        return torch.vmap(_log_z_in_torch, axes)(*inputs), 0


def _is_plain(*tensors: Tensor) -> bool:
    """Whether none is inside one of `torch.func`'s transforms, where it has no storage, or carries a tangent."""
    try:
        return all(tensor.data_ptr() >= 0 and unpack_dual(tensor).tangent is None for tensor in tensors)
    except RuntimeError:
        return False


def _spread(rows: Floats, kept: Tensor) -> Tensor:
    """(sequences, positions, tags), with these rows at the positions that are kept, and zeros elsewhere."""
    if len(rows) == kept.numel():
        return torch.from_numpy(rows).reshape(*kept.shape, rows.shape[1])
    table = np.zeros((*kept.shape, rows.shape[1]))
    table[kept.numpy()] = rows
    return torch.from_numpy(table)


class CRF(torch.nn.Module):  # type: ignore[misc]
    """A linear-chain CRF layer over emission scores, with the calls and the weights' names of pytorch-crf's.

    The work is done on the CPU in float64, for tensors on any device.

    Parameters
    ----------
    num_tags : int
        The number of tags.
    batch_first : bool, default False
        Whether emissions are (batch, length, tags). Otherwise they are (length, batch, tags).
    allowed_transitions : array of bool of shape (tags, tags), optional
        False where a tag may not follow another. Rows are the earlier tag.
    allowed_start, allowed_end : array of bool of shape (tags,), optional
        False where a sequence may not start, or end, with a tag.
    bio_labels : list of str, optional
        Each tag's name, to let I-X follow only B-X or I-X.

    Raises
    ------
    InputError
        If a shape does not suit the number of tags.

    Examples
    --------
    >>> import torch
    >>> import sepset
    >>> layer = sepset.nn.CRF(3, batch_first=True)
    >>> loss = -layer(torch.zeros(1, 2, 3), torch.tensor([[0, 2]]))
    >>> loss.backward()
    >>> layer.transitions.grad.shape
    torch.Size([3, 3])
    """

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        allowed_transitions: Tensor | ArrayLike | None = None,
        allowed_start: Tensor | ArrayLike | None = None,
        allowed_end: Tensor | ArrayLike | None = None,
        bio_labels: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self.num_tags = check_count(num_tags, "the number of tags")
        self.batch_first = batch_first
        self.start_transitions = torch.nn.Parameter(torch.empty(num_tags))
        self.end_transitions = torch.nn.Parameter(torch.empty(num_tags))
        self.transitions = torch.nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()
        bio_labels = None if bio_labels is None else _by_number(bio_labels)
        if bio_labels is not None and len(bio_labels) != num_tags:
            raise InputError(f"there are {num_tags} tags, and {len(bio_labels)} bio_labels")
        start, steps = constraints_on(range(num_tags) if bio_labels is None else bio_labels, bio_labels is not None)
        for name, logs, allowed in zip(
            _RULES, (steps, start, np.zeros(num_tags)), (allowed_transitions, allowed_start, allowed_end)
        ):
            flags = torch.from_numpy(logs == 0)
            if allowed is not None:
                if is_labelled(allowed):
                    labels = numbered(num_tags) if bio_labels is None else Labels(tuple(bio_labels))
                    allowed = read_by_state(allowed, name, labels, flags.dim())[0]
                if (given := torch.as_tensor(allowed).cpu()).shape != flags.shape:
                    raise InputError(f"{name} has shape {tuple(given.shape)}; it must be {tuple(flags.shape)}")
                if not ((given == 0) | (given == 1)).all():
                    raise InputError(f"{name} must hold booleans, which are False where it forbids")
                flags &= given.bool()
            # With nothing forbidden there is no buffer, so that pytorch-crf can load the weights.
            self.register_buffer(name, None if flags.all() else flags)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """Saved constraints come into force. Weights that were saved with none leave the layer's own in place."""
        for name in _RULES:
            own, saved = getattr(self, name), state.get(prefix + name)
            if saved is None and own is not None:
                state[prefix + name] = own
            elif saved is not None and own is None:
                setattr(
                    self, name, torch.ones_like(self.transitions if name == _RULES[0] else self.end_transitions).bool()
                )
            elif saved is not None and not torch.equal(saved.cpu().bool(), own.cpu()):
                raise InputError(
                    f"the saved {name} differ from this layer's; build it with the same constraints, or none"
                )
        super()._load_from_state_dict(state, prefix, *arguments)

    def reset_parameters(self) -> None:
        """Draw the start, end and transition scores anew, uniformly from -0.1 to 0.1.

        Examples
        --------
        >>> import sepset
        >>> layer = sepset.nn.CRF(3)
        >>> layer.reset_parameters()
        >>> bool(layer.transitions.abs().max() <= 0.1)
        True
        """
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -0.1, 0.1)

    def __repr__(self) -> str:
        return f"CRF(num_tags={self.num_tags})"

    def _by_sequence(self, tensor: Tensor) -> Tensor:
        return (tensor if self.batch_first else tensor.transpose(0, 1)).cpu()

    def _scores(self, emissions: Tensor, mask: Tensor | None, tags: Tensor | None = None) -> list[Tensor]:
        """The mask and the emissions by sequence; and the transitions, start and end, with their constraints."""
        if not all(isinstance(each, Tensor | None) for each in (emissions, mask, tags)):
            raise InputError("the emissions, the tags and the mask must be tensors")
        if emissions.dim() != 3 or emissions.shape[2] != self.num_tags:
            raise InputError(
                f"emissions have shape {tuple(emissions.shape)}; they need three axes, the last of {self.num_tags}"
            )
        for name, given in (("mask", mask), ("tags", tags)):
            if given is not None and given.shape != emissions.shape[:2]:
                raise InputError(f"{name} must have shape {tuple(emissions.shape[:2])}, not {tuple(given.shape)}")
        kept = self._by_sequence(torch.ones(emissions.shape[:2], dtype=torch.bool) if mask is None else mask.bool())
        rows = self._by_sequence(emissions).double()
        scores = [kept, rows if mask is None else torch.where(kept[:, :, None], rows, 0)]
        for name, parameter in zip(_RULES, (self.transitions, self.start_transitions, self.end_transitions)):
            allowed, logs = getattr(self, name), parameter.cpu().double()
            scores.append(logs if allowed is None else torch.where(allowed.cpu(), logs, -np.inf))
        return scores

    def _path_scores(self, path: Tensor, kept: Tensor, *scores: Tensor) -> Tensor:
        emissions, transitions, start, end = scores
        path, k = torch.where(kept, path.long(), 0), self.num_tags
        try:
            emitted = emissions.gather(2, path[:, :, None])[:, :, 0]
        except RuntimeError:
            raise InputError(f"each tag that the mask keeps must be from 0 to {k - 1}") from None
        # The start is one more row of transitions, from a tag that stands before each sequence.
        padded = torch.nn.functional.pad(path, (1, 0), value=k)
        latest = torch.nn.functional.pad(kept * torch.arange(1, path.shape[1] + 1), (1, 0)).cummax(1).values
        so_far = padded.gather(1, latest)
        steps = torch.cat((transitions.reshape(-1), start))[so_far[:, :-1] * k + path]
        return torch.where(kept, emitted + steps, 0).sum(1) + torch.nn.functional.pad(end, (0, 1))[so_far[:, -1]]

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum") -> Tensor:
        """Compute the log-likelihood of some tags. Calling the layer does the same.

        Parameters
        ----------
        emissions : Tensor
            Each position's score for each tag.
        tags : Tensor of int
            Shaped as the emissions, without their last axis.
        mask : Tensor of bool, optional
            False at the positions to skip, wherever they are.
        reduction : {"sum", "none", "mean", "token_mean"}, default "sum"
            How to combine the sequences.

        Returns
        -------
        Tensor
            A number, or with "none" one for each sequence. Tags that break a constraint give -inf.

        Raises
        ------
        InputError
            If the shapes disagree.

        Examples
        --------
        >>> import torch
        >>> import sepset
        >>> layer = sepset.nn.CRF(3, batch_first=True)
        >>> layer(torch.zeros(4, 2, 3), torch.zeros(4, 2, dtype=torch.long), reduction="none").shape
        torch.Size([4])
        """
        check_choice(reduction, "reduction", ("none", "sum", "mean", "token_mean"))
        scores = self._scores(emissions, mask, tags)
        totals = self._path_scores(self._by_sequence(tags), *scores)
        log_z = _LogZ.apply(*scores) if _is_plain(*scores) else _log_z_in_torch(*scores)
        each = torch.where(log_z == -np.inf, -np.inf, totals - log_z)
        count = {"mean": len(each), "token_mean": scores[0].sum()}.get(reduction, 1)
        result = each if reduction == "none" else each.sum() / count
        return result.to(emissions.device, torch.promote_types(emissions.dtype, self.transitions.dtype))

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Find the best tags of each sequence.

        Parameters
        ----------
        emissions : Tensor
            Each position's score for each tag.
        mask : Tensor of bool, optional
            False at the positions to skip, wherever they are.

        Returns
        -------
        list of list of int
            The tags at the positions that the mask keeps.

        Raises
        ------
        InputError
            If the shapes disagree.

        Examples
        --------
        >>> import torch
        >>> import sepset
        >>> sepset.nn.CRF(2, batch_first=True).decode(torch.tensor([[[5.0, 0.0], [0.0, 5.0]]]))
        [[0, 1]]
        """
        chains, offsets = _chains(*self._finite_scores(emissions, mask))
        best, path = chains.best()
        _check_possible(best)
        return split(path.tolist(), offsets)

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Compute each tag's probability at each position. The result has no gradient.

        Parameters
        ----------
        emissions : Tensor
            Each position's score for each tag.
        mask : Tensor of bool, optional
            False at the positions to skip, wherever they are.

        Returns
        -------
        Tensor
            Shaped as the emissions, and zero where masked.

        Raises
        ------
        InputError
            If the shapes disagree.

        Examples
        --------
        >>> import torch
        >>> import sepset
        >>> sepset.nn.CRF(2, batch_first=True).marginals(torch.zeros(1, 3, 2)).shape
        torch.Size([1, 3, 2])
        """
        scores = self._finite_scores(emissions, mask)
        log_z, marginals, _ = _chains(*scores)[0].smooth()
        _check_possible(log_z)
        return self._by_sequence(_spread(marginals[:, : self.num_tags], scores[0])).to(
            emissions.device, emissions.dtype
        )

    def _finite_scores(self, emissions: Tensor, mask: Tensor | None) -> list[Tensor]:
        scores = self._scores(emissions.detach(), mask)
        if not _is_finite(*scores[1:]):
            raise InputError("a score is NaN or +inf")
        return scores


def _by_number(labels: Any) -> list[Any]:
    """The tags' names in order: from a list, or from a mapping either way between names and numbers."""
    if not hasattr(labels, "items"):
        return list(as_labels(labels, "bio_labels"))
    names = dict((value, key) if isinstance(key, str) else (key, value) for key, value in labels.items())
    if set(names) != set(range(len(labels))):
        raise InputError("bio_labels must have a name for each number from 0")
    return [names[number] for number in range(len(names))]


def _check_possible(scores: Floats) -> None:
    if scores.min(initial=0) == -np.inf:
        raise ImpossibleSequence({}, int(scores.argmin()))
