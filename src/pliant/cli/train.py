"""`pliant train`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import pliant
from pliant.cli import common, searching
from pliant.cli.inspect import show_model

_FROM_DATA = "[default: from the data]"


def _research(metavar: str | None, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="The papers' options")


def train(
    data: common.DataArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    split: common.TrainingSplitOption = None,
    classes: common.ClassesOption = None,
    backgrounds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="More images that show none of the objects.")
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="mobilenet, resnet18, dinov2-small; with no download, colour or hog. [default: mobilenet]",
        ),
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Go on from this model: add classes or photos.")
    ] = None,
    rotate: searching.RotateOption = None,
    min_size: searching.MinSizeOption = None,
    max_size: searching.MaxSizeOption = None,
    mirror: Annotated[
        bool | None, typer.Option("--mirror/--no-mirror", help=f"Find mirror images too. {_FROM_DATA}")
    ] = None,
    method: Annotated[
        str | None, _research("NAME", "regions, dictionary, roots, many-roots, unshared or dpm.")
    ] = None,
    components: Annotated[int | None, _research("N", f"Box shapes for each class. {_FROM_DATA}")] = None,
    flows: Annotated[int | None, _research("M", f"Deformations for each component. {_FROM_DATA}")] = None,
    bases: Annotated[int, _research("K", "Flow bases for each component.")] = 5,
    basis: Annotated[str, _research("own|shared|common|FILE", "Whose flows the bases come from.")] = "own",
    flow_source: Annotated[str, _research("blocks|mrf", "How flows are estimated.")] = "blocks",
    relearn_flows: Annotated[
        bool, _research(None, "Build the dictionary again from the trained template.")
    ] = True,
    enlarge: Annotated[bool, _research(None, "Enlarge images for objects smaller than the template.")] = True,
    cost: Annotated[float | None, _research("C", f"The SVM's C. {_FROM_DATA}")] = None,
    box_regression: Annotated[bool, _research(None, "Learn to adjust the boxes.")] = True,
    cache_mb: Annotated[int, _research("MB", "Memory for hard negatives.")] = 600,
    label_format: common.LabelFormatOption = None,
    images: common.ImagesOption = None,
    seed: common.SeedOption = 0,
    device: searching.DeviceOption = "cpu",
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Train a detector on labelled images.

    If it is interrupted, run the same command again: it goes on from its last finished stage.
    """
    from pliant.report.summary import describe

    started = time.monotonic()
    common.check_output(output, kind="model")
    dataset = pliant.load_dataset(data, split, backgrounds=backgrounds, format=label_format, images=images)
    with common.workers(jobs, scheduler) as workers, common.progress_display() as progress:
        detector = pliant.train(
            dataset,
            common.class_list(classes, dataset.classes),
            method,
            features,
            seed,
            components=components,
            flows=flows,
            bases=bases,
            basis=basis,
            flow_source=flow_source,
            relearn_flows=relearn_flows,
            enlarge=enlarge,
            mirror=mirror,
            rotate=rotate or 0,
            box_regression=box_regression,
            cost=cost,
            size_range=searching.size_range(min_size, max_size),
            cache_mb=cache_mb,
            start=start,
            checkpoint=f"{output}.checkpoint",
            output=output,
            device=device,
            jobs=workers,
            progress=progress,
        )
    seconds = time.monotonic() - started
    if as_json:
        common.show_json({"model": output, "seconds": round(seconds, 1), **describe(detector)})
    else:
        show_model(describe(detector))
    common.log.info("Wrote %s in %.0f s", output, seconds)
