"""What an index is built over: a folder of images, the boxes of a data set, or a list."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pliant.datasets import Dataset, load_dataset
from pliant.datasets.formats import read_folder
from pliant.datasets.survey import Survey
from pliant.errors import DatasetError, OptionError, PliantError
from pliant.execution.parallel import Jobs, thread_count
from pliant.execution.progress import Progress
from pliant.features import Features, get_features
from pliant.io.images import ImageLike, find_images, is_image_name, walk_files
from pliant.io.writing import PathLike
from pliant.retrieval.crops import Boxes, extract_descriptors, is_path, listed
from pliant.retrieval.index import Index
from pliant.retrieval.pose import PoseDistance

log = logging.getLogger("pliant")
MAX_INDEX_CROPS = 400_000
_Crop = tuple[ImageLike, ArrayLike | None, str]


def build_index(
    data: PathLike | Dataset | Iterable[ImageLike],
    boxes: Boxes = None,
    *,
    split: str | None = None,
    classes: Iterable[str] | None = None,
    whole_images: bool = False,
    features: str | Features | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> Index:
    """Describe a gallery once, so that it can be searched.

    Parameters
    ----------
    data : path, Dataset, or list of images
        A data set or its path gives its boxes, but for ignored ones. A folder without annotations gives its
        images. An unreadable image is an error in a list, and is skipped with a warning otherwise.
    boxes : N of (4,) array_like or None, optional
        With a list of N images, `x1, y1, x2, y2` of a crop from each.
    split : str, optional
    classes : iterable of str, optional
        With a data set, take only this split and these classes.
    whole_images : bool
        Take a data set's images in place of its boxes.
    features : str or Features, optional
        "hog" by default.
    jobs : int or Dask client, optional
        Threads; every core by default.
    progress : callable, optional
        Called as `progress(stage, done, total)`.

    Returns
    -------
    index : Index

    Examples
    --------
    >>> data = pliant.load_dataset(demo / "scenes" / "test")
    >>> index = pliant.build_index(data)
    >>> len(index) == sum(len(sample.boxes) for sample in data)
    True
    """
    is_collection = isinstance(data, str | os.PathLike | Dataset)
    if isinstance(data, str | os.PathLike | Dataset):
        if boxes is not None:
            raise OptionError("boxes go with a list of images, not with a folder or a data set")
        crops = _crops_of(data, split, classes, whole_images)
    elif split is not None or classes is not None:
        raise OptionError("split and classes go with a data set, not with a list of images")
    else:
        crops = [(image, box, "") for image, box in zip(*listed(data, boxes), strict=True)]
    if len(crops) > MAX_INDEX_CROPS:
        raise OptionError(f"{len(crops)} crops are over an index's limit of {MAX_INDEX_CROPS}")

    def skip(error: PliantError) -> None:
        log.warning("skipped %s", error)

    images, wanted, labels = zip(*crops, strict=True)
    distance = PoseDistance.of(get_features(features or "hog").fitted(images, thread_count(jobs)))
    descriptors, kept = extract_descriptors(
        distance.extract,
        distance.features,
        images,
        wanted,
        jobs=jobs,
        progress=progress,
        skip=skip if is_collection else None,
    )
    if not len(kept):
        raise DatasetError(f"{data}: the gallery is empty: none of its images can be read")
    paths = tuple(Path(images[i]).absolute() if is_path(images[i]) else None for i in kept)
    return Index(distance, descriptors, paths, tuple(labels[i] for i in kept))


def _crops_of(
    data: PathLike | Dataset, split: str | None, classes: Iterable[str] | None, whole: bool
) -> list[_Crop]:
    if isinstance(data, Dataset):
        dataset = data if split is None else data.split(split)
    elif (
        Path(data).is_dir() and split is None and classes is None and (whole or not _is_annotated(Path(data)))
    ):
        if images := find_images(data):
            return [(image, None, "") for image in images]
        raise DatasetError(f"{data}: the gallery is empty: the folder has no images")
    elif is_image_name(Path(data).name) and Path(data).is_file():
        raise DatasetError(f"{data}: is one image; give a folder of images or a data set")
    else:
        dataset = load_dataset(data, split)

    names = dataset.classes if classes is None else [classes] if isinstance(classes, str) else list(classes)
    if unknown := [name for name in names if name not in dataset.classes]:
        raise OptionError(f"{data}: has no class {unknown[0]!r}; it has {', '.join(dataset.classes)}")
    crops: list[_Crop] = []
    for sample in dataset:
        chosen = np.flatnonzero(~sample.ignore & np.isin(sample.labels, names))
        if not whole:
            crops += [(sample.image, sample.boxes[i], str(sample.labels[i])) for i in chosen]
        elif len(chosen) or classes is None:
            crops.append((sample.image, None, ""))
    if not crops:
        raise DatasetError(f"{data}: the gallery is empty: there are no boxes that are not ignored")
    return crops


def _is_annotated(folder: Path) -> bool:
    reading = read_folder(Survey(folder.absolute(), walk_files(folder.absolute())))
    return bool(reading.records or reading.damaged or reading.mask_files)
