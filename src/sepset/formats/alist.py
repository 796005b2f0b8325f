"""MacKay's alist format for sparse parity-check matrices."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from sepset.formats.source import Source
from sepset.formats.words import Words


def read_matrix(source: Source) -> csr_array:
    words = Words(source)
    sizes = [words.integer(f"the number of {kind}", 1, words.left) for kind in ("bits", "checks")]
    most = [words.integer(f"the largest degree of a {kind}") for kind in ("bit", "check")]
    degrees = [[words.integer("a degree", 0, limit) for _ in range(size)] for size, limit in zip(sizes, most)]
    first, ones = words.at, []
    for own, limit in zip(degrees, sizes[::-1]):
        ones.append(set[tuple[int, int]]())
        for index, degree in enumerate(own):
            for _ in range(degree):
                _skip_padding(words)
                ones[-1].add((index, words.integer("a position, counted from 1", 1, limit) - 1))
        if len(ones[-1]) < sum(own):
            raise words.error("a list names one position twice", first)
    _skip_padding(words)
    words.finish()
    if odd := {(check, bit) for bit, check in ones[0]} ^ ones[1]:
        check, bit = min(odd)
        raise words.error(
            f"the bits' lists and the checks' lists disagree on bit {bit + 1} of check {check + 1}", first
        )
    rows, columns = np.array(sorted(ones[1]), np.int32).reshape(-1, 2).T
    return csr_array((np.ones(len(rows), np.uint8), (rows, columns)), shape=sizes[::-1])


def _skip_padding(words: Words) -> None:
    while words.left and words.words[words.at] == "0":
        words.at += 1
