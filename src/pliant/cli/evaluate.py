"""`pliant evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pliant
from pliant.cli import common
from pliant.cli.searching import SearchOptions, with_search_options

if TYPE_CHECKING:
    from pliant.evaluation import Evaluation


@with_search_options
def evaluate(
    model: common.ModelArgument,
    data: common.DataArgument,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="The split to use. [default: test, or else val]")
    ] = None,
    label_format: common.LabelFormatOption = None,
    images: common.ImagesOption = None,
    protocol: Annotated[str, typer.Option(metavar="voc12|voc07|coco", help="The kind of AP.")] = "voc12",
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE.html", help="Also write a page of curves and mistakes.")
    ] = None,
    *,
    search: SearchOptions,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Measure a model's average precision on labelled images."""
    if report:
        common.check_output(report, ".html", ".htm")
    detector = pliant.load(model)
    options = search.for_model(detector.classes)
    dataset = pliant.load_dataset(data, split, format=label_format, images=images)
    with common.workers(jobs, scheduler) as workers, common.progress_display() as progress:
        result = pliant.evaluate(detector, dataset, protocol, jobs=workers, progress=progress, **options)
    if as_json:
        common.show_json(result.as_dict())
    else:
        show_evaluation(result)
    if report:
        from pliant.report.evaluation_page import write_report

        write_report(result, report, title=f"{Path(model).name} on {data.resolve().name}", jobs=jobs)
        common.log.info("Wrote %s", report)


def show_evaluation(result: "Evaluation") -> None:
    common.show_table(*result.table())
    common.show()
    common.show(f"{result.headline}.")
    common.show(result.legend)
    if result.skipped:
        common.show(f"Unreadable images, left out: {len(result.skipped)}.")
    if result.caveat:
        common.show(result.caveat)
