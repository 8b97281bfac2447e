"""Writing files so that a failure or an interruption never damages what was there."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from smallsight.errors import InputError

PathLike = str | os.PathLike[str]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, outputs that cannot or must not be written."""
    targets: set[str] = set()
    for path in filter(None, outputs):
        target = os.path.realpath(path)
        if target in targets:
            raise InputError(f"{path} is named for two outputs; give each its own file")
        targets.add(target)
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder; give a file name")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        with naming(path):
            tempfile.TemporaryFile(dir=Path(target).parent).close()
    if existing := {target for target in targets if Path(target).exists()}:
        for source in inputs:
            if os.path.realpath(source) in existing:
                raise InputError(f"{source} is an input; write the output to another file")


def make_folder(path: Path) -> None:
    with naming(path):
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is complete."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".smallsight-{os.urandom(6).hex()}.part")
    with naming(path):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Turn a failure to write into a line that says where."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        reason = "its folder does not exist" if missing else error.strerror
        raise InputError(f"cannot write {path}: {reason}") from error
