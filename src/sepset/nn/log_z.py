"""The log partition function of any factor graph, as a PyTorch layer."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sepset.engines.exact.device.forward import ForwardPass
from sepset.engines.exact.device.logs import with_gradient
from sepset.engines.exact.device.replay import Replayed
from sepset.engines.exact.device.stages import lower
from sepset.engines.exact.tasks.any_tables import AnyTables
from sepset.errors import InputError, counted
from sepset.methods.exact import EXACT, Exact, engine_options, require_exact
from sepset.model.base import Model, check_model
from sepset.model.mistakes import CUT_GAUSSIANS
from sepset.nn.autograd import can_read, gradient_of, with_derivatives
from sepset.options import thread_count
from sepset.runtime.recent import Recent

_LARGE = 20_000  # entries of a tensor, past which a second copy costs more than an operation of its own


class LogZ(torch.nn.Module):  # type: ignore[misc]
    """The log of a factor graph's total weight, as a function of its log tables.

    It is planned once, from the graph's shape: the model's own numbers play no part. The gradient by a table is that
    factor's marginal, and there are derivatives of every order. An entry of -inf forbids its states, and has a gradient
    of 0. The work is done on the tables' own device.

    Parameters
    ----------
    factor_graph : Model
        A FactorGraph or a Chain; or a BayesNet, with a factor for each variable's family.
    method : Exact, default Exact()
        Its `order`, `effort` and limits shape the plan.

    Raises
    ------
    InputError
        If the model has a Gaussian node.
    TooExpensive
        If it is too wide for exact inference.

    Examples
    --------
    >>> import numpy as np
    >>> import torch
    >>> import sepset
    >>> layer = sepset.nn.LogZ(sepset.FactorGraph.pairwise(np.zeros((3, 2)), [(0, 1), (1, 2), (2, 0)], np.eye(2)))
    >>> unary, shared = torch.zeros(5, 3, 2), torch.zeros(2, 2, requires_grad=True)
    >>> log_z = layer([*unary.unbind(1), shared, shared, shared])
    >>> log_z.shape
    torch.Size([5])
    >>> torch.autograd.grad(log_z[0], shared)[0]
    tensor([[0.7500, 0.7500],
            [0.7500, 0.7500]])
    """

    def __init__(self, factor_graph: Model, method: Exact = EXACT) -> None:
        super().__init__()
        model, method = check_model(factor_graph), require_exact(method, "LogZ")
        model.require_discrete("LogZ", CUT_GAUSSIANS)
        if method.device is not None or method.client is not None:
            raise InputError("LogZ works where its tables are, so its method takes no device or client")
        options, graph = engine_options(method, model), model.packed.graph
        if (stages := options.strategy.stages) is not None:  # They cover helper variables too, and here there are none.
            options = options._replace(strategy=options.strategy._replace(stages=stages[: len(graph.cards)]))
        self._plan, self._threads = AnyTables(graph, options), method.threads
        self._scopes = list(model.scopes())
        self._shapes = [tuple(graph.cards[graph.scope(f)].tolist()) for f in range(len(self._scopes))]
        self._forget()

    def _forget(self) -> None:
        self._arrangements, self._passes = Recent[_Arrangement](8), Recent[_Passes](8)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_arrangements", "_passes")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._forget()

    def __repr__(self) -> str:
        return f"LogZ({counted(len(self._plan.graph.cards), 'variable')}, {counted(len(self._shapes), 'factor')})"

    def forward(self, log_tables: Iterable[Tensor]) -> Tensor:
        """Compute log Z. Calling the layer does the same.

        Parameters
        ----------
        log_tables : list of Tensor
            One for each factor, in order and in its shape, with or without leading batch axes. Those broadcast. To
            share a table, give the same tensor several times.

        Returns
        -------
        Tensor
            With the batch axes alone. It is -inf where no assignment is possible, and float32 for narrower tables.

        Raises
        ------
        InputError
            If the tables do not suit the factors.

        Examples
        --------
        >>> import torch
        >>> import sepset
        >>> layer = sepset.nn.LogZ(sepset.FactorGraph([sepset.Factor(["a", "b"], [[1, 1], [1, 1]])]))
        >>> layer([torch.tensor([[1.0, 2.0], [3.0, 4.0]]).log()]).exp()
        tensor(10.)
        """
        logs, batch = self._rows(log_tables)
        passes = self._passes_for(logs)
        if found := self._quickly(passes, logs, logs.requires_grad):
            log_z, joints = found
            known = with_derivatives(log_z, passes.log_z, logs, quick=lambda shares: (shares[:, None] * joints,))
            return known if len(batch) == 1 else known.reshape(batch)
        return passes.log_z(logs).reshape(batch)

    def marginals(self, log_tables: Iterable[Tensor]) -> list[Tensor]:
        """Compute each variable's marginal probabilities, which have derivatives too.

        Parameters
        ----------
        log_tables : list of Tensor
            As for `forward`.

        Returns
        -------
        list of Tensor
            One for each variable, with the batch axes and then its states. They are 0 where no assignment is possible.

        Raises
        ------
        InputError
            If the tables do not suit the factors.

        Examples
        --------
        >>> import torch
        >>> import sepset
        >>> layer = sepset.nn.LogZ(sepset.FactorGraph([sepset.Factor(["a", "b"], [[1, 1], [1, 1]])]))
        >>> layer.marginals([torch.tensor([[1.0, 2.0], [3.0, 4.0]]).log()])
        [tensor([0.3000, 0.7000]), tensor([0.4000, 0.6000])]
        """
        logs, batch = self._rows(log_tables)
        passes, cards = self._passes_for(logs), self._plan.graph.cards.tolist()
        twin, found = gradient_of(passes.log_z), self._quickly(passes, logs, True)
        joints = with_derivatives(found[1], twin, logs) if found else twin(logs)
        places, states = passes.states
        totals = joints.new_zeros(len(logs), sum(cards)).index_add(1, states, joints.index_select(1, places))
        return list(totals.reshape(*batch, sum(cards)).split(cards, -1)) if cards else []

    def _rows(self, log_tables: Iterable[Tensor]) -> tuple[Tensor, torch.Size]:
        """The tables as (rows, entries), in the plan's order; and the batch axes that the rows stand for."""
        if isinstance(log_tables, Tensor | dict) or not isinstance(log_tables, Iterable):
            raise InputError("log_tables must be a list, with a tensor for each factor")
        tables, firsts = list(log_tables), dict[int, int]()
        if not set(map(type, tables)) <= {Tensor, torch.nn.Parameter}:
            for f in (f for f, table in enumerate(tables) if not isinstance(table, Tensor)):
                raise InputError(f"table {f} must be a tensor, not {type(tables[f]).__name__}")
        kinds = tuple([(firsts.setdefault(id(t), f), t.shape, t.dtype, t.device) for f, t in enumerate(tables)])
        runs, batch, dtype = self._arrangements.get(kinds, self._arranged, kinds)
        parts, device = [], tables[0].device if tables else None
        for first, count, shared, lead, size in runs:
            part = tables[first] if shared else torch.stack(tables[first : first + count], len(lead))
            part = part if part.dtype == dtype else part.to(dtype)
            if shared and count > 1:
                part = part.reshape(*lead, 1, size).expand(*lead, count, size)
            if part.dim() != len(lead) + 1:
                part = part.reshape(*lead, count * size)
            parts.append(part if lead == batch else part.expand(*batch, count * size))
        padding = torch.zeros(*batch, self._plan.size - self._plan.at.item(-1), dtype=dtype, device=device)
        flat = torch.cat((*parts, padding), -1)
        return (flat if len(batch) == 1 else flat.reshape(math.prod(batch), flat.shape[-1])), batch

    def _arranged(self, kinds: Sequence[tuple[int, torch.Size, torch.dtype, torch.device]]) -> _Arrangement:
        """Each kind has the first place of that very tensor, and its shape, type and device."""
        if len(kinds) != len(self._shapes):
            raise InputError(
                f"the graph has {counted(len(self._shapes), 'factor')}, and {len(kinds):,} tables were given"
            )
        devices = {kind[3]: f for f, kind in enumerate(kinds)}
        if len(devices) > 1:
            raise InputError(
                "the tables must be on one device: " + ", ".join(f"{f} is on {d}" for d, f in devices.items())
            )
        runs: list[_Run] = []
        for f, ((first, shape, dtype, _), own) in enumerate(zip(kinds, self._shapes)):
            if (
                len(shape) < len(own)
                or shape[len(shape) - len(own) :] != own
                or dtype.is_complex
                or dtype == torch.bool
            ):
                raise InputError(
                    f"table {f}, over {self._scopes[f]}, is {dtype} of shape {tuple(shape)}; it must be real numbers"
                    f" whose last axes are {own}"
                )
            run, like = runs[-1] if runs else None, f and own == self._shapes[f - 1] and shape == kinds[f - 1][1]
            repeats = like and first == kinds[f - 1][0]
            if run and like and (run.shared == repeats or run.length == 1) and (repeats or shape.numel() < _LARGE):
                runs[-1] = run._replace(length=run.length + 1, shared=bool(repeats))
            else:
                runs.append(_Run(f, 1, True, shape[: len(shape) - len(own)], math.prod(own)))
        try:
            batch = torch.broadcast_shapes(*{run.lead for run in runs})
        except RuntimeError:
            leads = sorted({tuple(run.lead) for run in runs})
            raise InputError(f"the tables' batch axes do not broadcast: they are {leads}") from None
        return runs, batch, reduce(torch.promote_types, {kind[2] for kind in kinds}, torch.float32)

    def _passes_for(self, logs: Tensor) -> _Passes:
        rows = 4 ** (len(logs).bit_length() // 2)  # Stages need only suit the rough number.
        return self._passes.get((logs.device, rows), _Passes, self._plan, logs.device, rows)

    def _quickly(self, passes: _Passes, logs: Tensor, marginals: bool) -> tuple[Tensor, Tensor] | None:
        """Log Z and, if wanted, its gradient, by our kernels or a CUDA graph; or None if neither applies."""
        if not (logs.numel() and can_read(logs)):
            return None
        if logs.is_cuda:
            return passes.replayed(logs.detach(), marginals)
        if not logs.is_cpu or not (values := logs.detach().double().numpy()).max() < math.inf:
            return None
        found = self._plan.run(values, thread_count(self._threads or torch.get_num_threads()), marginals)
        return torch.from_numpy(found[0]).to(logs.dtype), torch.from_numpy(found[1]).to(logs.dtype)


class _Run(NamedTuple):
    """Neighbouring tables of one shape. They are joined at once, as autograd spends microseconds on each operation."""

    first: int
    length: int
    shared: bool  # Whether they are all one tensor.
    lead: torch.Size  # their batch axes
    size: int  # of each, without those


type _Arrangement = tuple[list[_Run], torch.Size, torch.dtype]  # with the batch axes and the type of the whole


class _Passes:
    """A plan in PyTorch's operations, on one device."""

    def __init__(self, plan: AnyTables, device: torch.device, rows: int) -> None:
        self._plan, self._device, self._rows = plan, device, rows
        self._replayed, self._lock = Replayed(), threading.Lock()

    @cached_property
    def _forward(self) -> ForwardPass:
        lowered = lower(self._plan.program, self._rows)
        return ForwardPass(lowered._replace(leaf_order=self._plan.leaf_places[lowered.leaf_order]), self._device)

    @cached_property
    def states(self) -> list[Tensor]:
        with torch.inference_mode(False):
            return [torch.as_tensor(each, device=self._device) for each in self._plan.states]

    def log_z(self, logs: Tensor) -> Tensor:
        return self._forward(logs.T)[0]

    def replayed(self, logs: Tensor, marginals: bool) -> tuple[Tensor, Tensor]:
        """Only a plan with matrix products waits for the device, to learn whether they could have underflowed."""
        with self._lock:
            log_z, doubt, gradient = self._replayed(self._both, (self._forward.has_matrices, marginals), logs)
            if self._forward.has_matrices and doubt:
                log_z, _, gradient = self._replayed(self._both, (False, marginals), logs)
            return log_z.clone(), gradient.clone()

    def _both(self, matrices: bool, marginals: bool, logs: Tensor) -> tuple[Tensor, ...]:
        def forward(logs: Tensor) -> tuple[Tensor, Tensor]:
            return self._forward(logs.T, matrices)

        return with_gradient(forward, logs) if marginals else (*forward(logs), logs[:0])
