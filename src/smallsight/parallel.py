"""An ordered map over all cores that holds only a few results at a time."""

import math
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

    def run(chunk: list[T]) -> tuple[list[R], list[T], float]:
        start, results = time.perf_counter(), []
        for item in chunk:
            results.append(function(item))
            if time.perf_counter() - start > 10 * CHUNK_SECONDS:  # the items have turned large
                break
        return results, chunk[len(results) :], time.perf_counter() - start

    workers, chunk_size, rest = core_count(), 1, iter(items)
    pending: deque[Future[tuple[list[R], list[T], float]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        while True:
            while len(pending) < 3 * workers and (chunk := list(islice(rest, chunk_size))):
                pending.append(pool.submit(run, chunk))
            if not pending:
                return
            results, left, seconds = pending.popleft().result()
            chunk_size = min(
                int(CHUNK_SECONDS * len(results) / (seconds + 1e-9)) + 1, LARGEST_CHUNK
            )
            yield from results
            if left:
                yield from ordered_map(function, left)
    finally:
        pool.shutdown(cancel_futures=True)


def batches(
    items: Iterable[T], size: int, limit: float = math.inf, weight: Callable[[T], int] = lambda _: 0
) -> Iterator[list[T]]:
    """Lists of ``size`` items, or fewer once their weights reach ``limit``."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        total += weight(item)
        if len(batch) == size or total >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
