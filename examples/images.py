"""Denoises one synthetic picture and segments another, by graph cuts.

Run `python examples/images.py images.png`. It needs matplotlib.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import sepset

rng = np.random.default_rng(0)
y, x = np.mgrid[-1:1:160j, -1:1:160j]


def most_probable_labels(log_unary, smoothness):
    """Each pair of equal neighbours adds `smoothness` to the log score."""
    grid = sepset.FactorGraph.grid(log_unary, smoothness * np.eye(log_unary.shape[-1]))
    best = sepset.infer(grid, method=sepset.GraphCut()).most_probable()
    return best.to_numpy().reshape(log_unary.shape[:2])


# Two states, so the cut is the exact optimum. One pixel in five is flipped.
flower = np.hypot(x, y) < 0.6 + 0.22 * np.cos(5 * np.arctan2(y, x))
speckled = flower ^ (rng.random(flower.shape) < 0.2)
denoised = most_probable_labels(np.log(np.where(speckled[..., None] == [False, True], 0.8, 0.2)), 1.2)

# Four states, so it is alpha-expansion. Each region has a colour, under Gaussian noise.
colours = np.array([[0.45, 0.7, 0.95], [0.3, 0.6, 0.3], [0.95, 0.8, 0.25], [0.7, 0.3, 0.25]])
house = (abs(x + 0.3) < 0.3) & (y > abs(x + 0.3) - 0.3) & (y < 0.55)
regions = np.select([house, np.hypot(x - 0.5, y + 0.55) < 0.25, y > 0.35 + 0.1 * np.sin(4 * x)], [3, 2, 1])
photo = colours[regions] + rng.normal(0, 0.3, (*regions.shape, 3))
segments = most_probable_labels(-((photo[..., None, :] - colours) ** 2).sum(axis=-1) / (2 * 0.3**2), 1.5)

print(f"denoising: {np.mean(denoised != flower):.1%} of pixels wrong")
print(f"segmenting: {np.mean(segments != regions):.1%} of pixels wrong")

pictures = {"noisy": speckled, "denoised": denoised, "photo": photo.clip(0, 1), "segmented": colours[segments]}
figure = Figure((8, 2.3), layout="constrained")
for axes, (title, picture) in zip(figure.subplots(1, 4), pictures.items()):
    axes.imshow(picture, cmap="gray_r", interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "images.png")
