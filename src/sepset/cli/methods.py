"""The options that choose a method of inference, which several commands share."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from sepset.errors import InputError
from sepset.query.methods import (
    EFFORTS,
    ORDERS,
    PROPOSALS,
    SCHEDULES,
    Anytime,
    Exact,
    Gibbs,
    GraphCut,
    ImportanceSampling,
    LoopyBP,
    MeanField,
    Method,
    MiniBucket,
)
from sepset.runtime.cluster import connected

METHODS: dict[str, type[Method]] = {
    "exact": Exact,
    "anytime": Anytime,
    "loopy-bp": LoopyBP,
    "mean-field": MeanField,
    "mini-bucket": MiniBucket,
    "gibbs": Gibbs,
    "importance-sampling": ImportanceSampling,
    "graph-cut": GraphCut,
}

# Each is the field of that name, in the methods that have one.
_OPTIONS = {
    "method": (str, "NAME", f"One of {', '.join(METHODS)}. By default exact; with --seconds, anytime."),
    "seconds": (float, "S", "Give the best answer found in this time."),
    "max_memory": (str, "SIZE", "Such as 2GB. For exact, by default half of the memory."),
    "max_seconds": (float, "S", "Refuse exact work that is estimated to take longer; by default 3600."),
    "effort": (str, "|".join(EFFORTS), "How long to search for a plan."),
    "order": (str, "A,B,...", f"Variables to eliminate first, or one of {', '.join(ORDERS)}."),
    "threads": (int, "N", "By default, every core."),
    "scheduler": (str, "ADDRESS", "Run on the workers of this Dask scheduler."),
    "damping": (float, "X", "For loopy-bp: the weight of the old message."),
    "schedule": (str, "NAME", f"For loopy-bp: {', '.join(SCHEDULES)}."),
    "tol": (float, "X", "Stop once a round changes less."),
    "max_iter": (int, "N", "The most rounds."),
    "samples": (int, "N", "How many to draw."),
    "chains": (int, "N", "For gibbs."),
    "proposal": (str, "NAME", f"For importance-sampling: {' or '.join(PROPOSALS)}."),
    "seed": (int, "N", "For the samplers."),
}


def elimination_order(text: str | None) -> Any:
    return text if text is None or text in ORDERS else text.split(",")


def chosen_method(method: str | None = None, **options: Any) -> Method:
    given = {name: value for name, value in options.items() if value is not None}
    spelt = re.sub(r"[-_ ]", "", (method or ("anytime" if "seconds" in given else "exact")).lower())
    # Such as bp, loopy or importance.
    names = [name for name in METHODS if spelt in (name.replace("-", ""), *name.split("-"))]
    if not names:
        raise InputError(f"there is no method {method!r}; the methods are {', '.join(METHODS)}")
    for option in given:
        takers = [name for name, kind in METHODS.items() if option in (f.name for f in dataclasses.fields(kind))]
        if names[0] not in takers:
            raise InputError(f"--{option.replace('_', '-')} is for --method {' or '.join(takers)}, not {names[0]}")
    if "order" in given:
        given["order"] = elimination_order(given["order"])
    return METHODS[names[0]](**given)


def with_method(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these options, by default all, in place of its last parameter, `method`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command, eval_str=True)
        options = names or tuple(_OPTIONS)
        parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "method"]
        for name in options:
            kind, metavar, text = _OPTIONS[name]
            option = Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)]  # type: ignore[valid-type]
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))

        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in options}
            address, method = given.pop("scheduler", None), chosen_method(**given)
            if address is None:
                return command(**arguments, method=method)
            if not isinstance(method, Exact):
                raise InputError("--scheduler is for --method exact")
            with connected(address) as client:
                return command(**arguments, method=dataclasses.replace(method, client=client))

        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
