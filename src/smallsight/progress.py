"""A hook through which long work reports how far it is. Silent unless a display is set."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

type Display = Callable[[Iterable[Any], str, int], Iterable[Any]]

display: ContextVar[Display | None] = ContextVar("display", default=None)


def track[T](steps: Iterable[T], description: str, total: int) -> Iterable[T]:
    show = display.get()
    return steps if show is None else show(steps, description, total)
