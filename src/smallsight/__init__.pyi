from .data.images import read_image as read_image
from .data.volumes import read_volume as read_volume
from .errors import ImageError as ImageError
from .errors import InputError as InputError
from .explaining.explain import explain as explain
from .export.verified import export_onnx as export_onnx
from .fractal.dimension import fractal_dimension as fractal_dimension
from .fractal.dimension import measure_dimension as measure_dimension
from .fractal.lacunarity import lacunarity as lacunarity
from .fractal.lacunarity import lacunarity_curve as lacunarity_curve
from .fractal.multifractal import multifractal_spectrum as multifractal_spectrum
from .fractal.zfrac import dimension_maps as dimension_maps
from .fractal.zfrac import zfrac as zfrac
from .models.estimators import AutoClassifier as AutoClassifier
from .models.estimators import CNNClassifier as CNNClassifier
from .models.estimators import FractalClassifier as FractalClassifier
from .models.estimators import FractalFeatures as FractalFeatures
from .models.estimators import PatchClassifier as PatchClassifier
from .models.loading import load as load
from .probing.probe import compare_layers as compare_layers
from .probing.probe import probe as probe
from .report.figure import save_figure as save_figure
from .similarity.cca import cca as cca
from .similarity.cka import cka as cka
from .similarity.peaks import similarity_score as similarity_score

__version__: str
