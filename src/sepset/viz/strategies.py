"""A strategy's policies as records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sepset.decisions.strategy import Strategy
from sepset.errors import TooExpensive, warn
from sepset.typing import Label


def policy_records(strategy: Strategy) -> Iterator[tuple[Label, list[dict[str, Any]]]]:
    """For each decision, a record for each situation."""
    for name in strategy.diagram.decisions:
        try:
            frame = strategy.policy(name)
        except TooExpensive:
            warn(f"the policy of {name!r} is too large to list; save the strategy's network, or raise max_memory")
            continue
        known = frame.index.to_frame(False).to_dict("records") if frame.index.names != [None] else [{}]
        rows = zip(known, frame.iloc[:, 0], frame.iloc[:, 1:].to_dict("records"))
        yield name, [dict(zip(("situation", "choice", "utilities"), row)) for row in rows]
