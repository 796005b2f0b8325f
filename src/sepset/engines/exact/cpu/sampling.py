"""Drawing assignments from the tables of a forward pass, from the root down."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.cpu.axes import MOST_AXES, SIZE, split_offsets, step_axes
from sepset.engines.exact.cpu.interpreter import AT, Instructions
from sepset.engines.exact.program.program import LEFT, RIGHT
from sepset.model.arrays import Floats
from sepset.planning.tree import Tree
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import kernel, signed
from sepset.runtime.random import uniform


@kernel
def draw(tree: Tree, code: Instructions, values: Floats, log: bool, key: int, states: NDArray[np.int32]) -> None:
    """Fills `states`, (indicators, samples), with exact samples. Every forward table must have been kept, dense."""
    n_samples, n_leaves = states.shape[1], (len(tree.left) + 1) // 2
    first_indicator = n_leaves - len(states)
    axes = np.zeros((MOST_AXES, 4), np.int64)
    # The subtrees that wait, each with the entry of its table that every sample passes through.
    pending = integers(66, len(tree.left) - 1)
    entries = np.zeros((66, n_samples), np.uint32)
    depth = 1
    following = integers(n_samples, 0)
    while depth:
        depth -= 1
        node, entry = pending[depth], entries[depth]
        if node < n_leaves:
            place = code.nodes[node, AT] - code.nodes[first_indicator, AT]
            for sample in range(n_samples if node >= first_indicator else 0):
                states[node - first_indicator, sample] = code.places[place + entry[sample]]
            continue
        n_kept = tree.scopes.start[node + 1] - tree.scopes.start[node]
        outer, inner = split_offsets(axes, n_kept, step_axes(tree, node, axes))
        left_at, right_at = code.nodes[tree.left[node], AT], code.nodes[tree.right[node], AT]
        # Samples through the same entry share one running sum over the step's terms.
        first = np.zeros(int(tree.sizes[node]), np.uint32)
        for sample in range(n_samples):
            following[sample], first[entry[sample]] = signed(first[entry[sample]]) - 1, sample + 1
        leaders = [sample for sample in range(n_samples) if first[entry[sample]] == sample + 1]
        running = floats(len(outer) * len(inner), 0.0)
        for sample in leaders:
            index, a, b = signed(entry[sample]), 0, 0
            for axis in range(n_kept):
                state, index = index % axes[axis, SIZE], index // axes[axis, SIZE]
                a, b = a + state * axes[axis, LEFT], b + state * axes[axis, RIGHT]
            scale = values[code.nodes[node, AT] + entry[sample]]
            total, k = 0.0, 0
            for i in range(len(outer)):
                for j in range(len(inner)):
                    x = values[left_at + a + outer[i, LEFT] + inner[j, LEFT]]
                    y = values[right_at + b + outer[i, RIGHT] + inner[j, RIGHT]]
                    total += math.exp(x + y - scale) if log else x * y
                    running[k] = total
                    k += 1
            while sample >= 0:
                goal = total * uniform(key + node * n_samples + sample)
                low = 0
                high = len(running) - 1
                while low < high:
                    middle = (low + high) >> 1
                    low, high = (low, middle) if running[middle] >= goal else (middle + 1, high)
                i, j = low // len(inner), low % len(inner)
                entries[depth, sample] = a + outer[i, LEFT] + inner[j, LEFT]
                entries[depth + 1, sample] = b + outer[i, RIGHT] + inner[j, RIGHT]
                sample = following[sample]
        # The right subtree is the smaller, so at most log2(steps) wait.
        pending[depth], pending[depth + 1] = tree.left[node], tree.right[node]
        depth += 2
