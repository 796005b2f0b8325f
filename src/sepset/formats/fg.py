"""libDAI's factor graph format: sparse tables, with the first variable fastest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sepset.formats.network import MAX_IMPLIED_ENTRIES
from sepset.formats.source import Source
from sepset.formats.spelling import weights
from sepset.formats.uai import check_states
from sepset.formats.words import Words
from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.factorgraph import graph_of
from sepset.model.labels import Labels, numbered
from sepset.model.packed import pack


def read(source: Source) -> Model:
    words = Words(source)
    cards: dict[int, int] = {}
    scopes, tables, room = [], [], MAX_IMPLIED_ENTRIES + words.left
    for index in range(words.integer("the number of factors")):
        count = words.integer("the number of variables in a factor", 0, words.left)
        scope = [words.integer("a variable's number", -(2**62)) for _ in range(count)]
        if len(set(scope)) < count:
            raise words.error(f"factor {index} lists a variable twice", words.at - 1)
        size = 1
        for variable in scope:
            card = words.integer("a variable's number of states", 1)
            if cards.setdefault(variable, card) != card:
                raise words.error(
                    f"variable {variable} has {card} states here, but {cards[variable]} above", words.at - 1
                )
            if (size := size * card) > room:
                message = f"a file may call for at most {MAX_IMPLIED_ENTRIES:,} entries that it does not list"
                raise words.error(f"factor {index} is too large: {message}", words.at - 1)
        room -= size
        scopes.append(scope)
        tables.append(_reversed_axes(_table(words, index, size), [cards[v] for v in reversed(scope)]))
    words.finish()
    check_states(words, sum(cards.values()))
    names = Labels(tuple(sorted(cards)))
    packed = pack([cards[v] for v in names.labels], [[names.exact[v] for v in scope] for scope in scopes], tables)  # type: ignore[index]
    return graph_of(names, list(map(numbered, packed.graph.cards.tolist())), packed)


def _table(words: Words, index: int, size: int) -> Floats:
    count = words.integer("the number of entries listed", 0, size)
    if 2 * count > words.left:
        raise words.error(f"the file ends inside factor {index}", len(words.words))
    first, words.at = words.at, words.at + 2 * count
    places, values = words.weights(first).reshape(-1, 2).T
    wrong = np.flatnonzero((places >= size) | (places != places.round()))
    if len(wrong):
        words.at = first + 2 * int(wrong[0])
        raise words.unexpected(f"an entry's number (below {size})")
    if len(np.unique(places)) < count:
        raise words.error(f"factor {index} lists an entry twice", first)
    table = np.zeros(size)
    table[places.astype(np.int64)] = values
    return table


def _reversed_axes(table: Floats, shape: list[int]) -> Floats:
    return table.reshape([size for size in shape if size > 1]).T.ravel()


def write(model: Model) -> Iterator[str]:
    cards = model.data.cards
    factors = list(weights(model, "fg", cover=True))
    yield f"{len(factors)}\n"
    for scope, table in factors:
        shape = cards[scope].tolist()
        table = _reversed_axes(table, shape)
        # Zeros are left out, but for tables that would then pass the limit on reading.
        listed = np.flatnonzero((table > 0) | (len(model.data.packed.values) > MAX_IMPLIED_ENTRIES))
        yield f"\n{len(scope)}\n{' '.join(map(str, scope))}\n{' '.join(map(str, shape))}\n{len(listed)}\n"
        yield "".join(f"{place} {value!r}\n" for place, value in zip(listed.tolist(), table[listed].tolist()))
