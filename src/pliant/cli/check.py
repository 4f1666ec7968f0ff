"""pliant check: what a dataset holds, and what is wrong with it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pliant.cli import common
from pliant.cli.common import show, show_table
from pliant.errors import DatasetError

if TYPE_CHECKING:
    from pliant.datasets.health import Health

MAX_LISTED = 20


def check(
    data: common.DataArgument,
    split: Annotated[str | None, typer.Option(metavar="S", help="Only this split. [default: all]")] = None,
    backgrounds: Annotated[Path | None, typer.Option(metavar="DIR", help="Images without objects.")] = None,
    label_format: common.LabelFormatOption = None,
    images: common.ImagesOption = None,
    jobs: common.JobsOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Show what a dataset holds, its duplicates and its problems."""
    from pliant.datasets.health import check_dataset

    with common.progress_display() as progress:
        health = check_dataset(
            data,
            split,
            backgrounds=backgrounds,
            format=label_format,
            images=images,
            jobs=jobs,
            progress=progress,
        )
    if as_json:
        problems = [{"file": problem.file, "cause": problem.cause} for problem in health.problems]
        common.show_json(asdict(health) | {"problems": problems})
    else:
        _show_counts(health)
        _show_findings(health)
    if not health.total.images:
        raise DatasetError(f"{data}: no annotated image can be used")


def _show_counts(health: "Health") -> None:
    show(f"{health.source}: {health.format}")
    show()
    splits = [*health.splits.items(), ("total", health.total)]
    show_table(
        ["split", "images", "boxes", "backgrounds"],
        [[name, counts.images, counts.boxes, counts.backgrounds] for name, counts in splits],
    )
    if not health.classes:
        return
    show()
    show_table(
        ["class", "boxes", "ignored", "images", "size in pixels", "width / height"],
        [
            [
                label,
                item.boxes,
                item.ignored,
                item.images,
                "{:.0f} {:4.0f} {:4.0f}".format(*item.size),
                "{:.2f} {:5.2f} {:5.2f}".format(*item.aspect),
            ]
            for label, item in health.classes.items()
        ],
    )
    show("Least, median and greatest. Size is the square root of the area.")


def _show_findings(health: "Health") -> None:
    def names(*files: Path) -> str:
        root = health.source
        root = root.parent if root and root.is_file() else root
        return ", ".join(
            str(item.relative_to(root) if root and item.is_relative_to(root) else item) for item in files
        )

    _show_list("Images without an annotation, left out", [names(file) for file in health.unannotated])
    if health.proposed:
        title = "Proposals that wait for review (`pliant label` or `pliant accept`), left out"
        _show_list(title, [names(file) for file in health.proposed])
    _show_list(
        "Groups of duplicates",
        [f"{'identical' if item.identical else 'alike'}: {names(*item.files)}" for item in health.duplicates],
    )
    _show_list(
        "Images shared between splits",
        [f"{' and '.join(leak.splits)}: {names(*leak.files)}" for leak in health.shared_between_splits],
    )
    _show_list("Problems", [f"{names(item.file)}: {item.cause}" for item in health.problems], limit=None)


def _show_list(title: str, lines: list[str], limit: int | None = MAX_LISTED) -> None:
    show()
    show(f"{title}: {len(lines) or 'none'}")
    for line in lines[:limit]:
        show(f"  {line}")
    if limit and len(lines) > limit:
        show(f"  and {len(lines) - limit} more; --json lists all")
