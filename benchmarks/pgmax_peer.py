"""PGMax on a grid, as a program of its own, since it needs an older JAX and NumPy than sepset does.

Arguments: an .npz file with `unary` and `pairwise`, and a file for the results.
"""

import sys
import time

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup

given = np.load(sys.argv[1])
height, width, states = given["unary"].shape[1:]
pairwise = given["pairwise"]
began = time.perf_counter()
pixels = vgroup.NDVarArray(num_states=states, shape=(height, width))
graph = fgraph.FactorGraph(variable_groups=pixels)
pairs = [[pixels[y, x], pixels[y, x + 1]] for y in range(height) for x in range(width - 1)]
pairs += [[pixels[y, x], pixels[y + 1, x]] for y in range(height - 1) for x in range(width)]
graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=pairwise))
propagation = infer.build_inferer(graph.bp_state, backend="bp")
building = time.perf_counter() - began


@jax.jit
def marginals(unary):
    arrays = propagation.init(evidence_updates={pixels: unary})
    arrays = propagation.run(arrays, num_iters=int(given["rounds"]), damping=float(given["damping"]), temperature=1.0)
    return infer.get_marginals(propagation.get_beliefs(arrays))[pixels]


times = []
for unary in given["unary"]:  # The first call compiles.
    began = time.perf_counter()
    answer = np.asarray(marginals(unary))
    times.append(time.perf_counter() - began)
np.savez(sys.argv[2], answer=answer, building=building, time=min(times))
