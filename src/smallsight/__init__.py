"""Image classifiers that train on a CPU, say how good they are, and show what decides them.

Each name is imported on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from smallsight.data.images import read_image as read_image
    from smallsight.errors import ImageError as ImageError
    from smallsight.errors import InputError as InputError
    from smallsight.evaluation.explaining import explain as explain
    from smallsight.evaluation.probing import compare_layers as compare_layers
    from smallsight.evaluation.probing import probe as probe
    from smallsight.export.verified import export_onnx as export_onnx
    from smallsight.fractal.dimension import fractal_dimension as fractal_dimension
    from smallsight.fractal.lacunarity import lacunarity as lacunarity
    from smallsight.fractal.zfrac import dimension_maps as dimension_maps
    from smallsight.fractal.zfrac import zfrac as zfrac
    from smallsight.models.estimators import AutoClassifier as AutoClassifier
    from smallsight.models.estimators import CNNClassifier as CNNClassifier
    from smallsight.models.estimators import FractalClassifier as FractalClassifier
    from smallsight.models.estimators import FractalFeatures as FractalFeatures
    from smallsight.models.estimators import PatchClassifier as PatchClassifier
    from smallsight.models.loading import load as load
    from smallsight.report.figure import save_figure as save_figure
    from smallsight.similarity.cca import cca as cca
    from smallsight.similarity.cka import cka as cka
    from smallsight.similarity.peaks import similarity_score as similarity_score

_HOMES = {
    "save_figure": "report.figure",
    "CNNClassifier": "models.estimators",
    "cka": "similarity.cka",
    "cca": "similarity.cca",
    "similarity_score": "similarity.peaks",
    "probe": "evaluation.probing",
    "compare_layers": "evaluation.probing",
    "AutoClassifier": "models.estimators",
    "FractalClassifier": "models.estimators",
    "FractalFeatures": "models.estimators",
    "ImageError": "errors",
    "InputError": "errors",
    "PatchClassifier": "models.estimators",
    "dimension_maps": "fractal.zfrac",
    "explain": "evaluation.explaining",
    "export_onnx": "export.verified",
    "fractal_dimension": "fractal.dimension",
    "lacunarity": "fractal.lacunarity",
    "load": "models.loading",
    "read_image": "data.images",
    "zfrac": "fractal.zfrac",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
