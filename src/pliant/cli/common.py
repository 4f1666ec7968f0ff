"""What all commands share: options, output, and how they end.

Results go to standard output, through `show`, `show_table` and `show_json`. Progress and messages go to
standard error, through `progress_display` and the "pliant" logger.
"""

import functools
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pliant.cli.terminal import MessageHandler, printable
from pliant.cli.terminal import progress_display as progress_display
from pliant.errors import OptionError, PliantError

if TYPE_CHECKING:
    from pliant.execution.parallel import Jobs

EXIT_SOME_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
EXIT_PIPE_CLOSED = 141

ModelArgument = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A file from `pliant train`, voc2007, voc2007-hog, or a .mat file."),
]
DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="A folder of labelled images, or its annotation file.")
]
SeedOption = Annotated[
    int, typer.Option("--seed", min=0, metavar="N", help="The same seed gives the same result.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
JobsOption = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Threads to use. [default: all cores]")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."
    ),
]
TrainingSplitOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The split to use. [default: train, never test]")
]
ClassesOption = Annotated[
    list[str] | None, typer.Option("--classes", metavar="A,B", help="Only these classes. [default: all]")
]
LabelFormatOption = Annotated[
    str | None,
    typer.Option("--label-format", metavar="NAME", help="The labels' format. [default: from the files]"),
]
ImagesOption = Annotated[
    Path | None,
    typer.Option("--images", metavar="DIR", help="The folder of the images. [default: near the labels]"),
]
_KINDS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg"), "picture"),
    **dict.fromkeys((".html", ".htm"), "page"),
    **{".basis": "basis", ".flo": "flow", ".onnx": "onnx"},
}

log = logging.getLogger("pliant")
_held: ContextVar[ExitStack | None] = ContextVar("held", default=None)


def class_list(values: list[str] | None, known: Sequence[str] = ()) -> list[str] | None:
    """The names in the values of `--classes`. A comma separates names, unless it is part of a `known` one."""
    if values is None:
        return None
    spelt = {tuple(map(str.strip, label.split(","))): label for label in known}
    names = []
    for value in values:
        parts = tuple(map(str.strip, value.split(",")))
        while parts:
            length = max((len(key) for key in spelt if parts[: len(key)] == key), default=1)
            names.append(spelt.get(parts[:length], parts[0]))
            parts = parts[length:]
    if not any(names):
        raise OptionError("--classes names no class")
    return list(dict.fromkeys(filter(None, names)))


def check_output(path: Path, *suffixes: str, kind: str | None = None) -> None:
    """Fail before the work if `path` has none of the `suffixes`, or cannot take a file of this `kind`.

    The command holds the name until it ends, so that a second run on it is refused.
    """
    from pliant.io.writing import check_target, exclusive

    if suffixes and path.suffix.lower() not in suffixes:
        raise OptionError(f"{path}: the name must end in {' or '.join(suffixes)}")
    check_target(path, kind or _KINDS[path.suffix.lower()])
    if held := _held.get():
        held.enter_context(exclusive(path))


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator["Jobs"]:
    """The `jobs` argument that `--jobs` and `--scheduler` stand for."""
    if scheduler is None:
        yield jobs
        return
    if jobs is not None:
        raise OptionError("give --jobs or --scheduler, not both: a cluster's workers have their own threads")
    try:
        from pliant.execution.cluster import connect
    except ImportError as error:
        raise OptionError("--scheduler needs Dask: install pliant with its `cluster` extra") from error
    # Dask logs tracebacks of the same failures that reach us as exceptions.
    for handler in logging.getLogger("distributed").handlers:
        handler.setLevel(logging.CRITICAL)
    with connect(scheduler) as client:
        yield client


def show(line: str = "") -> None:
    """Print one line of a result. Control characters in it are spelled out."""
    print(printable(line))


def show_json(value: Any) -> None:
    """Print a result for machines. It may hold paths and NumPy values."""
    print(json.dumps(value, indent=2, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)))


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns: the first to the left, the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip())


def guarded(command: Callable[..., None], *, uses_kernels: bool) -> Callable[..., None]:
    """`command` with its messages shown, and every expected failure turned into an exit code."""

    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        with ExitStack() as stack:
            stack.enter_context(_messages_shown())
            stack.callback(_held.reset, _held.set(stack))
            try:
                if uses_kernels:
                    stack.enter_context(_compilation_announced())
                try:
                    command(*arguments, **options)
                finally:
                    sys.stdout.flush()
            except BrokenPipeError:
                # Python flushes once more on exit, and would complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise typer.Exit(EXIT_PIPE_CLOSED) from None
            except (PliantError, OSError) as error:
                log.error("%s", error)
                raise typer.Exit(EXIT_BAD_INPUT) from None
            except KeyboardInterrupt:
                log.info("Interrupted.")
                raise typer.Exit(EXIT_INTERRUPTED) from None

    return run


@contextmanager
def _messages_shown() -> Iterator[None]:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler, level = MessageHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def _compilation_announced() -> Iterator[None]:
    from numba.core import event

    class Notice(event.Listener):
        given = False

        # Numba sends this event only when a kernel is not in its cache.
        def on_start(self, compilation: Any) -> None:
            if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("pliant"):
                self.given = True
                log.info("Compiling kernels for this machine. Later runs reuse them.")

        def on_end(self, compilation: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
