"""Held-out CCA of 100 samples, at every width from 1 to 200 and at a few beyond.

    python benchmarks/cca_widths.py

Each figure is the mean of five draws of Gaussian data.
"""

import numpy as np
from timing import row

import smallsight as ss

SAMPLES, DRAWS = 100, 5
SHOWN = (20, 40, 41, 70, 80, 100, 200, 1000)


def scores(width: int, seed: int) -> list[float]:
    """Against an invertible map, between two noisy views of one signal, and against other data."""
    random = np.random.default_rng([width, seed])
    x, unrelated, noise = random.normal(size=(3, SAMPLES, width))
    signal = random.normal(size=(SAMPLES, 10))
    view = signal @ random.normal(size=(10, width)) + noise
    wide_view = signal @ random.normal(size=(10, 500)) + random.normal(size=(SAMPLES, 500))
    mapped = x @ random.normal(size=(width, width))
    return [ss.cca(x, mapped), ss.cca(view, wide_view), ss.cca(x, unrelated)]


def main() -> None:
    means = {}
    for width in sorted({*range(1, 201), *SHOWN}):
        means[width] = np.mean([scores(width, seed) for seed in range(DRAWS)], axis=0)
    row("Features", *SHOWN)
    for index, name in enumerate(["An invertible map", "A shared signal", "Unrelated data"]):
        row(name, *(f"{means[width][index]:z.2f}" for width in SHOWN))
    steps = np.diff([means[width][0] for width in range(1, 201)])
    print(f"\nThe largest step from one width to the next, for the map: {abs(steps).max():.3f}")


if __name__ == "__main__":
    main()
