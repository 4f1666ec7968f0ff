"""The image and category ids that COCO results take from an annotation file."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pliant.batch.sources import Source, location
from pliant.datasets import Dataset, load_dataset
from pliant.errors import DatasetError
from pliant.io.writing import PathLike

log = logging.getLogger("pliant")


class CocoIds(NamedTuple):
    """`images` goes by each input's location."""

    images: dict[str, int | str]
    categories: dict[str, int]


def coco_ids(
    ids: Dataset | PathLike | None, inputs: list[PathLike], classes: Sequence[str], sources: list[Source]
) -> CocoIds | None:
    """The `ids` that were given, or else those of COCO annotations that cover the one input folder."""
    if ids is not None:
        return _ids_of(ids if isinstance(ids, Dataset) else load_dataset(ids), classes, sources)
    folders = {path if path.is_dir() else path.parent for path in map(Path, inputs)}
    if len(folders) == 1 and not sources[0].live and any((folder := folders.pop()).glob("*.json")):
        with suppress(DatasetError):
            found = _ids_of(beside := load_dataset(folder), classes, sources)
            log.info("Using the image and category ids of %s", beside.source)
            return found
    log.info("Numbering images and classes from 1; --ids keeps those of a COCO annotation file")
    return None


def _ids_of(data: Dataset, classes: Sequence[str], sources: list[Source]) -> CocoIds:
    if not data.category_ids:
        raise DatasetError(f"{data.source}: is not COCO JSON, so it has no ids to keep")
    if unknown := [label for label in classes if label not in data.category_ids]:
        raise DatasetError(f"{data.source}: has no category {unknown[0]!r}; leave it out with --classes")
    known = {sample.path.resolve(): sample.image_id for sample in data.samples if sample.path}
    images = {}
    for source in sources:
        if source.has_frames or (image_id := known.get(source.path.resolve())) is None:
            raise DatasetError(f"{data.source}: does not list {source.path}, so it has no id")
        images[location(source.path)] = image_id
    return CocoIds(images, data.category_ids)
