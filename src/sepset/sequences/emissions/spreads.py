"""Learning variances and covariances: so that they keep their digits, and never reach zero."""

from __future__ import annotations

import numpy as np

from sepset.model.arrays import Flags, Floats
from sepset.runtime.jit import lean_kernel
from sepset.sequences.emissions.base import LEAST_VISITS
from sepset.sequences.emissions.cholesky import determinants_exceed

# A state that fits one value alone would have an infinite likelihood, so it gets this share of the data's variance.
_COLLAPSED_SHARE = 1e-9
_FLAT = 1e-11  # An eigenvalue of a correlation matrix that is below this is mere rounding.
_NEAR = 1e-4


@lean_kernel
def recentre(weights: Floats, sums: Floats, products: Floats, means_move: bool) -> bool:
    """Turns each row's weighted sums about some point into the mean's shift from it, and the covariance about that.

    A variance keeps its digits only if the point is near the mean. Returns whether it always was.
    """
    d, is_near = sums.shape[1], True
    for row in range(len(weights)):
        scale = 1 / weights[row] if weights[row] > LEAST_VISITS else 0.0
        for i in range(d):
            sums[row, i] *= scale if means_move else 0.0
            for j in range(i + 1):
                about_point = products[row, i, j] * scale
                products[row, i, j] = products[row, j, i] = about_point - sums[row, i] * sums[row, j]
                if i == j and products[row, i, i] < _NEAR * about_point:
                    is_near = False
    return is_near


def is_collapsed(variances: Floats, means: Floats, spread: Floats) -> Flags:
    return variances <= 1e-30 * (means * means + spread)


def least_variances(old: Floats, spread: Floats) -> Floats:
    """For collapsed states. They are never above the old ones, so that the likelihood cannot fall."""
    return np.minimum(old, _COLLAPSED_SHARE * spread)


def raised(matrices: Floats, least: float, basis: Floats, spread: Floats) -> Floats:
    """With at least that variance in any direction that the basis spans, in units of the spread."""
    units = np.sqrt(np.outer(spread, spread))
    values, vectors = np.linalg.eigh(basis.T @ (matrices / units) @ basis)
    vectors = basis @ vectors
    extra = (vectors * np.maximum(least - values, 0)[:, None]) @ vectors.swapaxes(1, 2)
    return np.asarray(matrices + units * (extra + extra.swapaxes(1, 2)) / 2)


def kept_level(matrices: Floats, flat: Floats, spread: Floats) -> Floats:
    """With gaps, each state would near zero at its own pace where the data is flat, and the quickest be favoured."""
    return raised(matrices, _COLLAPSED_SHARE, flat, spread) if flat.size else matrices


def filled(matrices: Floats, old: Floats, means: Floats, spread: Floats) -> Floats:
    """Gives each matrix a little variance in any direction in which its points have none."""
    d, variances = matrices.shape[1], matrices.diagonal(0, 1, 2)
    if np.count_nonzero(collapsed := is_collapsed(variances, means, spread)):
        given_the_rest = 1 / abs(np.linalg.inv(old).diagonal(0, 1, 2))
        variances = np.where(collapsed, least_variances(given_the_rest, spread), variances)
        matrices = np.where(collapsed[:, :, None] | collapsed[:, None], variances[:, None] * np.eye(d), matrices)
    # The other eigenvalues of a correlation matrix multiply to less than e.
    if determinants_exceed(matrices.ravel(), d, 3 * _FLAT):
        return matrices
    sds, units = np.sqrt(variances), np.sqrt(np.outer(spread, spread))
    correlations = matrices / sds[:, :, None] / sds[:, None]
    for i in np.flatnonzero(np.linalg.eigvalsh(correlations)[:, 0] < _FLAT):
        values, vectors = np.linalg.eigh(correlations[i])
        # In units of the data's spread, so that a direction that all states lack favours none of them.
        flat = np.linalg.qr(vectors[:, values < _FLAT] * (np.sqrt(spread) / sds[i])[:, None])[0]
        amount = min(_COLLAPSED_SHARE, np.linalg.eigvalsh(flat.T @ (old[i] / units) @ flat)[0])
        amount = max(amount, 0.1 * _FLAT * (abs(flat).max(axis=1) ** 2 @ (variances[i] / spread)))
        matrices[i] = raised(matrices[i : i + 1], amount, flat, spread)[0]
    return matrices
