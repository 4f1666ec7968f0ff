"""`pliant detect`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pliant
from pliant.cli import common
from pliant.cli.searching import SearchOptions, with_search_options
from pliant.errors import OptionError

if TYPE_CHECKING:
    from pliant.batch import Result, Summary


@with_search_options
def detect(
    model: common.ModelArgument,
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Images, videos and folders; or camera:0, or a stream's URL."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write results as .jsonl, .csv or .json (COCO)."),
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="jsonl|csv|coco", help="The format, when no suffix tells it.")
    ] = None,
    ids: Annotated[
        Path | None, typer.Option(metavar="COCO.json", help="COCO results keep the ids of these annotations.")
    ] = None,
    counts: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Write each image's or frame's count of each class."),
    ] = None,
    track: Annotated[
        bool, typer.Option("--track", help="Give objects in video ids, and count them.")
    ] = False,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Search every Nth frame of a video.")] = 1,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save pictures with the boxes here.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Propose label files here, to review and train on.")
    ] = None,
    label_format: Annotated[str, typer.Option(metavar="voc|yolo", help="The format of --labels.")] = "voc",
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an interrupted -o file.")] = False,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace existing labels, and files that pliant did not write."),
    ] = False,
    *,
    search: SearchOptions,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each image.")] = False,
) -> None:
    """Find objects in images and videos."""
    from pliant.batch import detect_batch

    detector = pliant.load(model)
    options = search.for_model(detector.classes)
    streamed = output is None and format is not None
    if streamed and as_json:
        raise OptionError("give --json or --format, not both")
    if streamed and hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # Windows would end CSV's lines twice
    with common.workers(jobs, scheduler) as workers, common.progress_display() as progress:
        summary = detect_batch(
            detector,
            inputs,
            sys.stdout if streamed else output,
            format=format,
            ids=ids,
            counts=counts,
            every=every,
            track=track,
            draw=draw,
            labels=labels,
            label_format=label_format,
            resume=resume,
            overwrite=overwrite,
            on_result=_show_record if as_json else None if output or streamed or counts else _show_lines,
            jobs=workers,
            progress=progress,
            **options,
        )
    _summarise(summary, labels)
    if summary.errors:
        raise typer.Exit(common.EXIT_SOME_FAILED)


def _show_record(result: "Result") -> None:
    from pliant.batch.formats import as_record

    print(json.dumps(as_record(result)), flush=True)


def _show_lines(result: "Result") -> None:
    found = result.detections
    assert found is not None
    name = result.name + ("" if result.frame is None else f" frame {result.frame}")
    for row in found.to_records():
        corners = " ".join(f"{row[key]:.0f}" for key in ("x1", "y1", "x2", "y2"))
        track = f" #{row['track_id']}" if row.get("track_id") else ""
        turn = f" turned {row['angle']:.0f}°" if row["angle"] else ""
        common.show(f"{name}: {row['label']}{track} {row['confidence']:.2f} at {corners}{turn}")
    if not len(found) and result.frame is None:
        common.show(f"{name}: nothing found")
    sys.stdout.flush()


def _summarise(summary: "Summary", labels: Path | None) -> None:
    def count(number: int, noun: str) -> str:
        return f"{number} {noun}{'s' * (number != 1)}"

    parts = [f"{count(summary.detections, 'detection')} in {count(summary.images, 'image')}"]
    if summary.resumed:
        parts.append(f"{summary.resumed} done before")
    if labels:
        parts.append(f"{count(summary.labels_written, 'proposal')} written")
    if summary.labels_kept:
        parts.append(f"{count(summary.labels_kept, 'labelled photo')} left alone")
    if summary.errors:
        parts.append(f"{count(len(summary.errors), 'file')} could not be read")
    common.log.info("%s.", "; ".join(parts))
    if summary.labels_written:
        common.log.info("Proposals do not train until reviewed: use `pliant label`, or `pliant accept`.")
    for video, counts in summary.distinct.items():
        listed = ", ".join(f"{number} {label}" for label, number in counts.items() if number)
        common.log.info(
            "%s: %s%s.", video, count(sum(counts.values()), "distinct object"), listed and f" ({listed})"
        )
