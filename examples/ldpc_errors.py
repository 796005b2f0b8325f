"""Plots a code's frame error rate against the noise: python ldpc_errors.py PICTURE.png [CODE.alist]"""

import sys

import numpy as np
from matplotlib.figure import Figure

import sepset

rng = np.random.default_rng(0)
if len(sys.argv) > 2:
    checks = sepset.read_alist(sys.argv[2])
else:  # Gallager's construction: each bit is in three checks, and each check has six bits.
    band = np.kron(np.eye(84), np.ones(6))
    checks = np.vstack([rng.permutation(band, axis=1) for _ in range(3)])

rates, errors = np.linspace(0.04, 0.1, 7), []
for rate in rates:
    flipped = rng.random((500, checks.shape[1])) < rate  # The word of zeros meets every check, so that is sent.
    decoded = sepset.decode_ldpc(checks, np.where(flipped, -1, 1) * np.log((1 - rate) / rate))
    errors.append(decoded.bits.any(axis=1).mean())

figure = Figure(figsize=(5, 3.5), layout="tight")
axes = figure.add_subplot(xlabel="share of bits flipped", ylabel="frame error rate", yscale="log")
axes.plot(rates, np.where(errors, errors, np.nan), "o-")
figure.savefig(sys.argv[1])
