"""What the reader of each layout gives: a data set's images, divided into train, val and test."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from smallsight.data.annotations import Annotation, label_and_defects
from smallsight.data.dataset import Dataset
from smallsight.outputs import PathLike

log = logging.getLogger(__name__)

type Split = Literal["train", "val", "test"]
SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validate": "val",
    "validation": "val",
    "eval": "val",
    "evaluation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
    "holdout": "test",
}
# Words that come with a split's name, as in "train_images". "train_station" is a class.
FILLER = re.compile("data|set|split|images?|imgs?|seg|instances?|annotations?|coco|[^a-z]")
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}


@dataclass(frozen=True)
class Part:
    """Images that a source keeps together.

    Attributes
    ----------
    name : str
        The folder or file, for messages.
    split : "train", "val", "test" or None
        None where the source does not divide its images.
    data : Dataset
        The images. Those that are good because nothing says otherwise have the label "".
    plain : bool
        Whether this is a plain folder of images, which states no label at all.
    """

    name: str
    split: Split | None
    data: Dataset
    plain: bool = False


def split_of(name: str) -> Split | None:
    """The split that the name of a folder or a file stands for.

    Examples
    --------
    >>> [split_of(name) for name in ("Train", "instances_val2017", "test_set", "train_station")]
    ['train', 'val', 'test', None]
    """
    return SPLIT_WORDS.get(FILLER.sub("", name.lower()))


def annotated_dataset(
    paths: list[str], annotations: Iterable[Sequence[Annotation]], files: Iterable[str]
) -> Dataset:
    """A Dataset whose labels follow from each image's annotations, which ``files`` held."""
    pairs = [label_and_defects(marks) for marks in annotations]
    labels = [label for label, _ in pairs]
    defects = [marks for _, marks in pairs]
    return Dataset(paths, labels, [""] * len(paths), [""] * len(paths), defects, tuple(files))


def note_unlisted(source: PathLike, images: Iterable[str], parts: Iterable[Part]) -> None:
    """Say so where a folder holds images that its annotation files do not list."""
    listed = {os.path.realpath(path) for part in parts for path in part.data.paths}
    if unlisted := [path for path in images if os.path.realpath(path) not in listed]:
        message = "%s: left out %d image(s) that its annotations do not list, such as %s"
        log.warning(message, source, len(unlisted), unlisted[0])
