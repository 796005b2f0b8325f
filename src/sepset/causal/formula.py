"""Formulas over the observed distribution: built simply, printed, and worked out on counts."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sepset.errors import TooExpensive
from sepset.model.arrays import Floats

MOST_CELLS = 20_000_000


@dataclass(frozen=True)
class Probability:
    of: frozenset[int]
    given: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Product:
    factors: tuple[Formula, ...]


@dataclass(frozen=True)
class Sum:
    over: frozenset[int]
    term: Formula


@dataclass(frozen=True)
class Ratio:
    top: Formula
    bottom: Formula


type Formula = Probability | Product | Sum | Ratio


def free_in(formula: Formula) -> frozenset[int]:
    match formula:
        case Probability(of, given):
            return of | given
        case Product(factors):
            return frozenset().union(*map(free_in, factors))
        case Sum(over, term):
            return free_in(term) - over
    return free_in(formula.top) | free_in(formula.bottom)


def mentioned(formula: Formula) -> frozenset[int]:
    """Its variables, free or summed."""
    match formula:
        case Probability():
            return free_in(formula)
        case Product(factors):
            return frozenset().union(*map(mentioned, factors))
        case Sum(over, term):
            return over | mentioned(term)
    return mentioned(formula.top) | mentioned(formula.bottom)


def _factors(formula: Formula) -> list[Formula]:
    return list(formula.factors) if isinstance(formula, Product) else [formula]


def product(parts: Iterable[Formula]) -> Formula:
    factors = [factor for part in parts for factor in _factors(part)]
    return factors[0] if len(factors) == 1 else Product(tuple(factors))


def total(over: Iterable[int], term: Formula) -> Formula:
    """A probability sums to 1 over a variable that nothing else has, and what lacks the variables moves outside."""
    over, factors = frozenset(over), _factors(term)
    uses, changed = Counter(v for factor in factors for v in free_in(factor)), True
    while changed:
        changed = False
        for i, factor in reversed(list(enumerate(factors))):
            if isinstance(factor, Probability) and (gone := {v for v in factor.of & over if uses[v] == 1}):
                factors[i : i + 1] = [Probability(factor.of - gone, factor.given)] * (factor.of != gone)
                uses.subtract(factor.given if factor.of == gone else ())
                over, changed = over - gone, True
    outside = [factor for factor in factors if not free_in(factor) & over]
    inside = product(factor for factor in factors if free_in(factor) & over)
    if isinstance(inside, Sum):
        over, inside = over | inside.over, inside.term
    return product([*outside, *[Sum(over, inside)] * bool(over)])


def ratio(top: Formula, bottom: Formula) -> Formula:
    above, below = _factors(top), []
    for factor in _factors(bottom):
        above.remove(factor) if factor in above else below.append(factor)
    return Ratio(product(above), product(below)) if below else product(above)


def text(formula: Formula, names: Sequence[str], taken: frozenset[int]) -> str:
    """A summed variable gets a prime if its name is `taken` outside the sum."""

    def listed(variables: Iterable[int]) -> str:
        return ", ".join(names[v] for v in sorted(variables))

    match formula:
        case Probability(of, given):
            return f"P({listed(of)}{' | ' * bool(given)}{listed(given)})"
        case Product(factors):
            ordered = sorted(factors, key=lambda factor: isinstance(factor, Sum))
            # A sum reaches to the end of its product, so only the last factor can do without brackets.
            shown = [(text(factor, names, taken), isinstance(factor, Probability)) for factor in ordered]
            return (
                " ".join(s if plain or i == len(shown) - 1 else f"[{s}]" for i, (s, plain) in enumerate(shown)) or "1"
            )
        case Sum(over, term):
            names = [name + "'" * (v in over & taken) for v, name in enumerate(names)]
            return f"Σ_{{{listed(over)}}} {text(term, names, taken | over)}"
    return f"[{text(formula.top, names, taken)}] / [{text(formula.bottom, names, taken)}]"


def check_cells(shape: Iterable[int]) -> None:
    if (cells := math.prod(shape)) > MOST_CELLS:
        raise TooExpensive(f"this formula needs a table of {cells:,} strata, and the limit is {MOST_CELLS:,}")


def value(formula: Formula, term: Callable[[Probability, int], Floats], axes: Sequence[int], lean: int = 0) -> Floats:
    """With an axis for each of `axes`, as `term` gives. NaN where it needs a stratum that is empty.

    A `lean` of 1 or -1 asks for the formula's highest or lowest value, from those of its terms.
    """
    match formula:
        case Probability():
            return term(formula, lean)
        case Product(factors):
            result = np.ones([1] * len(axes))
            for factor in factors:
                other = value(factor, term, axes, lean)
                check_cells(np.maximum(result.shape, other.shape).tolist())
                # An empty stratum may weigh nothing.
                result = np.where((result == 0) | (other == 0), 0, result * other)
            return result
        case Sum(over, inner):
            summed: Floats = value(inner, term, axes, lean).sum(axis=tuple(map(axes.index, over)), keepdims=True)
            return summed
    return value(formula.top, term, axes, lean) / value(formula.bottom, term, axes, -lean)
