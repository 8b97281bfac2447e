"""Numbers and users' names as text."""

import re

# Control characters, marks that reorder text, and bytes of file names that are not UTF-8.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """``text`` on one line, with nothing in it that a terminal would obey."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1%}"


def decimal(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"
