"""Calling a function with the fields of a JSON object, checked against its annotations."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

from sepset.errors import InputError

_WORDS = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}


def _kinds(hint: Any) -> tuple[type, ...]:
    hint = hint.__value__ if isinstance(hint, TypeAliasType) else hint
    if get_origin(hint) is Union:
        return tuple(kind for each in get_args(hint) for kind in _kinds(each))
    return (get_origin(hint) or hint,)


@cache
def _fields(function: Callable[..., Any]) -> dict[str, tuple[tuple[type, ...], bool]]:
    """For each parameter but the first: its types, and whether it is required."""
    hints, (_, *parameters) = get_type_hints(function), inspect.signature(function).parameters.values()
    return {each.name: (_kinds(hints[each.name]), each.default is each.empty) for each in parameters}


def called[T](function: Callable[..., T], first: object, given: Any, what: str) -> T:
    fields = _fields(function)
    if not isinstance(given, dict):
        raise InputError(f"{what} must be a JSON object")
    for name, value in given.items():
        if name not in fields:
            raise InputError(f"{what} has no field {name!r:.80}; it takes {', '.join(fields) or 'none'}")
        if not isinstance(value, kinds := fields[name][0]):
            raise InputError(
                f"{name} must be {' or '.join(_WORDS[k] for k in kinds if k in _WORDS)}, not {value!r:.80}"
            )
    for name in (name for name, (_, required) in fields.items() if required and name not in given):
        raise InputError(f"{what} needs the field {name!r}")
    return function(first, **given)
