"""`pliant label`."""

import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import pliant
from pliant.cli.common import log
from pliant.errors import OptionError


def label(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Photos, with or without labels.")],
    model: Annotated[str | None, typer.Option(metavar="FILE", help="Start from this detector.")] = None,
    features: Annotated[
        str | None, typer.Option(metavar="NAME", help="As in `pliant train`. [default: mobilenet]")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", show_default=False, help="[default: a free one]")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Label photos in the browser, with a model that learns as you go."""
    try:
        from pliant.labelling.web.server import PageServer
    except ModuleNotFoundError as error:
        raise OptionError(f"the page needs {error.name}: install pliant with its `web` extra") from error
    from pliant.labelling.folder import PhotoFolder
    from pliant.labelling.loop import Loop

    photos = PhotoFolder(folder)
    server = PageServer(Loop(photos, pliant.load(model) if model else None, features), port)
    print(server.address, flush=True)
    log.info(
        "Labelling %d photos in %s. Edits are saved as you go. Ctrl+C ends it.", len(photos.photos), folder
    )
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=(server.address,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
