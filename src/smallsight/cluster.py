"""Running a job over image files here, or on the workers of a Dask cluster.

A job is a function of images and of what to do with unusable ones, and yields ``(index, result)``
in order. A worker calls the same function on its chunk. The files' bytes travel with the work, so
the workers need smallsight, and no shared disk.
"""

import io
import logging
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any
from uuid import uuid4

from smallsight.data.images import Encoded, OnError, Source, read_encoded
from smallsight.errors import ImageError, InputError, require_extra
from smallsight.parallel import batches
from smallsight.progress import track

log = logging.getLogger(__name__)

type Job[R] = Callable[[Sequence[Source], OnError | None], Iterator[tuple[int, R]]]
CHUNK_BYTES = 32 << 20
CONNECT_SECONDS, PATIENCE_SECONDS = 10, 30


def run_job[R](
    job: Job[R], paths: Sequence[str], on_error: OnError, scheduler: str | None, chunk: int = 64
) -> Iterator[tuple[int, R]]:
    if scheduler is None:
        return job(paths, on_error)
    require_extra("distributed", "dask", "--scheduler")
    outcomes = track(_outcomes(job, paths, scheduler, chunk), "Working on the cluster", len(paths))
    return _usable(outcomes, on_error)


def _usable(outcomes: Any, on_error: OnError) -> Iterator[tuple[int, Any]]:
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, ImageError):
            on_error(outcome)
        else:
            yield index, outcome


def _outcomes[R](job: Job[R], paths: Sequence[str], address: str, chunk: int) -> Iterator[Any]:
    import distributed

    dask: Any = distributed
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # failures come as exceptions
    try:
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}") from error
    with client:
        # As a task, unlike scattered data, the job outlives the worker that held it.
        shared = client.submit(bytes, serialize(job), key=f"smallsight-job-{uuid4()}")
        pending: deque[Any] = deque()
        for some in batches(map(read_encoded, paths), chunk, CHUNK_BYTES, lambda e: len(e.content)):
            pending.append(client.submit(_work, shared, _Chunk(some), pure=False))
            while len(pending) > 2 * sum(client.nthreads().values()) + 2:
                yield from _result(client, pending.popleft())
        while pending:
            yield from _result(client, pending.popleft())


def serialize(job: object) -> bytes:
    """A pickle of a job that opens with or without a GPU, wherever the job was made."""
    content = io.BytesIO()
    _PortablePickler(content).dump(job)
    return content.getvalue()


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(value, torch.Tensor) or not value.is_cuda:
            return NotImplemented
        if isinstance(value, torch.nn.Parameter):  # it comes back here as a plain tensor
            return NotImplemented
        from smallsight.networks.base import to_any_gpu

        return to_any_gpu, (value.cpu(),)


class _Chunk:
    """Keeps Dask from searching the files for tasks."""

    def __init__(self, files: list[Encoded]) -> None:
        self.files = files


def _result(client: Any, future: Any) -> list[Any]:
    while True:
        try:
            return future.result(PATIENCE_SECONDS)
        except TimeoutError:
            if not client.nthreads():
                log.warning("the cluster has no worker; waiting for one")
        except InputError:
            raise
        except Exception as error:  # anything may go wrong on another machine
            raise InputError(
                f"the cluster failed with {type(error).__name__}: {error}; "
                "do its workers have this version of smallsight, and enough memory?"
            ) from error


@lru_cache(2)
def _job(pickled: bytes) -> Job[Any]:
    return pickle.loads(pickled)


def _work(pickled: bytes, chunk: _Chunk) -> list[Any]:
    errors: list[ImageError] = []
    results, rest = dict(_job(pickled)(chunk.files, errors.append)), iter(errors)
    return [results[index] if index in results else next(rest) for index in range(len(chunk.files))]
