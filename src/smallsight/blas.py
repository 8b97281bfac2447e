"""Keeping NumPy's matrix products on one thread while a model scores images.

The heads' products are small, and gain nothing from more threads. Idle BLAS threads also spin,
which takes the cores from decoding and from the network. Beside one busy process, that made a lone
image take over three times as long.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy  # noqa: F401 (the controller finds only the libraries that are loaded)
from threadpoolctl import ThreadpoolController

_lock, _limit, _holders = threading.RLock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave lifts it."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_blas_libraries().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


@cache
def _blas_libraries() -> ThreadpoolController:
    """Finding them takes milliseconds, which is longer than a small model takes for an image."""
    return ThreadpoolController().select(user_api="blas")
