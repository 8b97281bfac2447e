"""Reading the command line, and turning every ending into a message and an exit status."""

import argparse
import ctypes
import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from smallsight import __version__
from smallsight.cli import (
    cifar10star,
    compare,
    demo,
    evaluate,
    explain,
    export,
    fractal,
    mircs,
    predict,
    probe,
    robustness,
    survey,
    threshold,
    train,
)
from smallsight.cli.terminal import Skipped, messages_and_progress, say, silence_decoders
from smallsight.errors import MOST_PIXELS, InputError
from smallsight.parallel import limit_library_threads

COMMANDS = (
    demo,
    train,
    evaluate,
    threshold,
    predict,
    explain,
    export,
    fractal,
    probe,
    compare,
    robustness,
    survey,
    mircs,
    cifar10star,
)
# As OpenCV, torch and the threads say it, none of them with a MemoryError.
OUT_OF_MEMORY = re.compile(
    "Insufficient memory|allocate memory|out of memory|bad_alloc|start new thread"
)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # as glibc numbers them
SOME_SKIPPED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def build_parser() -> Parser:
    parser = Parser(
        prog="smallsight",
        description="Train an image classifier on a CPU, learn honestly how good it is, "
        "and see the smallest patch that decides it.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=f"smallsight {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, suggest_on_error=True
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    skipped = Skipped()
    try:
        options = build_parser().parse_args(arguments)
        with messages_and_progress():
            options.run(options, skipped)
        sys.stdout.flush()
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return PIPE_CLOSED
    except Exception as error:
        if (reason := _reason(error)) is None:
            raise
        say(f"error: {reason}")
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        return BAD_INPUT
    return SOME_SKIPPED if skipped.count else 0


def _drop_output() -> None:
    """So that the flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def console() -> NoReturn:
    """The installed command, which has the process to itself."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    limit_library_threads()
    silence_decoders()
    _keep_freed_memory()
    os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(MOST_PIXELS)  # refused by their headers
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it remarks on a read-only home
    # The libraries make some 300,000 lasting objects as they load. Searching those for garbage,
    # then and at exit, would be a quarter of a short command's time.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def _keep_freed_memory() -> None:
    """Let glibc reuse large blocks. Fetching each anew takes a seventh of a network's time."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt is not None:
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 128 << 20)


def _reason(error: Exception) -> str | None:
    """What a user can mend; None for a fault of ours."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
        return "out of memory; try fewer or smaller images"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, OSError) else None
