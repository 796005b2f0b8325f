"""Belief propagation on a grid in plain NumPy, as a peer."""

import numpy as np


def numpy_grid(unary, pairwise, rounds, damping=0.5):
    """The obvious way: one matrix product for each direction and round."""
    prior, table = np.exp(unary - unary.max(-1, keepdims=True)), np.exp(pairwise)
    messages = np.full((4, *unary.shape), 1 / unary.shape[-1])
    left, right, above, below = messages
    left[:, 0] = right[:, -1] = above[0] = below[-1] = 1
    for _ in range(rounds):
        beliefs = prior * messages.prod(0)
        sent = (
            (beliefs[:, :-1] / right[:, :-1]) @ table,
            (beliefs[:, 1:] / left[:, 1:]) @ table.T,
            (beliefs[:-1] / below[:-1]) @ table,
            (beliefs[1:] / above[1:]) @ table.T,
        )
        for old, new in zip((left[:, 1:], right[:, :-1], above[1:], below[:-1]), sent, strict=True):
            new *= (1 - damping) / new.sum(-1, keepdims=True)
            old *= damping
            old += new
    beliefs = (prior * messages.prod(0)).reshape(-1, len(table))
    return beliefs / beliefs.sum(-1, keepdims=True)
