"""The image and category ids that COCO results take from an annotation file."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pliant.batch.sources import Source, location
from pliant.datasets import Dataset, load_dataset
from pliant.errors import DatasetError
from pliant.io.writing import PathLike, as_path

log = logging.getLogger("pliant")
ImageIds = dict[str, int | str]


class CocoIds(NamedTuple):
    """`images` goes by each input's location."""

    images: ImageIds
    categories: dict[str, int]


def given_ids(ids: Dataset | PathLike, classes: Sequence[str], sources: list[Source]) -> CocoIds:
    """The ids of a dataset, or of a COCO file, which need have no annotations."""
    if not isinstance(ids, Dataset) and (listed := _listed_ids(as_path(ids), sources)):
        origin, found = str(ids), listed
    else:
        data = ids if isinstance(ids, Dataset) else load_dataset(ids)
        if not data.category_ids:
            raise DatasetError(f"{data.source}: is not COCO JSON, so it has no ids to keep")
        known = {sample.path.resolve(): sample.image_id for sample in data.samples if sample.path}
        images = {location(source.path): known.get(source.path.resolve()) for source in sources}
        origin = str(data.source)
        found = CocoIds({path: id for path, id in images.items() if id is not None}, data.category_ids)
    if unknown := [label for label in classes if label not in found.categories]:
        raise DatasetError(f"{origin}: has no category {unknown[0]!r}; leave it out with --classes")
    for source in sources:
        if source.has_frames or location(source.path) not in found.images:
            raise DatasetError(f"{origin}: does not list {source.path}, so it has no id")
    return found


def ids_beside(inputs: list[PathLike], classes: Sequence[str], sources: list[Source]) -> CocoIds | None:
    """The ids of the COCO annotations that lie in the one input folder, if they cover all of it."""
    folders = {path if path.is_dir() else path.parent for path in map(Path, inputs)}
    if (
        len(folders) == 1
        and not sources[0].live
        and (files := sorted((folder := folders.pop()).glob("*.json")))
    ):
        for candidate in (folder, *files[:1] * (len(files) == 1)):
            with suppress(DatasetError):
                ids = given_ids(candidate, classes, sources)
                log.info("Using the image and category ids of %s", candidate)
                return ids
    log.info("Numbering images and classes from 1; --ids keeps those of a COCO annotation file")
    return None


def _listed_ids(file: Path, sources: list[Source]) -> CocoIds | None:
    """From a COCO file without annotations. An input is the image whose name ends its path."""
    try:
        content = json.loads(file.read_bytes())
        if content.get("annotations"):
            return None
        categories = {str(category["name"]): category["id"] for category in content["categories"]}
        listed = {_parts(image["file_name"]): image["id"] for image in content["images"]}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    images: ImageIds = {}
    owners: dict[tuple[str, ...], Source] = {}
    for source in sources:
        parts = _parts(location(source.path))
        if name := next((parts[at:] for at in range(len(parts)) if parts[at:] in listed), None):
            if owners.setdefault(name, source) is not source:
                raise DatasetError(f"{file}: {'/'.join(name)} may be {owners[name].path} or {source.path}")
            images[location(source.path)] = listed[name]
    return CocoIds(images, categories)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))
