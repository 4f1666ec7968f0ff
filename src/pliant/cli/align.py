"""`pliant align`."""

from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

import pliant
from pliant.cli import common
from pliant.cli.crop_options import box_option, check_picture, parse_box, save_picture
from pliant.errors import ImageError, OptionError


def align(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The image whose pixels are followed.")],
    targets: Annotated[
        list[Path],
        typer.Argument(metavar="TARGET...", help="The images, or folders, in which they are found."),
    ],
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Carry SOURCE's masks: a picture or a label file.")
    ] = None,
    points: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Carry SOURCE's points: rows of x, y or a label file.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the carried labels go. [default: beside each TARGET]"),
    ] = None,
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
    features: Annotated[
        str | None,
        typer.Option(
            metavar="F", help="hog, colour, or a backbone. [default: hog; mobilenet to carry labels]"
        ),
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Bend one image onto others, and carry its masks and points to them."""
    from pliant.batch.carrying import carry, read_annotation
    from pliant.batch.labels import LabelFolder
    from pliant.batch.sources import find_sources
    from pliant.features import get_features
    from pliant.io.images import image_size

    image_size(source)  # a bad source is no fault of a target
    photos, many = find_sources(targets), len(targets) > 1 or targets[0].is_dir()
    if many and (output or flow or target_box):
        raise OptionError("--output, --flow and --target-box need a single TARGET")
    if labels and not (mask or points):
        raise OptionError("--labels needs --mask or --points")
    if output:
        check_picture(output, [source, targets[0]])
    if flow:
        common.check_output(flow, ".flo")
    given: dict[str, Any] = {
        "method": method,
        "data_term": data_term,
        "smoothness": smoothness,
        "solver": solver,
    }
    options = {name: value for name, value in given.items() if value is not None}
    options |= {"source_box": parse_box(source_box), "target_box": parse_box(target_box)}
    annotation = read_annotation(source, mask, points) if mask or points else None
    # The default backbone follows an outline far better than HOG, in a few times as long.
    extractor, rows, written = get_features(features or (None if annotation else "hog")), [], 0
    photos = photos if labels else [photo._replace(name=photo.path.name) for photo in photos]
    folder_at = cache(lambda place: LabelFolder(place, "voc", [], photos, overwrite=False))
    # Among the targets, SOURCE gets its own labels too, or training would leave out the best of them.
    inputs = {mask and mask.resolve()} if annotation else {source.resolve()}
    for photo in photos:
        if many and (photo.path.resolve() in inputs or photo.has_frames):
            continue
        try:
            fit = pliant.align(source, photo.path, extractor, **options)
        except ImageError as error:
            if not many:
                raise
            common.log.warning("Skipped %s", error)
            continue
        name = {"target": str(photo.path)} if many else {}
        rows.append({**name, "distance": fit.distance, "energy": fit.energy, **asdict(fit.terms)})
        if annotation:
            folder = folder_at(labels or photo.path.parent)
            kept, found = folder.kept, carry(annotation, fit)
            folder.add(photo, found)
            if folder.kept > kept or not len(found):
                cause = "keeps the labels that it has" if len(found) else "the objects fell outside it"
                common.log.warning("%s: %s", photo.path, cause)
            else:
                written += 1
    if not rows:
        raise ImageError("no TARGET is a readable image other than SOURCE")
    if as_json:
        common.show_json(rows if many else rows[0])
    else:
        cells = [
            [value if isinstance(value, str) else f"{value:.3f}" for value in row.values()] for row in rows
        ]
        common.show_table(list(rows[0]), cells)
    if written:
        common.log.info(
            "Proposed labels for %d of the images. Review them, or run `pliant accept`, and then train",
            written,
        )
    if output:
        from pliant.report.alignment import draw_alignment

        save_picture(draw_alignment(fit), output)
    if flow:
        fit.save_flow(flow)
        common.log.info("Wrote %s", flow)
