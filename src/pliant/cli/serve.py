"""`pliant serve`."""

from typing import Annotated

import typer

import pliant
from pliant.cli import common
from pliant.cli.searching import SearchOptions, with_search_options
from pliant.errors import OptionError


@with_search_options
def serve(
    model: common.ModelArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in, with no password.")
    ] = "127.0.0.1",
    max_upload_mb: Annotated[int, typer.Option(min=1, metavar="MB", help="The largest upload.")] = 32,
    max_queue: Annotated[int, typer.Option(min=0, metavar="N", help="Requests that may wait.")] = 32,
    *,
    search: SearchOptions,
    jobs: common.JobsOption = None,
) -> None:
    """Answer POST /detect with what a model finds in an image."""
    import numpy as np

    try:
        from pliant import serving
    except ImportError as error:
        raise OptionError(f"serve needs pliant's `web` extra: install it ({error})") from error

    detector = pliant.load(model)
    options = search.for_model(detector.classes)
    # Bad options fail now, and the first request waits for no download and no compiler.
    detector.detect(np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8), **options)
    app = serving.create_app(detector, jobs=jobs, max_upload_mb=max_upload_mb, max_queue=max_queue, **options)
    serving.serve(app, host, port, lambda address: print(address, flush=True))
