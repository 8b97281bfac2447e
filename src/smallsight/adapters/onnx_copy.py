"""Keeping an ONNX copy of a named timm network, which later runs without torch.

Importing torch and timm takes longer than explaining a photo. The copy has the same float32
weights, and is used only while those weights and both libraries are the ones it was made from.
"""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from huggingface_hub import constants, try_to_load_from_cache

from smallsight import __version__
from smallsight.adapters.class_names import as_class_list
from smallsight.adapters.scores import ScoreReader
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.preprocessing import Preprocessing
from smallsight.graph.runtime import lazy_session
from smallsight.outputs import write_bytes
from smallsight.parallel import ordered_map
from smallsight.pixels import Array

if TYPE_CHECKING:
    from smallsight.adapters.torch_module import TorchAdapter

log = logging.getLogger(__name__)

WEIGHTS_FILE, METADATA_KEY = "model.safetensors", "smallsight"
MOST_WEIGHTS = 100_000_000  # a larger network's own time dwarfs the imports, and it fills the disk
TOLERANCE = 1e-3  # between the copy's logits and the network's


@dataclass
class OnnxCopy:
    """Called with crops, it gives their logits, of shape (crops, classes)."""

    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxCopy, (self.content,)  # without the sessions, which cannot be pickled

    @lazy_session
    def session(self) -> bytes:
        return self.content

    @cached_property
    def about(self) -> dict[str, Any]:
        """The network's ``repository``, ``origin``, ``preprocessing`` and ``classes``."""
        return dict(json.loads(self.session.get_modelmeta().custom_metadata_map[METADATA_KEY]))

    def __call__(self, crops: Sequence[Array]) -> Array:
        preprocessing = Preprocessing(**self.about["preprocessing"])

        def logits(crop: Array) -> Array:
            planes = np.ascontiguousarray(preprocessing(crop).transpose(2, 0, 1))
            return self.session.run(None, {"image": planes[None]})[0]

        return np.concatenate(list(ordered_map(logits, crops)))

    def as_whole(self, name: str) -> WholeImageModel:
        about = self.about
        return WholeImageModel(
            name,
            self,
            size=about["preprocessing"]["size"],
            classes=as_class_list(about["classes"]) if about["classes"] else None,
            reader=ScoreReader(hints={"": "logits"}),
        )


def find_copy(name: str) -> OnnxCopy | None:
    """The copy that an earlier run kept, if it is whole and current."""
    try:
        copy = OnnxCopy(_path(name).read_bytes())
        is_current = copy.about["origin"] == _origin(copy.about["repository"])
    except Exception:  # the file or timm is missing, or onnxruntime finds the file damaged
        return None
    return copy if is_current else None


def make_copy(adapter: TorchAdapter) -> OnnxCopy | None:
    """Convert a network and keep the result. None says that it has to stay in torch."""
    network: Any = adapter.module
    repository = network.pretrained_cfg.get("hf_hub_id")
    is_small = sum(weights.numel() for weights in network.parameters()) <= MOST_WEIGHTS
    if not (is_small and repository and (origin := _origin(repository))):
        return None
    about = {
        "repository": repository,
        "origin": origin,
        "preprocessing": asdict(adapter.preprocessing),
        "classes": adapter.class_names(network.num_classes),
    }
    path = _path(adapter.name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        copy = OnnxCopy(adapter.to_onnx({METADATA_KEY: json.dumps(about)}))
        if not _agrees(copy, adapter):
            return None
        write_bytes(path, copy.content)
    except Exception:  # the cache is read-only, or ONNX lacks one of the network's operators
        return None
    log.info("keeping an ONNX copy of %s in %s, to start sooner next time", adapter.name, path)
    return copy


def _path(name: str) -> Path:
    return Path(constants.HF_ASSETS_CACHE, "smallsight", f"{name}.onnx")


def _origin(repository: str) -> list[str] | None:
    """What a copy depends on, or None where the weights are not in the hub's cache.

    The path of the weights names their revision.
    """
    weights = try_to_load_from_cache(repository, WEIGHTS_FILE)
    return [weights, version("timm"), __version__] if isinstance(weights, str) else None


def _agrees(copy: OnnxCopy, adapter: TorchAdapter) -> bool:
    """Tracing can fix a branch unnoticed, so both are tried on images that were not traced."""
    crops = list(np.random.default_rng(0).random((2, 48, 48, 3), np.float32))
    found, expected = copy(crops), adapter.scores(crops).numpy()
    return found.shape == expected.shape and np.allclose(found, expected, atol=TOLERANCE)
