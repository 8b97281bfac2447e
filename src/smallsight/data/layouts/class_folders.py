"""Folders of images: one for each class, perhaps in splits, or a plain one of good parts."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath

from smallsight.data.dataset import Dataset
from smallsight.data.folders import images_below, visible_entries
from smallsight.data.labels import clean_name
from smallsight.data.layouts.masks import MASK_FOLDER, pair_with_masks_in, separate_masks
from smallsight.data.layouts.parts import IMAGE_FOLDERS, Part, Split, split_of
from smallsight.data.table import TABLE_SUFFIXES, read_table
from smallsight.errors import InputError

log = logging.getLogger(__name__)

LOOSE = ""  # stands for a folder's name, for the images that are in none


def read_class_folders(root: Path, images: list[str], sources: Collection[Path]) -> list[Part]:
    """Label the images below a folder by the folders that they are in.

    Parameters
    ----------
    root : Path
        The folder.
    images : list of str
        Every image file below it, with the masks.
    sources : collection of Path
        All that the user named, resolved. A label table in ``root`` may be among them.
    """
    photos, masks = separate_masks(root, images)
    ground_truth = root.resolve().parent / "ground_truth"
    if not masks and split_of(root.resolve().name) == "test" and ground_truth.is_dir():
        masks = pair_with_masks_in(ground_truth, root, photos, images_below(ground_truth))

    top = _enter_image_folder(root, photos)
    by_folder = _by_folder(top, photos)
    splits = _find_splits(top, by_folder)
    if splits:
        parts = _read_splits(top, by_folder, splits, masks)
    else:
        parts = [_read_part(top, None, photos, masks)]
    for part in parts:
        if part.plain:
            _refuse_other_labels(root, part, sources)
    return parts


def _by_folder(root: Path, paths: Sequence[str]) -> dict[str, list[str]]:
    """The paths in each folder of ``root``."""
    found = defaultdict[str, list[str]](list)
    depth = len(root.parts)
    for path in paths:
        below = PurePath(path).parts[depth:]
        found[below[0] if len(below) > 1 else LOOSE].append(path)
    return dict(found)


def _enter_image_folder(root: Path, photos: list[str]) -> Path:
    """A folder called "images" that holds all the photos is not a class."""
    first = PurePath(photos[0]).parts[len(root.parts)]
    if first.lower() in IMAGE_FOLDERS and list(_by_folder(root, photos)) == [first]:
        return root / first
    return root


def _find_splits(root: Path, by_folder: dict[str, list[str]]) -> dict[str, Split]:
    """The folders that are splits, or none if the folders are classes."""
    splits = {name: split for name in by_folder if (split := split_of(name))}
    kinds = set(splits.values())
    if "train" not in kinds and len(kinds) < 2 and len(splits) < len(by_folder):
        return {}
    if any(list(_by_folder(root / name, by_folder[name])) != [LOOSE] for name in splits):
        return splits
    # A folder of bare images can be a class: "train" beside "bus", or "valid" beside anything.
    only_splits = splits.keys() == by_folder.keys() - {LOOSE}
    is_doubtful = "train" not in kinds or "valid" in map(str.lower, splits)
    return splits if {"train", "test"} <= kinds or (only_splits and not is_doubtful) else {}


def _read_splits(
    root: Path, by_folder: dict[str, list[str]], splits: dict[str, Split], masks: dict[str, str]
) -> list[Part]:
    parts = []
    for name, photos in by_folder.items():
        if name in splits:
            parts.append(_read_part(root / name, splits[name], photos, masks))
        else:
            message = "%s: left out %d image(s) that are in no train, val or test folder"
            log.warning(message, root / name, len(photos))
    if all(part.plain for part in parts if part.split == "train"):
        return parts
    # Beside training classes, a bare test folder holds images of all classes, and no labels.
    for part in parts:
        if part.plain:
            message = "%s has no class folders, so its %d image(s) have no labels and are left out"
            log.warning(message, part.name, len(part.data))
    return [part for part in parts if not part.plain]


def _read_part(root: Path, split: Split | None, photos: list[str], masks: dict[str, str]) -> Part:
    root = _enter_image_folder(root, photos)
    classes = _by_folder(root, photos)
    plain = list(classes) == [LOOSE]
    if not plain:
        if loose := classes.pop(LOOSE, None):
            log.warning("%s: left out %d image(s) that are in no class folder", root, len(loose))
        _check_classes(root, classes)
    paths = [path for members in classes.values() for path in members]
    labels = [clean_name(name) for name, members in classes.items() for _ in members]
    data = Dataset(paths, labels, [""] * len(paths), [masks.get(path, "") for path in paths])
    return Part(str(root), split, data, plain)


def _check_classes(root: Path, classes: Collection[str]) -> None:
    for entry in visible_entries(root):
        folder = Path(entry)
        if not entry.is_dir() or MASK_FOLDER.fullmatch(entry.name.lower()):
            continue
        if entry.name not in classes:
            log.warning("%s holds no images, so it is not a class", folder)
        elif (folder / "train" / "good").is_dir() and (folder / "test").is_dir():
            raise InputError(f"{root} holds several data sets; name one, such as {folder}")


def _refuse_other_labels(root: Path, part: Part, sources: Collection[Path]) -> None:
    """A plain folder is taken as good parts, which would be wrong if files beside it label them."""
    folder = Path(part.name)
    stems = {PurePath(path).stem for path in part.data.paths}
    places = dict.fromkeys([folder, root, root / "Annotations", root / "annotations"])
    entries = [entry for place in places if place.is_dir() for entry in visible_entries(place)]
    for file in (Path(entry) for entry in entries if entry.is_file()):
        suffix = file.suffix.lower()
        if suffix in (".xml", ".json") and file.stem in stems and _holds_outlines(file):
            raise InputError(
                f"{folder} has annotations, such as {file.name}, in a format that cannot be read; "
                "export them as YOLO or COCO"
            )
        if suffix in TABLE_SUFFIXES and file.resolve() not in sources and _holds_labels(file):
            raise InputError(
                f"{folder} has no class folders, but there is a table of labels; "
                f"name the table, {file}"
            )


def _holds_outlines(file: Path) -> bool:
    """Whether a file is from Pascal VOC or LabelMe, and not a camera's notes on a frame."""
    content = file.read_bytes()
    return b"<bndbox>" in content or b'"shapes"' in content


def _holds_labels(file: Path) -> bool:
    try:
        return not read_table(file).predicted
    except InputError:
        return any(word in file.stem.lower() for word in ("label", "class", "annotation", "train"))
