"""Calling a function with the fields of a JSON object, checked against its annotations."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

from sepset.errors import InputError

type Name = str | int | bool
type Names = list[Name] | None

_WORDS = {dict: "an object", list: "a list", str: "text", bool: "a boolean", int: "a whole number", float: "a number"}


def _alternatives(hint: Any) -> list[Any]:
    hint = hint.__value__ if isinstance(hint, TypeAliasType) else hint
    return [each for part in get_args(hint) for each in _alternatives(part)] if get_origin(hint) is Union else [hint]


def _check(value: Any, hint: Any, what: str) -> None:
    kinds = {get_origin(each) or each: each for each in _alternatives(hint)}
    if type(value) not in kinds:
        raise InputError(f"{what} must be {' or '.join(_WORDS[k] for k in kinds if k in _WORDS)}, not {value!r:.80}")
    if type(value) is list and (inner := get_args(kinds[list])[0]) is not Any:
        for item in value:
            _check(item, inner, f"each of {what}")


@cache
def fields_of(function: Callable[..., Any]) -> dict[str, tuple[Any, bool]]:
    """For each parameter but the first: its annotation, and whether it is required."""
    hints, (_, *parameters) = get_type_hints(function), inspect.signature(function).parameters.values()
    return {each.name: (hints[each.name], each.default is each.empty) for each in parameters}


def called[T](function: Callable[..., T], first: object, given: Any, what: str) -> T:
    fields = fields_of(function)
    if not isinstance(given, dict):
        raise InputError(f"{what} must be a JSON object")
    for name, value in given.items():
        if name not in fields:
            raise InputError(f"{what} has no field {name!r:.80}; it takes {', '.join(fields) or 'none'}")
        _check(value, fields[name][0], name)
    for name in (name for name, (_, required) in fields.items() if required and name not in given):
        raise InputError(f"{what} needs the field {name!r}")
    return function(first, **given)
