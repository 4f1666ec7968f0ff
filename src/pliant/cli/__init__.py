"""The command line: one module for each command, each a thin layer over the Python API."""

import atexit
import gc
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import pliant
from pliant.cli.common import guarded
from pliant.cli.grouped_help import GroupedCommand

# In the order of `--help`. Command NAME is the function NAME of the module pliant.cli.NAME.
COMMANDS: list[str] = [
    "label",
    "check",
    "demo",
    "train",
    "detect",
    "accept",
    "evaluate",
    "inspect",
    "export",
    "serve",
    "basis",
    "align",
    "index",
    "search",
]
_WITHOUT_KERNELS = {"accept", "check", "label"}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"pliant {pliant.__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Detect and align objects with one template and the ways it bends. Try: pliant demo"""


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Rich's help pages take longer to import than all the rest
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_overview)
    for name in COMMANDS:
        command = getattr(import_module(f"pliant.cli.{name}"), name)
        app.command(name, cls=GroupedCommand)(guarded(command, uses_kernels=name not in _WITHOUT_KERNELS))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line on `arguments` (default: the process's), ending in SystemExit."""
    atexit.register(gc.freeze)  # collecting Numba's objects on the way out would take 0.2 s
    build_app()(args=arguments, prog_name="pliant")
