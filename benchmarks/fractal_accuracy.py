"""The error of the dimension on shapes whose dimension is known, at random sizes and angles.

PYTHONPATH=tests python benchmarks/fractal_accuracy.py
"""

from collections.abc import Callable

import cv2
import fractals
import numpy as np
import shapes
from timing import row

import smallsight as ss

TRIALS = 100
RANDOM = np.random.default_rng(1)


def between(least: int, greatest: int) -> int:
    return int(RANDOM.integers(least, greatest + 1))


def koch(width: int = 1, edge: int = cv2.LINE_8) -> np.ndarray:
    return fractals.koch(between(300, 1200), between(0, 359), between(5, 7), width, edge)


def ellipse(width: int) -> np.ndarray:
    radius = between(40, 300)
    return fractals.ellipse((radius, between(radius // 3, radius)), between(0, 179), width)


def enlarged(cells: np.ndarray) -> np.ndarray:
    side = between(len(cells), 1000)
    return cv2.resize(cells.astype(np.uint8), (side, side), interpolation=cv2.INTER_NEAREST) > 0


def vicsek() -> np.ndarray:
    pattern = (fractals.CROSS, fractals.SALTIRE)[between(0, 1)]
    return enlarged(fractals.repeat(pattern, between(4, 6)))


SHAPES: dict[str, tuple[float, Callable[[], np.ndarray]]] = {
    "Line": (1, lambda: shapes.line(between(100, 1000), between(0, 90))),
    "Ellipse": (1, lambda: ellipse(1)),
    "Ellipse, line 5 px wide": (1, lambda: ellipse(3)),
    "Filled ellipse": (2, lambda: ellipse(-1) > 0),
    "Koch curve": (fractals.KOCH, koch),
    "Koch curve, antialiased": (fractals.KOCH, lambda: koch(edge=cv2.LINE_AA)),
    "Koch curve, JPEG of quality 20 to 95": (
        fractals.KOCH,
        lambda: fractals.as_jpeg(255 - koch(), between(20, 95)),
    ),
    "Koch curve, line 3 px wide": (fractals.KOCH, lambda: koch(2)),
    "Koch curve, line 5 px wide": (fractals.KOCH, lambda: koch(3)),
    "Vicsek fractal": (fractals.VICSEK, vicsek),
    "Sierpinski triangle": (np.log2(3), lambda: shapes.equilateral_triangle(between(128, 800))),
    "Sierpinski carpet": (np.log(8) / np.log(3), lambda: enlarged(shapes.carpet(between(4, 6)))),
}


def main() -> None:
    row("Shape", "Dimension", "Mean error", "Worst", "Within 0.05", "In the interval", "`grid`")
    for name, (truth, draw) in SHAPES.items():
        errors, covered, textbook = [], [], []
        for _ in range(TRIALS):
            picture = draw()
            fit = ss.measure_dimension(picture)
            errors.append(fit.dimension - truth)
            covered.append(fit.interval is not None and fit.interval[0] <= truth <= fit.interval[1])
            textbook.append(ss.fractal_dimension(picture, "grid") - truth)
        row(
            name,
            f"{truth:.3f}",
            f"{np.mean(errors):+.3f}",
            f"{max(errors, key=abs):+.3f}",
            f"{np.mean(np.abs(errors) <= 0.05):.0%}",
            f"{np.mean(covered):.0%}",
            f"{np.mean(textbook):+.3f}",
        )


if __name__ == "__main__":
    main()
