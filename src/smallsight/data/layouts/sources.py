"""Telling which layout each source has, and which of its images are trained and scored on."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from smallsight.data.dataset import Dataset
from smallsight.data.folders import images_below, is_image_name, visible_entries
from smallsight.data.labels import is_normal_name
from smallsight.data.layouts import coco, yolo
from smallsight.data.layouts.checks import check_labels
from smallsight.data.layouts.class_folders import read_class_folders
from smallsight.data.layouts.merging import apply_corrections, name_good_parts
from smallsight.data.layouts.parts import IMAGE_FOLDERS, Part, note_unlisted, split_of
from smallsight.data.layouts.tables import read_label_table
from smallsight.data.table import Columns
from smallsight.errors import InputError
from smallsight.outputs import PathLike

log = logging.getLogger(__name__)

type Sources = PathLike | Sequence[PathLike]


def read_training_data(
    sources: Sources, columns: Columns | None = None, normal: str | None = None
) -> tuple[Dataset, Dataset | None]:
    """Read the images to train on, and those that the sources set apart for scoring.

    Parameters
    ----------
    sources : path or sequence of paths
        Folders, tables, YOLO ``data.yaml`` files or COCO files. Where several hold one image,
        the last gives its label.
    columns : mapping, optional
        For any of "path", "label", "group" and "mask", its header in the tables.
    normal : str, optional
        The label for images in a plain folder or with no annotation. By default it is the name
        that the other images have for good parts, or else "good".

    Returns
    -------
    train : Dataset
        The training splits, and all of a source that has no splits. Where a source has both a
        validation and a test split, the validation split is here too.
    test : Dataset or None
        Each source's test split, or else its validation split.
    """
    paths = _as_paths(sources)
    read = _read_sources(paths, columns, normal)
    training: list[Part] = []
    scored: list[Part] = []
    for parts in read:
        splits = {part.split for part in parts}
        set_apart = "test" if "test" in splits else "val"
        for part in parts:
            (scored if part.split == set_apart else training).append(part)
            if part.split == "val" and set_apart == "test":
                log.warning("%s joins the training data, and the test split is scored", part.name)
    train, test = _join(training, read), _join(scored, read)
    if not any(len(part.data) for part in training if part.split != "val"):
        raise InputError(f"{paths[0]} has no train folder or rows; name the images to train on")
    check_labels(train + test)
    return train, test if len(test) else None


def read_test_data(
    sources: Sources, columns: Columns | None = None, normal: str | None = None
) -> Dataset:
    """Read the images to score on: each source's test split, its validation split, or all of it.

    The parameters are those of `read_training_data`. For a trained model, ``normal`` should be
    its normal class.
    """
    paths = _as_paths(sources)
    read = _read_sources(paths, columns, normal)
    scored = []
    for parts in read:
        splits = {part.split for part in parts}
        chosen = next((split for split in ("test", "val") if split in splits), None)
        scored += [part for part in parts if chosen in (None, part.split)]
        if chosen is None and "train" in splits:
            log.warning("%s is scored, since there is no val or test split", parts[0].name)
    test = _join(scored, read)
    if not len(test):
        raise InputError(f"{paths[0]} has no labelled images to score on")
    check_labels(test)
    return test


def _as_paths(sources: Sources) -> list[Path]:
    named = [sources] if isinstance(sources, str | os.PathLike) else sources
    if not named:
        raise InputError("name at least one folder or table of images")
    for path in named:
        if not os.path.exists(path):  # noqa: PTH110 (Path("") is the working folder)
            raise InputError(f"{path} does not exist")
    return [Path(path) for path in named]


def _join(parts: Sequence[Part], sources: Sequence[list[Part]]) -> Dataset:
    joined = sum((part.data for part in parts), Dataset([], [], [], []))
    files = (file for source in sources for part in source for file in part.data.other_files)
    return replace(joined, other_files=tuple(dict.fromkeys(files)))


def _read_sources(
    paths: list[Path], columns: Columns | None, normal: str | None
) -> list[list[Part]]:
    """The parts of each source, with every image in just one source."""
    resolved = {path.resolve() for path in paths}
    read = {path: _read_layout(path, resolved) for path in paths}
    # Tables come last, since the other sources' images may show where their paths start.
    known = [image for parts in read.values() for part in parts or () for image in part.data.paths]
    sources = []
    for path, parts in read.items():
        if parts is None:
            parts = [read_label_table(path, columns, known)]
            known += parts[0].data.paths
        sources.append(parts)
    return apply_corrections(name_good_parts(sources, normal))


def _read_layout(path: Path, sources: Collection[Path]) -> list[Part] | None:
    """The parts of a source, or None if it is a table."""
    if path.is_dir():
        return _read_folder(path, sources)
    if path.suffix.lower() in yolo.YAML_SUFFIXES:
        return yolo.read_yolo(path)
    if path.suffix.lower() == ".json":
        return [coco.read_coco(path)]
    if is_image_name(path.name):
        raise InputError(f"{path} is one image; give a folder of images, or a table")
    if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"):
        raise InputError(f"{path} is an archive; unpack it, and name the folder")
    return None


def _read_folder(root: Path, sources: Collection[Path]) -> list[Part]:
    root = _unwrap(root)
    if description := yolo.find_yaml(root):
        parts = yolo.read_yolo(description)
        note_unlisted(root, images_below(root, quiet=True), parts)
        return parts
    images = images_below(root)
    if files := coco.find_coco_files(root, images):
        parts = coco.read_coco_folder(root, files)
        note_unlisted(root, images, parts)
        return parts
    if not images:
        raise InputError(f"{root} holds no image in a format such as PNG, JPEG or TIFF")
    if yolo.has_label_files(images):
        return yolo.read_yolo_folder(root, images)
    return read_class_folders(root, images, sources)


def _unwrap(root: Path) -> Path:
    """Enter the folder that unpacking an archive leaves around a data set.

    Taken as the only class, it would make good parts of all the classes inside it.
    """
    entries = visible_entries(root)
    folders = [entry for entry in entries if entry.is_dir()]
    has_data = any(
        is_image_name(entry.name) or entry.name.lower().endswith((".json", *yolo.YAML_SUFFIXES))
        for entry in entries
    )
    if len(folders) != 1 or has_data or folders[0].is_symlink():
        return root
    name = folders[0].name
    if is_normal_name(name) or split_of(name) or name.lower() in IMAGE_FOLDERS:
        return root
    inside = visible_entries(folders[0])
    if any(is_image_name(entry.name) for entry in inside) or not any(e.is_dir() for e in inside):
        return root
    log.warning("%s holds just one folder, so %s is read as the data set", root, root / name)
    return _unwrap(root / name)
