"""Labelled image sets, from class folders or a table."""

import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from smallsight.data.folders import images_below, is_image_name, visible_entries
from smallsight.data.table import Row, clean_name, read_table
from smallsight.errors import InputError
from smallsight.outputs import PathLike

log = logging.getLogger(__name__)

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Dataset:
    """Image paths with their labels. A group names the object shown; "" means not stated."""

    paths: list[str]
    labels: list[str]
    groups: list[str]
    masks: list[str]

    def __len__(self) -> int:
        return len(self.paths)

    def __add__(self, other: "Dataset") -> "Dataset":
        return Dataset(
            self.paths + other.paths,
            self.labels + other.labels,
            self.groups + other.groups,
            self.masks + other.masks,
        )

    def take(self, indices: Sequence[int]) -> "Dataset":
        columns = (self.paths, self.labels, self.groups, self.masks)
        return Dataset(*([column[index] for index in indices] for column in columns))


def read_training_data(path: PathLike) -> tuple[Dataset, Dataset | None]:
    """The images to train on and, where the folder sets some apart, those to score on."""
    splits = _splits(Path(path))
    if not splits:
        return _read(Path(path)), None
    if "train" not in splits:
        raise InputError(f"{path} has no train folder; name the folder to train on")
    train = _read(splits["train"])
    if "val" in splits and "test" in splits:
        log.warning("%s joins the training data, and %s is scored", splits["val"], splits["test"])
        train += _read(splits["val"])
    scored = splits.get("test", splits.get("val"))
    return train, None if scored is None else _read(scored)


def read_test_data(path: PathLike) -> Dataset:
    """The images to score on: all of them, or the part that the folder sets apart."""
    splits = _splits(Path(path))
    return _read(splits.get("test") or splits.get("val") or splits.get("train") or Path(path))


def _splits(path: Path) -> dict[str, Path]:
    if not path.is_dir():
        return {}
    splits = {
        SPLIT_NAMES[entry.name.lower()]: Path(entry)
        for entry in visible_entries(path)
        if entry.name.lower() in SPLIT_NAMES and entry.is_dir()
    }
    # A folder of bare images is a class, even one that is called "train" or "valid".
    nested = any(entry.is_dir() for split in splits.values() for entry in visible_entries(split))
    if not nested and {"train", "test"} <= set(splits):
        raise InputError(f"{splits['train']} has no class folders; make one for each class")
    return splits if nested and ("train" in splits or len(splits) > 1) else {}


def _read(path: Path) -> Dataset:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir():
        return _read_class_folders(path)
    if is_image_name(path.name):
        raise InputError(f"{path} is one image; give a folder of class folders, or a CSV table")
    rows = _without_repeats(path, read_table(path))
    if not any(Path(row.path).is_file() for row in rows):
        raise InputError(
            f"{path}: none of its images exists, such as {rows[0].path}; "
            "paths are relative to the table's folder"
        )
    return Dataset(
        [row.path for row in rows],
        [row.label for row in rows],
        [row.group for row in rows],
        [row.mask for row in rows],
    )


def _read_class_folders(root: Path) -> Dataset:
    entries = visible_entries(root)
    classes = {entry.path: images_below(entry.path) for entry in entries if entry.is_dir()}
    if not any(classes.values()):
        raise InputError(f"{root} has no class folders with images; make one for each class")
    if loose := sum(is_image_name(entry.name) and not entry.is_dir() for entry in entries):
        log.warning("%s: left out %d image(s) that are in no class folder", root, loose)
    paths, labels = [], []
    for folder, images in classes.items():
        if not images:
            log.warning("%s holds no images, so it is not a class", folder)
        paths += images
        labels += [clean_name(Path(folder).name)] * len(images)
    return Dataset(paths, labels, [""] * len(paths), [""] * len(paths))


def _without_repeats(table: Path, rows: list[Row]) -> list[Row]:
    """Each image once. Labels that contradict each other, or differ by a slip, are refused."""
    by_path: dict[str, Row] = {}
    by_label: dict[str, Row] = {}
    for row in rows:
        first = by_path.setdefault(row.path, row)
        if first.label != row.label:
            raise InputError(
                f"{table}, lines {first.line} and {row.line}: one image is labelled both "
                f"{first.label!r} and {row.label!r}"
            )
        first = by_label.setdefault(_meaning(row.label), row)
        if first.label != row.label:
            raise InputError(
                f"{table}, lines {first.line} and {row.line}: are {first.label!r} and "
                f"{row.label!r} one class? Spell them alike, or clearly apart"
            )
    return list(by_path.values())


def _meaning(label: str) -> str:
    words = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
    # "a" and "A" may well be two classes of characters; "good" and "Good" are a slip.
    return label if len(label) == 1 and label.isalpha() else words.removesuffix(".0")
