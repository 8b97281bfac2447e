"""Explaining one image or many, by a model's own patch scores or by a search."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, repeat
from typing import TYPE_CHECKING, Any

from smallsight.adapters.class_names import class_indices, label_parts
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.images import Encoded, OnError, Source, measure
from smallsight.errors import ImageError, InputError, require_whole
from smallsight.patches.crops import CropEvaluator
from smallsight.patches.explanation import Criteria, Explanation
from smallsight.patches.search import Search, SearchedExplanation
from smallsight.patches.ullman import Node, find_mircs
from smallsight.pixels import Array
from smallsight.progress import track

if TYPE_CHECKING:
    from smallsight.adapters.ours import OurModel
    from smallsight.models.base import PyramidModel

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

    model: "OurModel | WholeImageModel"
    label: Any = None
    criteria: Criteria = Criteria()  # noqa: RUF009 (it is frozen)
    budget: int | None = None
    ullman: bool = False
    labels: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.budget is not None:
            require_whole("budget", self.budget, FEWEST_CALLS)
        self.patches: PyramidModel | None = None
        if isinstance(self.model, WholeImageModel):
            self.whole = self.model
        else:
            self._adopt(self.model)
        if self.label is not None and self.whole.classes is not None:
            self._indices(self.whole.classes, self.label)  # a wrong one is refused before any work

    def _adopt(self, model: "OurModel") -> None:
        """Take one of smallsight's own models."""
        from smallsight.adapters.ours import as_whole
        from smallsight.models.base import PyramidModel

        self.whole = as_whole(model)
        # A blend's own pyramid leaves its fractal half out, so its crops can be searched instead.
        is_searched = self.budget is not None and model.kind == "blend"
        if isinstance(model, PyramidModel) and not is_searched:
            self.patches = model

    def explain(self, image: Array, label: Any = None) -> Explanation:
        """Explain pixels of shape (H, W) or (H, W, 3). ``label`` overrules the explainer's own."""
        label = self.label if label is None else label
        uses_patches = self._uses_patches(label)
        pixels = self.whole.read(image) if self.ullman or not uses_patches else image
        if self.patches is not None and uses_patches:
            found = next(self._from_pyramids(label, [self.patches.read(image)]))
        else:
            found = self.whole.with_reading(partial(self._search, pixels, label), pixels)
        if self.ullman:
            indices = found.indices if isinstance(found, SearchedExplanation) else [found.index]
            look = partial(self._mircs, pixels, indices)
            found.mircs, found.mircs_complete = self.whole.with_reading(look, pixels)
        return found

    def stream(
        self, images: Sequence[Source], on_error: OnError | None = None
    ) -> Iterator[tuple[int, Explanation]]:
        """Yield ``(index, explanation)`` in order. Unusable images raise, or go to ``on_error``."""
        labels = [self.labels.get(_path_of(image), self.label) for image in images]
        if self.patches is not None and not self.ullman and all(map(self._uses_patches, labels)):
            for label, run in groupby(range(len(images)), labels.__getitem__):
                indices, work = list(run), partial(self._from_pyramids, label)
                alike = [images[index] for index in indices]
                for place, found in self.patches.stream(work, alike, on_error):
                    yield indices[place], found
            return
        # With one image, the progress shown is that of its search.
        for index in track(range(len(images)), "Explaining", len(images)) if images[1:] else [0]:
            try:
                explain = partial(self.explain, label=labels[index])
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

    def _from_pyramids(self, label: Any, prepared: Iterable[Array]) -> Iterator[Explanation]:
        assert self.patches is not None
        index = None if label is None else self._indices(self.whole.classes or (), label)[0]
        return self.patches.explanations(prepared, self.criteria, repeat(index))

    def _search(self, image: Array, label: Any) -> Explanation:
        indices = None if label is None else self._indices(self.whole.class_list(image), label)
        search = Search(self._evaluator(image, indices))
        search.run(self.criteria.rule)
        return SearchedExplanation(search, self.whole.class_list(image), self.criteria)

    def _mircs(self, image: Array, indices: list[int]) -> tuple[list[Node], bool]:
        finest = max(self.whole.size or image.shape[:2])
        return find_mircs(self._evaluator(image, indices), finest)

    def _evaluator(self, image: Array, indices: list[int] | None) -> CropEvaluator:
        affordable = USUAL_CALLS * 224**2 / (self.whole.pixels(image) * self.whole.cost)
        budget = self.budget or int(min(max(affordable, USUAL_CALLS), MOST_CALLS))
        predicted = self.whole.decide(image) if self.whole.decide else None
        return CropEvaluator(self.whole, image, indices, self.criteria.q, budget, predicted)


def _path_of(image: Source) -> str:
    if isinstance(image, Encoded):
        return image.name
    return os.fspath(image) if isinstance(image, str | os.PathLike) else ""
