"""Lacunarity: how unevenly an image's mass is spread (Allain and Cloitre's gliding box)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from smallsight.errors import ImageError, InputError, require_whole
from smallsight.fractal.result import Measurement
from smallsight.fractal.scaling import powers
from smallsight.fractal.specimen import Specimen, Threshold, prepare
from smallsight.pixels import Array, to_kernel_type

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BAND_PIXELS = 1 << 16  # worked on at a time, so that they stay in cache


@dataclass(frozen=True, eq=False, repr=False)
class LacunarityCurve(Measurement):
    """What :func:`smallsight.lacunarity_curve` returns.

    Attributes
    ----------
    sizes
        The boxes' sides in pixels.
    lacunarity
        The value at each size.
    """

    sizes: Array
    lacunarity: Array

    def summary(self) -> str:
        return (
            f"Lacunarity of {self.subject()}, from {self.lacunarity[0]:.3f} at {self.sizes[0]} px "
            f"to {self.lacunarity[-1]:.3f} at {self.sizes[-1]} px"
        )

    def columns(self) -> dict[str, Array]:
        return {"size": self.sizes, "lacunarity": self.lacunarity}

    def plot(self) -> Figure:
        """Lacunarity against box size, on logarithmic axes."""
        from smallsight.plots.fractal import lacunarity_figure

        return lacunarity_figure(self.sizes, self.lacunarity)


def lacunarity(
    image: ArrayLike,
    box: int = 8,
    foreground: str = "auto",
    *,
    threshold: Threshold = "auto",
    region: ArrayLike | None = None,
) -> float:
    """E[M^2] / E[M]^2, where M is the mass in a box at every position in the image.

    Mass is the number of pixels of a set, or else the summed brightness, counted from the darkest
    pixel where that is negative. An even image gives 1, and gaps raise it.

    Parameters
    ----------
    image, foreground, threshold, region
        As for :func:`smallsight.measure_dimension`. Only boxes wholly inside the region count.
    box
        The side of the square, or of the cube in a volume, in pixels.

    Examples
    --------
    >>> lacunarity(np.eye(4, dtype=bool), box=1)
    4.0
    """
    require_whole("box", box, 1)
    return float(measure_lacunarity(prepare(image, foreground, threshold, region), [box])[0])


def lacunarity_curve(
    image: ArrayLike,
    boxes: Sequence[int] | None = None,
    foreground: str = "auto",
    *,
    threshold: Threshold = "auto",
    region: ArrayLike | None = None,
) -> LacunarityCurve:
    """:func:`lacunarity` at several sizes of box.

    Parameters
    ----------
    image, foreground, threshold, region
        As for :func:`smallsight.measure_dimension`.
    boxes
        The sides in pixels. By default 1, 2, 4, ... up to half the shortest side, as far as they
        fit in the region.

    Returns
    -------
    LacunarityCurve
        The sizes and their values, with ``.table()`` and ``.plot()``.

    Examples
    --------
    >>> lacunarity_curve(np.indices((8, 8)).sum(axis=0) % 2 == 0).lacunarity.tolist()
    [2.0, 1.0, 1.0]
    """
    if boxes is not None and (np.ndim(boxes) != 1 or len(boxes) == 0):
        raise InputError(f"boxes must be a list of sizes, such as [2, 4, 8]; got {boxes!r}")
    for box in [] if boxes is None else boxes:
        require_whole("each box", box, 1)
    return trace_lacunarity(prepare(image, foreground, threshold, region), boxes)


def trace_lacunarity(specimen: Specimen, boxes: Sequence[int] | None = None) -> LacunarityCurve:
    """:func:`lacunarity_curve`, for an image that is already prepared."""
    if boxes is None:
        usual = powers(2, 1, max(min(specimen.values.shape) // 2, 1))
        boxes = [box for box in usual if _fits(specimen.region, box)]
    sizes = sorted(set(map(int, boxes)))
    values = measure_lacunarity(specimen, sizes)
    return LacunarityCurve(specimen.foreground, specimen.threshold, np.array(sizes), values)


def measure_lacunarity(specimen: Specimen, boxes: Sequence[int]) -> Array:
    """The lacunarity of a prepared image at each size in ``boxes``."""
    shape = specimen.values.shape
    if max(boxes) > min(shape):
        raise ImageError(
            f"the image is {'x'.join(map(str, shape[::-1]))} pixels; a gliding box of {max(boxes)} "
            f"needs at least {'x'.join([str(max(boxes))] * len(shape))}"
        )
    mass = to_kernel_type(specimen.values)
    if mass.dtype.kind == "f" and (darkest := mass.min()) < 0:
        mass = mass - darkest
    return np.array([_gliding_box(mass, specimen.region, int(box)) for box in boxes])


def _gliding_box(mass: Array, region: Array | None, box: int) -> float:
    masses = _box_sums(mass, box)
    if region is not None:
        masses = (sums[inside] for sums, inside in zip(masses, _inside(region, box), strict=True))
    positions, total, squares = 0, 0.0, 0.0
    for sums in masses:
        if sums.size:
            positions += sums.size
            total += cv2.sumElems(sums)[0]
            squares += cv2.norm(sums, cv2.NORM_L2SQR)
    if positions == 0:
        raise ImageError(f"the region is too narrow to hold a gliding box of {box}")
    return squares * positions / total**2 if total else 1.0


def _inside(region: Array, box: int) -> Iterator[Array]:
    """Whether the box lies wholly in the region, in the pieces that ``_box_sums`` gives."""
    return (sums == box**region.ndim for sums in _box_sums(region.view(np.uint8), box))


def _fits(region: Array | None, box: int) -> bool:
    return region is None or any(inside.any() for inside in _inside(region, box))


def _box_sums(mass: Array, box: int) -> Iterator[Array]:
    """The mass in the box at every position, a band of rows or a plane at a time."""
    if mass.ndim == 2:
        band = max(BAND_PIXELS // mass.shape[1], 4 * box)
        for top in range(0, len(mass) - box + 1, band):
            yield _square_sums(mass[top : top + band + box - 1], box)
        return
    slab: Any = mass[: box - 1].sum(axis=0, dtype=np.float64)
    for front in range(len(mass) - box + 1):
        slab += mass[front + box - 1]
        yield _square_sums(slab, box)
        slab -= mass[front]


def _square_sums(plane: Array, box: int) -> Array:
    sums = cv2.boxFilter(plane, cv2.CV_64F, (box, box), anchor=(0, 0), normalize=False)
    return sums[: plane.shape[0] - box + 1, : plane.shape[1] - box + 1]
