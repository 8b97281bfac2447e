"""An ordered map over all cores that holds only a few results at a time."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CHUNK_SECONDS = 0.02
LARGEST_CHUNK = 64


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like ``map``, on threads; ``function`` should spend its time outside the GIL.

    Quick items go in chunks, which hides the cost of handing work over. Slow items, which tend
    to be large, go one at a time.
    """

    def run(chunk: list[T]) -> tuple[list[R], float]:
        start = time.perf_counter()
        return [function(item) for item in chunk], time.perf_counter() - start

    workers, chunk_size, rest = core_count(), 1, iter(items)
    pending: deque[Future[tuple[list[R], float]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        while True:
            while len(pending) < 3 * workers and (chunk := list(islice(rest, chunk_size))):
                pending.append(pool.submit(run, chunk))
            if not pending:
                return
            results, seconds = pending.popleft().result()
            chunk_size = min(
                int(CHUNK_SECONDS * len(results) / (seconds + 1e-9)) + 1, LARGEST_CHUNK
            )
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
