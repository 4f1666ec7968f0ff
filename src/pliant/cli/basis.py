"""`pliant basis`."""

from pathlib import Path
from typing import Annotated

import typer

import pliant
from pliant.cli import common


def basis(
    data: common.DataArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.basis", help="The file to write.")],
    split: common.TrainingSplitOption = None,
    classes: common.ClassesOption = None,
    features: Annotated[str | None, typer.Option(metavar="NAME", help="As for train.")] = None,
    label_format: common.LabelFormatOption = None,
    images: common.ImagesOption = None,
    seed: common.SeedOption = 0,
    jobs: common.JobsOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Learn the ways in which some classes bend, for train --basis."""
    common.check_output(output, ".basis")
    dataset = pliant.load_dataset(data, split, format=label_format, images=images)
    with common.progress_display() as progress:
        shared = pliant.learn_basis(
            dataset, common.class_list(classes, dataset.classes), features, seed, jobs=jobs, progress=progress
        )
    shared.save(output)
    if as_json:
        common.show_json({"basis": output, "classes": shared.classes})
    common.log.info("Wrote %s", output)
