"""`pliant search`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import pliant
from pliant.cli import common
from pliant.cli.crop_options import box_option, check_picture, parse_box, save_picture


def search(
    index: Annotated[Path, typer.Argument(metavar="INDEX", help="A file from `pliant index`.")],
    query: Annotated[Path, typer.Argument(metavar="QUERY", help="An image of the object to look for.")],
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="How many matches.")] = 9,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PICTURE", help="Draw a contact sheet.")
    ] = None,
    box: Annotated[str | None, box_option("The object in QUERY.")] = None,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Align every crop, not a shortlist.")
    ] = False,
    jobs: common.JobsOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """List the crops of an index whose pose is nearest to a query's."""
    from pliant.retrieval.index import SHORTLIST

    corners, gallery = parse_box(box), pliant.load_index(index)
    if output:
        check_picture(output, [query, *gallery.paths])
    matches = gallery.search(
        query, corners, k=k, shortlist=len(gallery) if exhaustive else SHORTLIST, jobs=jobs
    )
    if as_json:
        common.show_json([asdict(match) for match in matches])
    else:
        rows = [
            [
                match.path or f"image {match.position}",
                ",".join(f"{v:.0f}" for v in match.box),
                match.label,
                f"{match.distance:.3f}",
            ]
            for match in matches
        ]
        common.show_table(["image", "box", "label", "distance"], rows)
    if output:
        from pliant.report.contact_sheet import contact_sheet

        save_picture(contact_sheet(query, matches, corners), output)
