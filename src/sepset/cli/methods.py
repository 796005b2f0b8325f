"""The options that choose a method of inference, which several commands share."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from sepset.errors import InputError
from sepset.methods import all_methods
from sepset.methods.base import Method
from sepset.methods.exact import require_exact
from sepset.methods.fields import Option
from sepset.runtime.cluster import connected

METHODS = all_methods()


def _takers(name: str) -> list[str]:
    """The methods that have this option."""
    return [method for method, kind in METHODS.items() if name in kind.__dataclass_fields__]


_OPTIONS: dict[str, Option] = {
    field.name: field.metadata["option"]
    for kind in METHODS.values()
    for field in dataclasses.fields(kind)
    if "option" in field.metadata
}
_OWN = {
    "method": (str, "NAME", f"One of {', '.join(METHODS)}. By default exact; with --seconds, anytime."),
    "scheduler": (str, "ADDRESS", "Run on the workers of this Dask scheduler."),
}


def _described(name: str, several_methods: bool) -> tuple[type, str, str]:
    if name in _OWN:
        return _OWN[name]
    option, takers = _OPTIONS[name], _takers(name)
    only = f" For {', '.join(takers)}." if several_methods and len(takers) <= 3 else ""
    return option.kind, option.metavar, option.help + only


def chosen_method(method: str | None = None, **options: Any) -> Method:
    given = {name: value for name, value in options.items() if value is not None}
    spelt = re.sub(r"[-_ ]", "", (method or ("anytime" if "seconds" in given else "exact")).lower())
    # Such as bp, loopy or importance.
    names = [name for name in METHODS if spelt in (name.replace("-", ""), *name.split("-"))]
    if not names:
        raise InputError(f"there is no method {method!r}; the methods are {', '.join(METHODS)}")
    for option, value in given.items():
        if parse := _OPTIONS[option].parse:
            given[option] = parse(value)
        if names[0] not in (takers := _takers(option)):
            raise InputError(f"--{option.replace('_', '-')} is for --method {' or '.join(takers)}, not {names[0]}")
    return METHODS[names[0]](**given)


def with_method(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these options, by default all, and calls it with the `method` that they choose."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        options = names or ("method", *_OPTIONS, "scheduler")

        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in options}
            address, method = given.pop("scheduler", None), chosen_method(**given)
            if address is None:
                return command(**arguments, method=method)
            exact = require_exact(method, "--scheduler")
            with connected(address) as client:
                return command(**arguments, method=dataclasses.replace(exact, client=client))

        for name in reversed(options):
            kind, metavar, text = _described(name, "method" in options)
            click.option(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=text)(run)
        return run

    return decorate
