"""Using the cores that this process has: counting them, and mapping over them in order."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from pathlib import Path

CHUNK_SECONDS = 0.02  # of work handed over at once: more hides the handing over, less evens it out
LARGEST_CHUNK = 64  # items; more would hold more results in memory
QUICK_SECONDS = 3e-4  # for an item; threads lose more than they gain on quicker Python work
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

_this_thread = threading.local()


def core_count() -> int:
    """How many cores this process may keep busy, by its affinity and its container's CPU quota."""
    return min(_visible_cores(), _cpu_quota() or _visible_cores())


def own_core_count() -> int:
    """How many cores the calling thread may keep busy: one, while others work on other items."""
    return 1 if getattr(_this_thread, "is_one_of_many", False) else core_count()


def limit_library_threads() -> None:
    """Make BLAS, OpenMP, torch, OpenCV and Numba keep to a container's CPU quota.

    Left alone, each starts a thread for every core of the host, and the quota then stalls them
    all. They read these variables as they load, so call this before importing NumPy. A variable
    that the user has set stays as it is.
    """
    cores = core_count()
    if cores < _visible_cores():
        # OpenBLAS and MKL would obey their own variables over the user's OMP_NUM_THREADS.
        for name in ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "NUMBA_NUM_THREADS"):
            os.environ.setdefault(name, str(cores))


def _visible_cores() -> int:
    return os.process_cpu_count() or 1


@cache
def _cpu_quota() -> int | None:
    """The tightest quota of this process's control groups, in cores, rounded up.

    joblib can tell this too, but importing it loads NumPy, whose threads are then fixed.
    """
    own = next((line[4:] for line in _words(OWN_CGROUPS) if line.startswith("0::/")), "")
    settings = [_words(CGROUPS / group / "cpu.max") for group in (Path(own), *Path(own).parents)]
    version_1 = CGROUPS / "cpu"
    settings.append(
        _words(version_1 / "cpu.cfs_quota_us") + _words(version_1 / "cpu.cfs_period_us")
    )
    # Each is the time allowed and its period. No limit is written as "max" or -1.
    limits = [words for words in settings if len(words) == 2 and words[0].isdigit()]
    return min((math.ceil(int(allowed) / int(period)) for allowed, period in limits), default=None)


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []


def is_leader() -> bool:
    """False in all but the first of the processes that ``torchrun`` starts."""
    return "MASTER_ADDR" not in os.environ or os.environ.get("RANK", "0") == "0"


def ordered_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like ``map``, on threads; ``function`` should spend its time outside the GIL.

    Quick items go in chunks, which hides the cost of handing work over. Slow items, which tend
    to be large, go one at a time. Only a few chunks are read ahead, so memory stays flat.
    """
    return _on_threads(function, iter(items), least_seconds=0)


def adaptive_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """``ordered_map`` for work that is mostly Python where an item is small, as a tiny image is.

    Threads would only queue for the GIL there, so such items run on the calling thread.
    """
    rest = iter(items)
    yield from _on_threads(function, rest, QUICK_SECONDS)
    delay = 0.0  # how far the latest items have fallen behind a quick pace
    for item in rest:
        start = time.perf_counter()
        result = function(item)
        delay = max(delay + time.perf_counter() - start - QUICK_SECONDS, 0)
        yield result
        if delay > CHUNK_SECONDS:
            yield from ordered_map(function, rest)


def _on_threads[T, R](
    function: Callable[[T], R], rest: Iterator[T], least_seconds: float
) -> Iterator[R]:
    """It leaves the other items in ``rest`` once they take under so much CPU time each."""
    workers, chunk_size, is_worth_it = core_count(), 1, True
    first_items = list(islice(rest, 2 * workers))
    fills_cores, rest = len(first_items) == 2 * workers, chain(iter(first_items), rest)
    del first_items  # so that each is freed once it is done

    def start_worker() -> None:
        _this_thread.is_one_of_many = fills_cores

    pending: deque[Future[tuple[list[R], list[T], float, float]]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=start_worker)
    try:
        while True:
            wanted = 3 * workers if is_worth_it else 0
            while len(pending) < wanted and (chunk := list(islice(rest, chunk_size))):
                pending.append(pool.submit(_run_chunk, function, chunk))
            if not pending:
                return
            results, left, seconds, cpu_seconds = pending.popleft().result()
            items_per_second = len(results) / (seconds + 1e-9)
            chunk_size = min(int(CHUNK_SECONDS * items_per_second) + 1, LARGEST_CHUNK)
            is_worth_it = cpu_seconds >= least_seconds * len(results)
            yield from results
            if left:
                yield from ordered_map(function, left)
    finally:
        pool.shutdown(cancel_futures=True)


def _run_chunk[T, R](
    function: Callable[[T], R], chunk: list[T]
) -> tuple[list[R], list[T], float, float]:
    """The results, the items left because they have turned large, the time and the CPU time."""
    start, cpu_start, results = time.perf_counter(), time.thread_time(), []
    for item in chunk:
        results.append(function(item))
        if time.perf_counter() - start > 10 * CHUNK_SECONDS:
            break
    seconds, cpu_seconds = time.perf_counter() - start, time.thread_time() - cpu_start
    return results, chunk[len(results) :], seconds, cpu_seconds


def batches[T](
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
