"""A conditional random field as a PyTorch layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sepset.errors import InputError
from sepset.model.labelled import is_labelled, read_by_state
from sepset.model.labels import Labels, as_labels, numbered
from sepset.nn import chains
from sepset.nn.autograd import can_read
from sepset.nn.chains import Scores
from sepset.options import check_choice, check_count
from sepset.sequences.allowed import SCHEMES, Allowed, by_scheme

_RULES = ("allowed_transitions", "allowed_start", "allowed_end")


class CRF(torch.nn.Module):  # type: ignore[misc]
    """A linear-chain CRF layer over emission scores, with the calls and the weights' names of pytorch-crf's.

    The work is done on the emissions' own device, in float64 where that has it.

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
    scheme : {"bio", "bioes", "bilou", "bmes"}, default "bio"
        The scheme whose rules hold for `bio_labels`.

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
        scheme: str = "bio",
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
        check_choice(scheme, "scheme", SCHEMES)
        if bio_labels is None and scheme != "bio":
            raise InputError(f"scheme={scheme!r} needs the tags' names, as bio_labels")
        start, steps, end = Allowed.everything(num_tags) if bio_labels is None else by_scheme(bio_labels, scheme)
        for name, rule, allowed in zip(_RULES, (steps, start, end), (allowed_transitions, allowed_start, allowed_end)):
            flags = torch.from_numpy(rule)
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
        return tensor if self.batch_first else tensor.transpose(0, 1)

    def _scores(self, emissions: Tensor, mask: Tensor | None, tags: Tensor | None = None) -> Scores:
        if not all(isinstance(each, Tensor | None) for each in (emissions, mask, tags)):
            raise InputError("the emissions, the tags and the mask must be tensors")
        if emissions.dim() != 3 or emissions.shape[2] != self.num_tags:
            raise InputError(
                f"emissions have shape {tuple(emissions.shape)}; they need three axes, the last of {self.num_tags}"
            )
        for name, given in (("mask", mask), ("tags", tags)):
            if given is not None and given.shape != emissions.shape[:2]:
                raise InputError(f"{name} must have shape {tuple(emissions.shape[:2])}, not {tuple(given.shape)}")
        device, dtype = emissions.device, torch.float32 if emissions.is_mps else torch.float64
        rows = self._by_sequence(emissions).to(dtype)
        if mask is None:
            kept = torch.ones(rows.shape[:2], dtype=torch.bool, device=device)
        else:
            kept = self._by_sequence(mask).to(device, torch.bool)
            rows = torch.where(kept[:, :, None], rows, 0)
        tables = []
        for name, parameter in zip(_RULES, (self.transitions, self.start_transitions, self.end_transitions)):
            allowed, logs = getattr(self, name), parameter.to(device, dtype)
            tables.append(logs if allowed is None else torch.where(allowed.to(device), logs, -np.inf))
        transitions, start, end = tables
        return Scores(rows, transitions, start, end, kept)

    def _path_scores(self, tags: Tensor, scores: Scores) -> Tensor:
        emissions, transitions, start, end, kept = scores
        path, k = torch.where(kept, self._by_sequence(tags).to(kept.device, torch.long), 0), self.num_tags
        # On a GPU an index out of range would leave the whole process unable to use it.
        if can_read(path) and ((path < 0) | (path >= k)).any():
            raise InputError(f"each tag that the mask keeps must be from 0 to {k - 1}")
        emitted, counts = (
            emissions.gather(2, path[:, :, None])[:, :, 0],
            torch.arange(1, path.shape[1] + 1, device=kept.device),
        )
        # The start is one more row of transitions, from a tag that stands before each sequence.
        padded = torch.nn.functional.pad(path, (1, 0), value=k)
        latest = torch.nn.functional.pad(kept * counts, (1, 0)).cummax(1).values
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
        totals, log_z = self._path_scores(tags, scores), chains.log_z(scores)
        each = torch.where(log_z == -np.inf, -np.inf, totals - log_z)
        count = {"mean": len(each), "token_mean": scores.kept.sum()}.get(reduction, 1)
        result = each if reduction == "none" else each.sum() / count
        return result.to(torch.promote_types(emissions.dtype, self.transitions.dtype))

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
        return chains.best_paths(self._scores(emissions, mask))

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Compute each tag's probability at each position. The result has derivatives, of any order.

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
        return self._by_sequence(chains.marginals(self._scores(emissions, mask))).to(emissions.dtype)


def _by_number(labels: Any) -> list[Any]:
    """The tags' names in order: from a list, or from a mapping either way between names and numbers."""
    if not hasattr(labels, "items"):
        return list(as_labels(labels, "bio_labels"))
    names = dict((value, key) if isinstance(key, str) else (key, value) for key, value in labels.items())
    if set(names) != set(range(len(labels))):
        raise InputError("bio_labels must have a name for each number from 0")
    return [names[number] for number in range(len(names))]
