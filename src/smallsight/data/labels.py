"""What a label's text says: whether it is missing, a slip for another, or a name for good parts."""

import re
import unicodedata
from collections.abc import Iterable

GOOD = "good"
"""The label of images that come without one: those in a plain folder, or with no annotation."""

UNKNOWN = "unknown"
"""What ``predict`` calls an image that is like no class."""

NORMAL_NAMES = re.compile(
    "good|ok|okay|normal|pass(ed)?|free|healthy|functional|intact|flawless|undamaged|conforming"
    "|(no|non|not)(defects?|defective)|defectfree|okfront"
)
# As R, pandas, SQL and spreadsheets write an empty cell. "none" and "Na" may well be classes.
MISSING = re.compile(
    r"|NA|na|None|\\N|(?i:n/a|n\.a\.|nan|null|<na>|#n/a|#nv|#(ref|value|div/0|num|null)!|#name\?)"
)


def clean_name(text: str) -> str:
    """One spelling for names that look the same, whichever system wrote them."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ")).strip().strip("\0\u200b\ufeff")


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or stands for an empty one, as ``NA`` does."""
    return MISSING.fullmatch(text) is not None


def is_normal_name(label: str) -> bool:
    """Whether a label is a usual name for good parts, such as ``OK`` or ``0_good``."""
    return NORMAL_NAMES.fullmatch(re.sub(r"[\W_\d]", "", label.lower())) is not None


def find_slip(labels: Iterable[str]) -> tuple[str, str] | None:
    """The first two labels that differ only by a slip of typing, or None.

    Examples
    --------
    >>> find_slip(["good", "dent", "Good"])
    ('good', 'Good')
    >>> find_slip(["a", "A"]) is None  # single letters may well be two classes
    True
    """
    by_meaning: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        first = by_meaning.setdefault(_meaning(label), label)
        if first != label:
            return first, label
    return None


def _meaning(label: str) -> str:
    if len(label) == 1 and label.isalpha():
        return label
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return " ".join(words).rstrip(".").removesuffix(".0")
