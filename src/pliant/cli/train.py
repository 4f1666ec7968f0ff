"""`pliant train`."""

import time
from pathlib import Path
from typing import Annotated

import typer

import pliant
from pliant.cli import common, searching
from pliant.cli.inspect import show_model

_FROM_DATA = "[default: from the data]"


def train(
    data: common.DataArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    split: common.TrainingSplitOption = None,
    classes: common.ClassesOption = None,
    backgrounds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="More images that show none of the objects.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="dictionary, or a baseline: roots, many-roots, unshared, dpm.")
    ] = "dictionary",
    features: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="colour, hog, or a backbone: mobilenet, resnet18, dinov2-small. [default: colour]",
        ),
    ] = None,
    rotate: searching.RotateOption = None,
    min_size: searching.MinSizeOption = None,
    max_size: searching.MaxSizeOption = None,
    mirror: Annotated[
        bool | None, typer.Option("--mirror/--no-mirror", help=f"Find mirror images too. {_FROM_DATA}")
    ] = None,
    components: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"Box shapes for each class. {_FROM_DATA}")
    ] = None,
    flows: Annotated[
        int | None, typer.Option(min=1, metavar="M", help=f"Deformations for each component. {_FROM_DATA}")
    ] = None,
    bases: Annotated[int, typer.Option(min=1, metavar="K", help="Flow bases for each component.")] = 5,
    basis: Annotated[
        str, typer.Option(metavar="own|shared|common|FILE", help="Whose flows the bases come from.")
    ] = "own",
    flow_source: Annotated[
        str, typer.Option(metavar="blocks|mrf", help="How flows are estimated.")
    ] = "blocks",
    relearn_flows: Annotated[
        bool, typer.Option(help="Build the dictionary again from the trained template.")
    ] = True,
    enlarge: Annotated[
        bool, typer.Option(help="Enlarge images for objects smaller than the template.")
    ] = True,
    cost: Annotated[float | None, typer.Option(metavar="C", help=f"The SVM's C. {_FROM_DATA}")] = None,
    box_regression: Annotated[bool, typer.Option(help="Learn to adjust the boxes.")] = True,
    cache_mb: Annotated[int, typer.Option(min=1, metavar="MB", help="Memory for hard negatives.")] = 600,
    seed: common.SeedOption = 0,
    device: searching.DeviceOption = "cpu",
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Train a detector on labelled images.

    If it is interrupted, run the same command again: it goes on from its last finished stage.
    """
    from pliant.io.storage import check_replaceable
    from pliant.report.summary import describe

    started = time.monotonic()
    common.check_output(output)
    check_replaceable(output, "model")
    dataset = pliant.load_dataset(data, split, backgrounds=backgrounds)
    with common.workers(jobs, scheduler) as workers, common.progress_display() as progress:
        detector = pliant.train(
            dataset,
            common.class_list(classes),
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
            checkpoint=f"{output}.checkpoint",
            device=device,
            jobs=workers,
            progress=progress,
        )
        detector.save(output)
    seconds = time.monotonic() - started
    if as_json:
        common.show_json({"model": output, "seconds": round(seconds, 1), **describe(detector)})
    else:
        show_model(describe(detector))
    common.log.info("Wrote %s in %.0f s", output, seconds)
