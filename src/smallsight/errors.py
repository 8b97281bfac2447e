"""The errors that a user can mend. The command line prints each as one line."""

from collections.abc import Collection
from importlib.util import find_spec
from numbers import Integral

MOST_PIXELS = 1 << 28
"""Of an image file. It is here so that the decoder can be told before it is imported."""


class InputError(ValueError):
    """Something in the input is wrong; the message says what, and the way out."""


class ImageError(InputError):
    """One image cannot be used. Commands name it and go on with the rest."""


class ShapeError(InputError):
    """A model fails on images of some shape."""


def require_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """Raise InputError unless the option called ``name`` has one of the ``allowed`` values."""
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}")


def require_whole(name: str, value: object, least: int) -> None:
    """Raise InputError unless the option called ``name`` is an integer of ``least`` or more."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more; got {value!r}")


def require_extra(module: str, extra: str, purpose: str, otherwise: str = "") -> None:
    """Raise InputError unless ``module`` is installed, naming the ``extra`` that brings it.

    ``purpose`` is what needs it, and ``otherwise`` is a way out that does without it.
    """
    if find_spec(module) is None:
        raise InputError(
            f"{purpose} needs the '{extra}' extra: in smallsight's source folder, "
            f'run pip install ".[{extra}]"{otherwise and ", or "}{otherwise}'
        )
