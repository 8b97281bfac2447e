"""A set of labelled images. ``smallsight.data.layouts`` reads one from files."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from smallsight.data.annotations import Annotation, draw_annotations
from smallsight.data.images import measure
from smallsight.errors import ImageError
from smallsight.pixels import Array, to_grey

MASK_LEVEL = 1 / 8  # of a mask's maximum: above the specks of compression, below a faint stroke


@dataclass(frozen=True)
class Dataset:
    """Image paths, with what is known of each. Every list has one entry for each image.

    Attributes
    ----------
    paths : list of str
        The image files.
    labels : list of str
        Their classes. An image with several kinds of defect has the one with the largest area.
    groups : list of str
        The object that each image shows, or "" where that is not stated.
    masks : list of str
        The path of an image that is bright on the defect, or "".
    annotations : list of tuple of Annotation, optional
        The boxes and polygons around each image's defects.
    other_files : tuple of str, optional
        The tables and annotation files from which all this was read.

    Examples
    --------
    >>> marks = (Annotation("dent", (1, 0, 2, 1)), Annotation("rust", (0, 1, 1, 1)))
    >>> data = Dataset(["a.png"], ["dent"], [""], [""], [marks])
    >>> sorted(data.accepted_labels(0))
    ['dent', 'rust']
    >>> data.true_mask(0, (2, 3)).astype(int).tolist()
    [[0, 1, 1], [1, 0, 0]]
    """

    paths: list[str]
    labels: list[str]
    groups: list[str]
    masks: list[str]
    annotations: list[tuple[Annotation, ...]] = field(default_factory=list)
    other_files: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.annotations:
            object.__setattr__(self, "annotations", [()] * len(self.paths))

    def __len__(self) -> int:
        return len(self.paths)

    def __add__(self, other: Dataset) -> Dataset:
        return Dataset(
            self.paths + other.paths,
            self.labels + other.labels,
            self.groups + other.groups,
            self.masks + other.masks,
            self.annotations + other.annotations,
            tuple(dict.fromkeys(self.other_files + other.other_files)),
        )

    def take(self, indices: Iterable[int]) -> Dataset:
        """The images at ``indices``, in that order."""
        chosen = list(indices)
        return Dataset(
            [self.paths[index] for index in chosen],
            [self.labels[index] for index in chosen],
            [self.groups[index] for index in chosen],
            [self.masks[index] for index in chosen],
            [self.annotations[index] for index in chosen],
            self.other_files,
        )

    @property
    def files(self) -> list[str]:
        """Every file that the set is made of, which no output may replace."""
        return [*self.paths, *filter(None, self.masks), *self.other_files]

    def accepted_labels(self, index: int) -> set[str]:
        """The answers that are right for an image: its label, and each kind of defect in it."""
        return {self.labels[index]} | {each.label for each in self.annotations[index]}

    def has_outline(self, index: int) -> bool:
        """Whether a mask, a box or a polygon says where an image's defects are."""
        return bool(self.masks[index] or self.annotations[index])

    def true_mask(self, index: int, shape: tuple[int, int]) -> Array | None:
        """Where an image's defects are, by its mask file or else by its annotations.

        Parameters
        ----------
        index : int
            The image's place in the set.
        shape : (height, width)
            The image's size.

        Returns
        -------
        bool array of ``shape``, or None
            None where the image has no outline. The array of a blank mask file is all false.

        Raises
        ------
        ImageError
            If the mask cannot be read, or if the outline was made for an image of another size.
        """
        height, width = map(int, shape)
        if self.masks[index]:
            return measure(self.masks[index], partial(_bright_pixels, shape=(height, width)))
        if not self.annotations[index]:
            return None
        try:
            return draw_annotations(self.annotations[index], (height, width))
        except ImageError as error:
            raise ImageError(f"{self.paths[index]}: {error}") from error


def _bright_pixels(mask: Array, shape: tuple[int, int]) -> Array:
    if mask.shape[:2] != shape:
        raise ImageError(f"the mask is not {shape[1]}x{shape[0]} pixels, as its image is")
    brightness = to_grey(mask)
    return brightness > brightness.max() * MASK_LEVEL
