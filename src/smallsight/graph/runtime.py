"""Running a graph on ONNX Runtime, and running traceable code on arrays of any length."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from smallsight.parallel import own_core_count
from smallsight.pixels import Array

ONLY_FATAL_ERRORS = 4  # the others are raised as exceptions too


def lazy_session(serialize: Callable[[Any], bytes]) -> Any:
    """Turn a method that gives a graph into a property that gives a session for it.

    The session is opened on first use, and kept. A lone image gets a session on all cores, and
    images that run side by side share one that takes a single core for each.
    """
    lock = threading.Lock()

    def get(owner: Any) -> Any:
        name = f"{serialize.__name__}_{own_core_count()}"
        with lock:
            if name not in vars(owner):
                vars(owner)[name] = open_session(serialize(owner))
            return vars(owner)[name]

    return property(get)


def open_session(content: bytes) -> Any:
    """An ONNX Runtime session, which several threads may run at once."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = ONLY_FATAL_ERRORS
    options.intra_op_num_threads = own_core_count()
    # Threads that spin while they wait would take the cores from the other images' work.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def in_chunks(function: Callable[[Array], Array], rows: Array, length: int) -> Array:
    """``function(rows)``, for a function that treats each row on its own.

    An array is taken ``length`` rows at a time, which bounds the memory for what lies between
    input and output. A traced value has no known length, and is taken whole.
    """
    if not isinstance(rows, np.ndarray) or len(rows) <= length:
        return function(rows)
    starts = range(0, len(rows), length)
    return np.concatenate([function(rows[start : start + length]) for start in starts])
