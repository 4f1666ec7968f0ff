"""`pliant index`."""

from pathlib import Path
from typing import Annotated

import typer

import pliant
from pliant.cli import common
from pliant.cli.crop_options import FeaturesOption
from pliant.errors import OptionError


def index(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A folder of images, or a data set with boxes.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="INDEX", help="The file to write.")],
    split: Annotated[str | None, typer.Option(metavar="S", help="Only this split. [default: all]")] = None,
    classes: common.ClassesOption = None,
    label_format: common.LabelFormatOption = None,
    images: common.ImagesOption = None,
    whole_images: Annotated[
        bool, typer.Option("--whole-images", help="Index images, not their boxes.")
    ] = False,
    features: FeaturesOption = None,
    jobs: common.JobsOption = None,
    scheduler: common.SchedulerOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Describe a gallery once, for `pliant search`."""
    from pliant.io.images import is_image_name

    if is_image_name(output.name) or output.resolve() == data.resolve():
        raise OptionError(f"{output}: an index must not take the name of an image or of the annotations")
    common.check_output(output, kind="index")
    dataset = None
    if classes or label_format or images:
        dataset = pliant.load_dataset(data, split, format=label_format, images=images)
    with common.workers(jobs, scheduler) as workers, common.progress_display() as progress:
        gallery = pliant.build_index(
            data if dataset is None else dataset,
            split=split if dataset is None else None,
            classes=common.class_list(classes, dataset.classes if dataset else ()),
            whole_images=whole_images,
            features=features,
            jobs=workers,
            progress=progress,
        )
    gallery.save(output)
    count = len(set(gallery.paths))
    if as_json:
        common.show_json({"index": output, "crops": len(gallery), "images": count})
    else:
        common.show(f"Indexed {len(gallery)} crops of {count} images in {output}")
