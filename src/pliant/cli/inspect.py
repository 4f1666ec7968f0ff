"""`pliant inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pliant
from pliant.cli import common
from pliant.errors import OptionError


def inspect(
    model: common.ModelArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Draw the templates: .html (animated) or .png."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            "--data", metavar="DATA", help="The training photos, to put crops of them on the .html page."
        ),
    ] = None,
    jobs: common.JobsOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Show what a model has learned."""
    from pliant.report.summary import describe

    if data and not (output and output.suffix.lower() in (".html", ".htm")):
        raise OptionError("--data puts crops on a page: add -o FILE.html")
    if output:
        common.check_output(output, ".html", ".htm", ".png")
    detector = pliant.load(model)
    (common.show_json if as_json else show_model)(describe(detector))
    if output is None:
        return
    from pliant.io.images import save_picture
    from pliant.report.model_page import template_sheet, write_model_page

    if output.suffix.lower() == ".png":
        save_picture(template_sheet(detector), output)
    else:
        with common.progress_display() as progress:
            write_model_page(
                detector, output, title=Path(model).name, data=data, jobs=jobs, progress=progress
            )
    common.log.info("Wrote %s", output)


def show_model(facts: dict[str, Any]) -> None:
    from pliant.report.summary import ESTIMATE_NOTE, class_table, headline

    common.show_table(*class_table(facts))
    common.show()
    common.show(ESTIMATE_NOTE)
    common.show(headline(facts))
