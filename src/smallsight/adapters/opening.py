"""From whatever names a model to one that can be asked.

Each kind of model is imported only when it is met, so that a command loads one library.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smallsight.adapters.class_names import as_class_list
from smallsight.adapters.function import function_as_whole
from smallsight.adapters.names import name_to_copy, names_network
from smallsight.adapters.scores import ScoreReader
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.errors import InputError, require_extra

if TYPE_CHECKING:
    from smallsight.model.model import Model

TORCH_SUFFIXES = (".pt", ".pt2", ".pth", ".ckpt")


def open_model(
    source: Any,
    classes: Any = None,
    *,
    output: str | int | None = None,
    scores: str | None = None,
    **given: Any,
) -> Model | WholeImageModel:
    """One of smallsight's models as it is, and any other wrapped.

    The parameters are those of ``explain``; ``given`` is ``transform``, ``size``, ``mean`` and
    ``std``.
    """
    source = getattr(source, "model_", source)  # of a fitted estimator
    source = source.model if hasattr(source, "write_report") else source  # of a training
    is_told = any(each is not None for each in (output, scores, *given.values()))
    found = _open(source, given, is_told, needs_head=scores is None and output is None)
    if not isinstance(found, WholeImageModel):
        if is_told or classes is not None:
            raise InputError("a smallsight model has its own classes and preprocessing; give none")
        return found
    if classes is not None:
        found.classes = as_class_list(classes)
    if output is not None or scores is not None:
        found.reader = replace(found.reader, output=output, stated=scores)
    return found


def _open(
    source: Any, given: dict[str, Any], is_told: bool, needs_head: bool
) -> Model | WholeImageModel:
    if isinstance(source, WholeImageModel):
        return source
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(source).suffix.lower() == ".onnx":
        return _open_onnx(Path(source), given, is_told)
    is_torch = any(hasattr(source, each) for each in ("named_parameters", "image_processor"))
    if names_network(source) if is_path else is_torch:
        return _open_torch(source, given, is_told, needs_head)
    if is_path and Path(source).suffix.lower() in TORCH_SUFFIXES:
        raise InputError(
            f"{source} is a torch file, and loading one can run code; load it yourself and pass "
            "the module to smallsight.explain, or export it as ONNX"
        )

    from smallsight.model.loading import load
    from smallsight.model.model import Model

    if is_path:
        return load(source)
    if isinstance(source, Model):
        return source
    if not callable(source):
        raise InputError(
            "expected a trained model, its path, 'timm:NAME', a torch module or a function; "
            f"this {type(source).__name__} holds none"
        )
    return function_as_whole(source, given)


def _open_onnx(path: Path, given: dict[str, Any], is_told: bool) -> WholeImageModel:
    from smallsight.adapters.onnx_session import OnnxSession

    session = OnnxSession(path)
    if session.producer != "smallsight":
        from smallsight.adapters.onnx_file import onnx_as_whole

        return onnx_as_whole(session, given)
    if is_told:
        raise InputError("a smallsight model has its own preprocessing and output; give none")
    from smallsight.adapters.ours import exported_as_whole

    return exported_as_whole(session)


def _open_torch(
    source: Any, given: dict[str, Any], is_told: bool, needs_head: bool
) -> WholeImageModel:
    require_extra("torch", "torch", "a torch network")
    name = None if is_told else name_to_copy(source)
    if name:
        from smallsight.adapters.onnx_copy import find_copy, make_copy

        if copy := find_copy(name):
            return copy.as_whole(name)

    from smallsight.adapters.libraries import lacks_head, meaning_of_scores
    from smallsight.adapters.torch_module import TorchAdapter

    adapter = TorchAdapter(source, **given)
    if needs_head and lacks_head(adapter.module):
        raise InputError(
            f"{adapter.name} has no classifier, so it gives features and no class scores; "
            "explain needs weights with one, and probe shows what features encode"
        )
    meaning = meaning_of_scores(adapter.module)
    if name and meaning == "logits" and (copy := make_copy(adapter)):
        return copy.as_whole(name)
    return WholeImageModel(
        adapter.name,
        adapter.scores,
        size=adapter.preprocessing.size,
        name_classes=adapter.class_names,
        fixed_batch=adapter.fixed_batch,
        reader=ScoreReader(hints={"": meaning, "logits": meaning}),
    )
