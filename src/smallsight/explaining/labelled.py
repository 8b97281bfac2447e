"""The labels of a folder or a table, as classes of the model that is explained."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from smallsight.adapters.class_names import class_index, class_indices, classes_called, label_parts
from smallsight.data.folders import find_images, is_image_name, visible_entries
from smallsight.data.labels import is_normal_name
from smallsight.data.layouts import read_test_data
from smallsight.data.layouts.yolo import YAML_SUFFIXES
from smallsight.data.table import TABLE_SUFFIXES
from smallsight.errors import InputError
from smallsight.explaining.explainer import Explainer
from smallsight.outputs import PathLike

log = logging.getLogger(__name__)

LABEL_FILE_SUFFIXES = (*TABLE_SUFFIXES, *YAML_SUFFIXES, ".txt", ".json")
NO_LABEL = "(no label)"  # the reader would take images that nothing labels for good parts
MOST_NAMED = 5  # labels in one message


def is_collection(source: Any) -> bool:
    """Whether it is the path of a folder or of a table, and not one image."""
    return isinstance(source, str | os.PathLike) and (Path(source).is_dir() or _is_table(source))


def list_images(sources: Sequence[PathLike], columns: Mapping[str, str] | None = None) -> list[str]:
    """The images in files, folders and tables, without regard to any labels."""
    paths: list[str] = []
    for source in sources:
        is_table = _is_table(source)
        paths += read_test_data(source, columns).paths if is_table else find_images([source])
    return paths


def labelled_images(
    sources: Sequence[PathLike],
    explainer: Explainer,
    match: Mapping[str, Any],
    columns: Mapping[str, str] | None = None,
) -> tuple[list[str], dict[str, Any]]:
    """The images to explain, and the label of each that has one that the model knows.

    Parameters
    ----------
    sources
        Files, folders and tables. Tables and folders of class folders have labels; where such a
        folder sets a test part aside, that part is taken.
    match
        For labels that are not the names of classes: the class, or classes, that each stands for.
    columns
        A table's own headers, by the name of each column.

    Returns
    -------
    The paths, and by path the model's class or classes.
    """
    paths: list[str] = []
    labels: dict[str, Any] = {}
    unused = set(match)
    for source in sources:
        names = _names_by_path(source, columns)
        classes = explainer.class_list(names) if names else []
        known = _as_classes(list(dict.fromkeys(names.values())), classes, match) if classes else {}
        unused -= set(known)
        if classes and (unknown := sorted(set(names.values()) - set(known))):
            _report_unknown(source, unknown, is_fatal=_is_table(source) and not known)
        paths += list(names) if known else list_images([source], columns)
        labels |= {path: known[name] for path, name in names.items() if name in known}
    if unused:
        raise InputError(f"no image has the label {min(unused)!r}, which is matched to a class")
    return paths, labels


def _is_table(source: PathLike) -> bool:
    """A file that lists images: a table, or the description of a YOLO or COCO data set."""
    return Path(source).suffix.lower() in LABEL_FILE_SUFFIXES and not Path(source).is_dir()


def _names_by_path(source: PathLike, columns: Mapping[str, str] | None) -> dict[str, str]:
    """Empty for one image, and for a folder that is not laid out by class."""
    if not _is_table(source):
        entries = visible_entries(source) if Path(source).is_dir() else []
        if not entries or any(is_image_name(each.name) and each.is_file() for each in entries):
            return {}
    try:
        data = read_test_data(source, columns, NO_LABEL)
    except InputError as error:
        if _is_table(source):
            raise
        find_images([source])  # a folder without any image is refused for that
        log.warning("the predicted classes are explained, since no labels were read: %s", error)
        return {}
    if set(data.labels) == {NO_LABEL}:
        return {}
    return dict(zip(data.paths, data.labels, strict=True))


def _as_classes(names: list[str], classes: list[Any], match: Mapping[str, Any]) -> dict[str, Any]:
    """A folder called "3" need not be the fourth class, so only names are matched here."""
    synsets = _imagenet_synsets(classes) if any(re.fullmatch(r"n\d{8}", n) for n in names) else {}
    normal = [each for each in classes if is_normal_name(str(each))]
    known: dict[str, Any] = {}
    for name in names:
        if name in match:
            known[name] = [classes[i] for i in class_indices(classes, label_parts(match[name]))]
        elif name == NO_LABEL and len(normal) == 1:  # no box on it, beside images with boxes
            known[name] = normal[0]
        elif name in synsets:
            known[name] = synsets[name]
        elif classes_called(classes, name):
            known[name] = classes[class_index(classes, name)]
    return known


def _imagenet_synsets(classes: list[Any]) -> dict[str, Any]:
    """ImageNet's folders are called n01440764 and so on. timm knows the class of each."""
    try:
        from timm.data import ImageNetInfo
    except ImportError:
        return {}
    imagenet = ImageNetInfo()
    if len(classes) != imagenet.num_classes():
        return {}
    # Libraries word a few names differently, so most must agree, and not all.
    firsts = [imagenet.index_to_description(i).split(",")[0].lower() for i in range(len(classes))]
    agreeing = sum(str(own).lower().startswith(n) for own, n in zip(classes, firsts, strict=True))
    is_imagenet = agreeing > 0.9 * len(classes)
    return dict(zip(imagenet.label_names(), classes, strict=True)) if is_imagenet else {}


def _report_unknown(source: PathLike, unknown: list[str], is_fatal: bool) -> None:
    listed = ", ".join(map(repr, unknown[:MOST_NAMED]))
    listed += f" and {len(unknown) - MOST_NAMED} more" if unknown[MOST_NAMED:] else ""
    cause = f"{source}: the model has no class called {listed}"
    way_out = "give its classes, or match each label to one, as --match LABEL=CLASS"
    if is_fatal:
        raise InputError(f"{cause}; {way_out}, or ignore the labels with --predicted")
    log.warning("%s, so the predicted class of those images is explained; %s", cause, way_out)
