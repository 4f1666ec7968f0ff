"""`pliant align`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import pliant
from pliant.cli import common
from pliant.cli.crop_options import FeaturesOption, box_option, check_picture, parse_box, save_picture


def align(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The image whose pixels are followed.")],
    target: Annotated[Path, typer.Argument(metavar="TARGET", help="The image in which they are found.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PICTURE", help="Draw source, target, warp and flow."),
    ] = None,
    flow: Annotated[Path | None, typer.Option(metavar="FILE.flo", help="Write the flow, in pixels.")] = None,
    source_box: Annotated[str | None, box_option("The object in SOURCE.")] = None,
    target_box: Annotated[str | None, box_option("The object in TARGET.")] = None,
    method: Annotated[
        str | None, typer.Option(metavar="M", help="coarse-to-fine (default), who or hog.")
    ] = None,
    data_term: Annotated[str | None, typer.Option(metavar="T", help="both (default), l1 or dot.")] = None,
    smoothness: Annotated[
        float | None, typer.Option(metavar="X", help="Larger gives a stiffer flow. [default: by features]")
    ] = None,
    solver: Annotated[
        str | None,
        typer.Option(metavar="S", help="tempered (default), trws, bp, expansion, fastpd or fusion."),
    ] = None,
    features: FeaturesOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Bend one image onto another."""
    if output:
        check_picture(output, [source, target])
    if flow:
        common.check_output(flow, ".flo")
    given: dict[str, Any] = {
        "method": method,
        "data_term": data_term,
        "smoothness": smoothness,
        "solver": solver,
    }
    fit = pliant.align(
        source,
        target,
        features,
        source_box=parse_box(source_box),
        target_box=parse_box(target_box),
        **{name: value for name, value in given.items() if value is not None},
    )
    facts = {"distance": fit.distance, "energy": fit.energy, **asdict(fit.terms)}
    if as_json:
        common.show_json(facts)
    else:
        common.show_table(list(facts), [[f"{value:.3f}" for value in facts.values()]])
    if output:
        from pliant.report.alignment import draw_alignment

        save_picture(draw_alignment(fit), output)
    if flow:
        fit.save_flow(flow)
        common.log.info("Wrote %s", flow)
