"""A method's options are its dataclass fields. Their metadata checks them, and describes them to the command line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from sepset.options import check_amount, check_choice, check_count
from sepset.runtime.memory import parse_bytes


class Option(NamedTuple):
    check: Callable[[Any, str], object]  # It is given the value and the option's name.
    kind: type  # on the command line
    metavar: str
    help: str
    optional: bool = False  # True if None is allowed.
    parse: Callable[[Any], Any] | None = None  # from the command's text, where `kind` is not enough

    @property
    def metadata(self) -> dict[str, Option]:
        return {"option": self}


def choice(choices: Sequence[str], help: str) -> dict[str, Option]:
    return Option(partial(check_choice, choices=choices), str, "NAME", f"{help}: {', '.join(choices)}.").metadata


MAX_ITER = Option(check_count, int, "N", "The most rounds.").metadata
MAX_MEMORY = Option(parse_bytes, str, "SIZE", "Such as 2GB. Exact work takes up to half of the memory.", True).metadata
SAMPLES = Option(check_count, int, "N", "How many to draw.").metadata
SEED = Option(partial(check_count, least=0), int, "N", "The same seed gives the same answer.", True).metadata
THREADS = Option(check_count, int, "N", "By default, every core.", True).metadata
TOL = Option(check_amount, float, "X", "Stop once a round changes less.").metadata
