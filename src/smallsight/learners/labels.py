"""From labels to classes, of which one may be the normal class."""

import logging
import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from smallsight.data.labels import UNKNOWN, is_normal_name
from smallsight.errors import InputError
from smallsight.pixels import Array

log = logging.getLogger(__name__)

VERDICT_NAMES = re.compile(
    "n?io|nok|ng|gut|schlecht|bad|fail(ed)?|reject(ed|s)?|accept(ed)?|scrap|defect(s|ive)?|faulty"
    "|damaged|abnormal|anomal(y|ous|ies)|positive|negative|bon(ne)?|mauvaise?|(non)?conforme"
    "|buen[oa]|mal[oa]|良品|不良品?|合格|不合格|正常|異常|异常|"
)
"""Names, digits among them, that suggest good and bad parts without saying which is which."""


def as_labels(y: ArrayLike) -> Array:
    """An array of text or of numbers, from whatever a program holds its labels in."""
    items = np.asarray(y, object)
    if missing := [index for index, label in enumerate(items.ravel()) if is_missing(label)]:
        raise InputError(f"label {missing[0]} is missing; fill it in, or leave that image out")
    return np.array(items.tolist())


def is_missing(value: Any) -> bool:
    """None, NaN, pandas' NA, or blank text."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or str(value) in ("nan", "<NA>", "NaT")


def number_classes(labels: Array, normal: Any = None) -> tuple[Array, Array, int | None]:
    """Number the labels.

    Parameters
    ----------
    labels
        Shape (images,).
    normal
        The class of good parts, None for none, or ``"auto"`` to go by the usual names.

    Returns
    -------
    classes
        In sorted order. Good parts alone get the classes of those and ``"unknown"``.
    numbers
        Each label's place among them.
    normal
        The normal class's place, or None.
    """
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) > max(20, len(labels) / 2):
        raise InputError(
            f"{len(labels)} images have {len(classes)} different labels; "
            "a label must name a class that several images share"
        )
    index = find_normal(classes, normal)
    if len(classes) > 1:
        return classes, numbers, index
    (only,) = classes.tolist()
    if normal is None or only == UNKNOWN:
        raise InputError(
            f"all images are of the class {str(only)!r}; training needs two classes or more, "
            "or good parts alone as the normal class"
        )
    return np.array([only, UNKNOWN], None if isinstance(only, str) else object), numbers, 0


def find_normal(classes: Array, name: object) -> int | None:
    """The normal class's place. ``name`` is as for ``number_classes``."""
    names = [str(each) for each in classes]
    if name is None:
        return None
    if name != "auto":
        if str(name) not in names:
            raise InputError(f"normal must be one of {', '.join(map(repr, names))}; got {name!r}")
        return names.index(str(name))
    words = [re.sub(r"[\W_\d]", "", each.lower()) for each in names]
    usual = [index for index, each in enumerate(names) if is_normal_name(each)]
    if len(usual) == 1 or len(names) == 1:
        index = usual[0] if usual else 0
        log.info("taking %r as the normal class, which needs no evidence", names[index])
        return index
    if usual or any(VERDICT_NAMES.fullmatch(word) and (word or len(names) == 2) for word in words):
        log.warning(
            "if one of %s means a good part, name it with --normal: that gives miss rates, a "
            "threshold, and the rejection of new kinds of defect",
            ", ".join(map(repr, names[:12])),
        )
    return None
