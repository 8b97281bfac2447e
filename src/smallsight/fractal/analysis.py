"""All the measurements of one image, as the command line prints them and the report shows them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from smallsight.errors import require_whole
from smallsight.fractal.dimension import fit_dimension, threshold_for
from smallsight.fractal.dimension_fit import DimensionFit
from smallsight.fractal.foreground import is_line_drawing
from smallsight.fractal.lacunarity import LacunarityCurve, measure_lacunarity, trace_lacunarity
from smallsight.fractal.multifractal import MultifractalSpectrum, fit_spectrum
from smallsight.fractal.scaling import as_scales
from smallsight.fractal.specimen import Specimen, Threshold, prepare, require_threshold
from smallsight.pixels import Array


@dataclass(frozen=True)
class Settings:
    """How a series of images is measured. The first five are as for ``measure_dimension``."""

    method: str = "auto"
    foreground: str = "auto"
    threshold: Threshold = "auto"
    region: Array | None = None
    scales: list[int] | None = None
    box: int = 8
    """The side of lacunarity's box."""
    with_curve: bool = False
    with_spectrum: bool = False
    shared_foreground: str | None = None
    """The foreground of every set that is not a line drawing, once the series has settled it."""

    def __post_init__(self) -> None:
        require_threshold(self.threshold)
        threshold_for(self.method, self.threshold)
        as_scales(self.scales)
        require_whole("--box", self.box, 1)


class Analysis(NamedTuple):
    """The measurements of one image or volume."""

    fit: DimensionFit
    box: int
    lacunarity: float
    curve: LacunarityCurve | None
    spectrum: MultifractalSpectrum | None

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        record = self.fit.as_dict() | {"lacunarity": self.lacunarity, "box": self.box}
        if self.curve is not None:
            record["lacunarity_by_size"] = self.curve.table()
        if self.spectrum is not None:
            record["multifractal"] = self.spectrum.as_dict()
        return record


def prepare_in_series(image: Array, settings: Settings) -> tuple[Specimen, bool]:
    """Prepare an image, and tell whether its foreground was a guess that the series must share.

    A line drawing shows plainly which pixels are the figure. Pores and grains do not, and a guess
    for each image would measure the pores of one and the solid of the next.
    """
    threshold = threshold_for(settings.method, settings.threshold)
    specimen = prepare(image, settings.foreground, threshold, settings.region)
    shared = settings.shared_foreground
    is_given = settings.foreground != "auto" or image.dtype == bool
    if is_given or specimen.foreground in (None, shared):
        return specimen, False
    if not specimen.values.any() or is_line_drawing(specimen.values, specimen.region):
        return specimen, False
    if shared is None:
        return specimen, True
    return prepare(image, shared, threshold, settings.region), False


def analyze(specimen: Specimen, settings: Settings) -> Analysis:
    """Measure a prepared image or volume."""
    fit = fit_dimension(specimen, settings.method, settings.scales)
    lacunarity = float(measure_lacunarity(specimen, [settings.box])[0])
    curve = trace_lacunarity(specimen) if settings.with_curve else None
    spectrum = fit_spectrum(specimen, scales=settings.scales) if settings.with_spectrum else None
    return Analysis(fit, settings.box, lacunarity, curve, spectrum)
