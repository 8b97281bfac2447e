"""Explaining images with any model."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

from smallsight.adapters.opening import open_model
from smallsight.adapters.ours import OurModel, as_whole, is_ours
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.images import OnError, Source, measure
from smallsight.errors import ImageError, InputError, require_whole
from smallsight.models.base import PyramidModel
from smallsight.patches.crops import CropEvaluator
from smallsight.patches.explanation import Criteria, Explanation
from smallsight.patches.search import Search, SearchedExplanation
from smallsight.patches.ullman import find_mircs
from smallsight.pixels import Array
from smallsight.progress import track

USUAL_CALLS, MOST_CALLS = 120, 20_000  # by default: for a network of 224x224 pixels, and for any
FEWEST_CALLS = 10


def explain(
    model: Any,
    image: Source,
    label: Any = None,
    *,
    q: float = 0.5,
    rule: str = "stable",
    budget: int | None = None,
    ullman: bool = False,
    classes: Sequence[Any] | None = None,
    size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
) -> Explanation:
    """The smallest pieces of an image from which a model recognizes it.

    Parameters
    ----------
    model
        One of ours, fitted or loaded or its path; ``"timm:NAME"``; a torch module; the path of an
        ONNX file; or a function from an array of images (N, H, W[, 3]) to logits or probabilities.
    label
        The class to explain; by default the predicted one.
    q
        The confidence above which a patch counts as recognizable.
    rule
        The MRP's size is the smallest from which all larger sizes are right too (``"stable"``),
        or the smallest that is right (``"literal"``, the paper's).
    budget
        The most crops that a model without patches is asked about; by default, by its input size.
    ullman
        Also look for Ullman's MIRCs, as ``mircs``, with a budget of their own.
    classes, size, mean, std
        For a model that does not carry them: its class names, the size to which crops are resized,
        and the normalization of pixels that run from 0 to 1.

    Returns
    -------
    An explanation with ``mrp``, ``proven``, ``cmircs`` and ``confidence_by_size``.
    """
    opened = open_model(model, classes, size=size, mean=mean, std=std)
    explainer = Explainer(opened, label, Criteria(q, rule), budget, ullman)
    return measure(image, explainer.explain)


@dataclass
class Explainer:
    model: OurModel | WholeImageModel
    label: Any = None
    criteria: Criteria = Criteria()  # noqa: RUF009 (it is frozen)
    budget: int | None = None
    ullman: bool = False

    def __post_init__(self) -> None:
        require_whole("budget", FEWEST_CALLS if self.budget is None else self.budget, FEWEST_CALLS)
        self.whole = as_whole(self.model)
        # A blend's own pyramid leaves its fractal half out, so its crops can be searched instead.
        is_searched = self.budget is not None and getattr(self.model, "kind", "") == "blend"
        self.patches = (
            self.model if isinstance(self.model, PyramidModel) and not is_searched else None
        )
        if is_ours(self.model):  # so that a wrong label is refused before any image is read
            class_index(self.whole.classes or (), self.label)

    def explain(self, image: Array) -> Explanation:
        pixels = self.whole.read(image) if self.ullman or self.patches is None else image
        if self.patches is None:
            found = self.whole.with_reading(partial(self._search, pixels), pixels)
        else:
            found = next(self._from_pyramids([self.patches.read(image)]))
        if self.ullman:
            found.mircs = self.whole.with_reading(partial(self._mircs, pixels, found.index), pixels)
        return found

    def stream(
        self, images: Sequence[Source], on_error: OnError | None = None
    ) -> Iterator[tuple[int, Explanation]]:
        """Yield ``(index, explanation)`` in order."""
        if self.patches is not None and not self.ullman:
            yield from self.patches.stream(self._from_pyramids, images, on_error)
            return
        # With one image, the progress shown is that of its search.
        for index in track(range(len(images)), "Explaining", len(images)) if images[1:] else [0]:
            try:
                yield index, measure(images[index], self.explain, f"image {index}")
            except ImageError as error:
                if on_error is None:
                    raise
                on_error(error)

    def _from_pyramids(self, prepared: Iterable[Array]) -> Iterator[Explanation]:
        assert self.patches is not None
        index = class_index(self.patches.classes_.tolist(), self.label)
        return self.patches.explanations(prepared, self.criteria, repeat(index))

    def _search(self, image: Array) -> Explanation:
        index = (
            None if self.label is None else class_index(self.whole.class_list(image), self.label)
        )
        predicted = self.whole.decide(image) if self.whole.decide else None
        search = Search(
            CropEvaluator(self.whole, image, index, self.criteria.q, self._calls(image), predicted)
        )
        search.run(self.criteria.rule)
        return SearchedExplanation(search, self.whole.class_list(image), self.criteria)

    def _mircs(self, image: Array, index: int) -> Any:
        evaluator = CropEvaluator(self.whole, image, index, self.criteria.q, self._calls(image))
        return find_mircs(evaluator, max(self.whole.size or image.shape[:2]))

    def _calls(self, image: Array) -> int:
        usual = USUAL_CALLS * 224**2 / (self.whole.pixels(image) * self.whole.cost)
        return self.budget or int(min(max(usual, USUAL_CALLS), MOST_CALLS))


def class_index(classes: Sequence[Any], label: Any) -> int | None:
    """By its name or, as with ImageNet's "tabby, tabby cat", by one of its names."""
    if label is None:
        return None
    names = [str(name) for name in classes]
    if str(label) in names:
        return names.index(str(label))
    found = [i for i, name in enumerate(names) if str(label).lower() in name.lower().split(", ")]
    if len(found) == 1:
        return found[0]
    is_index = str(label).isdecimal() and not any(name.isdecimal() for name in names)
    if is_index and not found and int(label) < len(names):
        return int(label)
    close = [names[i] for i in found] or difflib.get_close_matches(str(label), names, 5, 0.3)
    known = (
        f"it has {', '.join(map(repr, names))}" if len(names) <= 12 else f"the closest are {close}"
    )
    raise InputError(f"the model has no class {label!r}; {known}")
