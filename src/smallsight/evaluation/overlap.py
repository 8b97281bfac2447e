"""Whether test images were, in effect, seen in training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from smallsight.data.fingerprint import Fingerprint
from smallsight.data.images import Source
from smallsight.data.repeats.clustering import LARGE, equal_pairs, join
from smallsight.data.repeats.copy_names import ROBOFLOW, FileName, file_names, original_names
from smallsight.data.repeats.search import Repeats, find_repeats
from smallsight.pixels import Array

# Similarities. From LOOK_ALIKE up, two images share some detail, and from LIKELY up, enough to be
# reported. CLEAR is usual for two shots of one object. Few parts of one design reach CLOSE, and
# not even wafers cut from one crystal reach SURE_COPY. Lower values report more, rightly or not.
LOOK_ALIKE, LIKELY, CLEAR, CLOSE, SURE_COPY = 0.3, 0.5, 0.87, 0.95, 0.99
# Parts made to one design give look-alikes in any honest test set. Where this share of the test
# images have a match that is not clear, a few clear ones prove nothing. A lower share gives fewer
# false warnings, and misses more small leaks.
CHANCE_SHARE = 0.2
# Even then it is no longer chance if this share of them are close, or this share likely.
CLOSE_SHARE, LIKELY_SHARE = 0.25, 0.75


@dataclass(frozen=True)
class Overlap:
    """Masks over the test images; each image is in at most one.

    Attributes
    ----------
    identical
        Its pixels are those of a training image.
    same_group
        It has the named group of a training image.
    alike
        Its pixels or its name show it to be a copy or a repeated shot of a training image.
    """

    identical: Array
    same_group: Array
    alike: Array

    @property
    def mask(self) -> Array:
        """The test images that overlap in any way."""
        return self.identical | self.same_group | self.alike

    def warning(self, rest: Array) -> str:
        """Say what overlaps. ``rest`` says which of the other test images the model got right."""
        kinds = [
            (self.identical, "is identical to", "are identical to"),
            (self.same_group, "shares a group with", "share a group with"),
            (
                self.alike,
                "looks like a copy or repeated shot of",
                "look like copies or repeated shots of",
            ),
        ]
        counts = ", ".join(
            f"1 {one} a training image"
            if mask.sum() == 1
            else f"{mask.sum():,} {many} training images"
            for mask, one, many in kinds
            if mask.any()
        )
        remedy = f" On the other {len(rest):,}, accuracy is {rest.mean():.1%}." if len(rest) else ""
        return (
            "The test data overlaps the training data, so the score may be too high: "
            f"of {len(self.mask):,} test images, {counts}.{remedy}"
        )


def find_overlap(
    trained: Sequence[Fingerprint],
    trained_groups: Sequence[str],
    test: Sequence[Fingerprint],
    test_groups: Sequence[str],
    trained_sources: Sequence[Source] | None = None,
    test_sources: Sequence[Source] | None = None,
) -> Overlap:
    """Find the test images that show an object of the training images.

    Named groups are trusted: two images that both have one are never joined by looks or names.

    Parameters
    ----------
    trained, test
        The fingerprint of each image.
    trained_groups, test_groups
        The group that the user gave each image, or "" for none.
    trained_sources, test_sources
        The images' paths or arrays, for their file names.

    Returns
    -------
    Overlap
    """
    digests, group_names = {each.digest for each in trained}, set(trained_groups) - {""}
    identical = np.array([each.digest in digests for each in test], bool)
    same_group = np.array([name in group_names for name in test_groups], bool) & ~identical
    unnamed = np.array([name == "" for name in (*trained_groups, *test_groups)])
    if not unnamed.any():
        return Overlap(identical, same_group, np.zeros(len(test), bool))

    names = file_names(trained_sources, len(trained)) + file_names(test_sources, len(test))
    in_classes = _class_folders(names)
    _, labels = np.unique([name.folder if name else "" for name in in_classes], return_inverse=True)
    repeats = find_repeats([*trained, *test], labels, names)
    by_look = _repeats_training(repeats, unnamed, len(trained))
    by_name = _shares_with_training(_copy_families(in_classes), unnamed, len(trained))
    return Overlap(identical, same_group, (by_look | by_name) & ~(identical | same_group))


def _repeats_training(repeats: Repeats, unnamed: Array, training_count: int) -> Array:
    """Which test images repeat a training image, beyond what look-alike parts give by chance."""
    pairs = np.sort(repeats.pairs, axis=1)
    crosses = (pairs[:, 0] < training_count) & (pairs[:, 1] >= training_count)
    is_open = unnamed[pairs].any(axis=1)

    def best_similarity(chosen: Array) -> Array:
        best = np.zeros(len(unnamed))
        np.maximum.at(best, pairs[crosses & chosen, 1], repeats.similarities[crosses & chosen])
        return best[training_count:]

    best, best_named = best_similarity(is_open), best_similarity(~is_open)
    # Look-alikes that the user has put in different groups are also evidence of chance.
    is_doubtful = (best >= LOOK_ALIKE) & (best < CLEAR) | (best_named >= LOOK_ALIKE)
    is_of_design = repeats.suspects[training_count:]

    # A shot in a burst may have been compared only with other test images of that burst.
    objects = repeats.objects[training_count:]
    best_of_object = np.zeros(len(unnamed))
    np.maximum.at(best_of_object, objects, best)
    repeated = _shares_with_training(repeats.objects, unnamed, training_count)
    strength = np.where(repeated, best_of_object[objects], 0.0)

    is_beyond_chance = (
        (is_doubtful | is_of_design).mean() < CHANCE_SHARE
        or (strength >= CLOSE).mean() >= max(CLOSE_SHARE, is_of_design.mean())
        or (strength >= LIKELY).mean() >= LIKELY_SHARE
    )
    return strength >= LIKELY if is_beyond_chance else repeated & (best >= SURE_COPY)


def _class_folders(names: Sequence[FileName | None]) -> list[FileName | None]:
    """Keep only the last part of each folder, so that ``train/good`` and ``test/good`` are one."""
    return [name and FileName(PurePath(name.folder).name, name.stem) for name in names]


def _copy_families(names: Sequence[FileName | None]) -> Array:
    """A number for each image, shared by the copies that Roboflow made of one original.

    Other names prove nothing here, since training and test folders often number their files alike.
    """
    originals = original_names(
        [name if name and ROBOFLOW.fullmatch(name.stem) else None for name in names]
    )
    families = join(len(names), equal_pairs(originals))
    is_default_name = np.bincount(families)[families] > LARGE
    return np.where(is_default_name, len(names) + np.arange(len(names)), families)


def _shares_with_training(found: Array, unnamed: Array, training_count: int) -> Array:
    """Which test images were found with a training image, where either has no named group."""
    in_training, in_test = found[:training_count], found[training_count:]
    with_any = np.isin(in_test, in_training)
    with_unnamed = np.isin(in_test, in_training[unnamed[:training_count]])
    return np.where(unnamed[training_count:], with_any, with_unnamed)
