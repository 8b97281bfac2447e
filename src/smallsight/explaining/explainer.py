"""Explaining one image or many, by a model's own patch scores or by a search."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from smallsight.adapters.class_names import class_indices, label_parts
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.images import OnError, Source, measure
from smallsight.data.reading import path_of
from smallsight.errors import ImageError, InputError, require_whole
from smallsight.patches.crops import CropEvaluator
from smallsight.patches.explanation import Criteria, Explanation
from smallsight.patches.search import Search, SearchedExplanation
from smallsight.patches.ullman import Node, find_mircs, move_crops
from smallsight.pixels import Array
from smallsight.progress import track

if TYPE_CHECKING:
    from smallsight.model.model import Model

# The default budget: for a network of 224x224 pixels, and the most for a cheaper model. A larger
# one finds smaller patches and proves more of them, in proportionally more time.
USUAL_CALLS, MOST_CALLS = 120, 20_000
FEWEST_CALLS = 10  # the whole image and the controls take five


@dataclass
class Explainer:
    """An opened model with the choices of ``explain``. It can be pickled, for a cluster.

    Attributes
    ----------
    labels
        For image files by their paths, the label to explain in place of ``label``.
    whole
        The model as one that scores whole images.
    patches
        The model itself, if it scores all its patches at once and so needs no search.
    """

    model: Model | WholeImageModel
    label: Any = None
    criteria: Criteria = Criteria()  # noqa: RUF009 (it is frozen)
    budget: int | None = None
    ullman: bool = False
    labels: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.budget is not None:
            require_whole("budget", self.budget, FEWEST_CALLS)
        self.patches: Model | None = None
        if isinstance(self.model, WholeImageModel):
            self.whole = self.model
        else:
            self._adopt(self.model)
        if self.label is not None and self.whole.classes is not None:
            self._indices(self.whole.classes, self.label)  # a wrong one is refused before any work

    def _adopt(self, model: Model) -> None:
        """Take one of smallsight's own models."""
        from smallsight.adapters.ours import as_whole

        self.whole = as_whole(model)
        # A blend's own pyramid leaves its fractal half out, so its crops can be searched instead.
        is_searched = self.budget is not None and model.kind == "blend"
        if model.has_patches and not is_searched:
            self.patches = model

    def explain(self, image: Array, label: Any = None, is_file: bool = False) -> Explanation:
        """Explain pixels of shape (H, W) or (H, W, 3). ``label`` overrules the explainer's own."""
        label = self.label if label is None else label
        uses_patches, corner = self._uses_patches(label), (0, 0)
        if isinstance(self.model, WholeImageModel):
            pixels = self.whole.read(image)
        else:
            pixels = self.model.preprocessing(image, is_file)
            corner = self.model.preprocessing.corner(*image.shape[:2])
        if self.patches is not None and uses_patches:
            from smallsight.explaining.pyramids import explain_one

            prepared = self.patches.prepare(image, is_file, keep_pixels=True)
            found = explain_one(self.patches, prepared, self._index(label), self.criteria)
        else:
            found = self.whole.with_reading(partial(self._search, pixels, label, corner), pixels)
        if self.ullman:
            indices = found.indices if isinstance(found, SearchedExplanation) else [found.index]
            look = partial(self._mircs, pixels, indices)
            found.mircs, found.mircs_complete = self.whole.with_reading(look, pixels)
            move_crops(found.mircs, *corner)
        return found

    def stream(
        self, images: Sequence[Source], on_error: OnError | None = None
    ) -> Iterator[tuple[int, Explanation]]:
        """Yield ``(index, explanation)`` in order. Unusable images raise, or go to ``on_error``."""
        labels = [self.labels.get(path_of(image) or "", self.label) for image in images]
        if self.patches is not None and not self.ullman and all(map(self._uses_patches, labels)):
            from smallsight.explaining.pyramids import explain_all

            indices = list(map(self._index, labels))
            for index, found, _ in explain_all(
                self.patches, images, indices, self.criteria, on_error
            ):
                yield index, found
            return
        # With one image, the progress shown is that of its search.
        for index in track(range(len(images)), "Explaining", len(images)) if images[1:] else [0]:
            try:
                explain = partial(
                    self.explain, label=labels[index], is_file=bool(path_of(images[index]))
                )
                yield index, measure(images[index], explain, f"image {index}")
            except ImageError as error:
                if on_error is None:
                    raise
                on_error(error)

    def class_list(self, images: Iterable[Source]) -> list[Any]:
        """The model's classes. One that must be run to tell them gets the first usable image."""
        for image in images if self.whole.classes is None else ():
            try:
                return self.whole.class_list(measure(image, self.whole.read))
            except ImageError:
                continue  # it is named when its turn comes
        return list(self.whole.classes or ())

    def _uses_patches(self, label: Any) -> bool:
        """A score pyramid is read for one class; several as one label take a search."""
        return self.patches is not None and len(label_parts(label)) == 1

    def _indices(self, classes: Sequence[Any], label: Any) -> list[int]:
        indices = class_indices(classes, label)
        if len(indices) == len(classes) and not self.whole.is_multilabel:
            raise InputError("the label takes in all the model's classes; leave at least one out")
        return indices

    def _index(self, label: Any) -> int | None:
        return None if label is None else self._indices(self.whole.classes or (), label)[0]

    def _search(self, image: Array, label: Any, corner: tuple[int, int]) -> Explanation:
        """``corner`` is where ``image`` lies in the original, from which a region was cut."""
        indices = None if label is None else self._indices(self.whole.class_list(image), label)
        search = Search(self._evaluator(image, indices))
        search.run(self.criteria.rule)
        search.levels = [level.shifted(*corner) for level in search.levels]
        found = SearchedExplanation(search, self.whole.class_list(image), self.criteria)
        if self.whole.decide is not None:
            found.take_verdict(self.whole.decide(image))
            found.name_unknown(label is None)
        return found

    def _mircs(self, image: Array, indices: list[int]) -> tuple[list[Node], bool]:
        finest = max(self.whole.size or image.shape[:2])
        return find_mircs(self._evaluator(image, indices), finest)

    def _evaluator(self, image: Array, indices: list[int] | None) -> CropEvaluator:
        affordable = USUAL_CALLS * 224**2 / (self.whole.pixels(image) * self.whole.cost)
        budget = self.budget or int(min(max(affordable, USUAL_CALLS), MOST_CALLS))
        predicted = self.whole.decide(image).choice if self.whole.decide else None
        return CropEvaluator(self.whole, image, indices, self.criteria.q, budget, predicted)
