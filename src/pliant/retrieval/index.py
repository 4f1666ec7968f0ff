"""A gallery of described crops: shortlist without alignment, then rank the shortlist with it."""

import os
from dataclasses import asdict, dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pliant.errors import OptionError
from pliant.execution.parallel import Jobs, map_work, thread_count
from pliant.features import restore_features, save_features
from pliant.features.whitening import Whitening
from pliant.io.images import ImageLike
from pliant.io.storage import load_archive, save_archive
from pliant.io.writing import PathLike, as_path
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import sides
from pliant.retrieval.crops import Descriptors, extract_descriptors, take
from pliant.retrieval.pose import PoseDistance, PoseSettings

FORMAT_VERSION = 1
SHORTLIST = 400
_ALIGNED_AT_ONCE = 50


@dataclass(frozen=True, eq=False)
class Match:
    """A crop of the gallery, and its place there. `path` is None for an image that was given in memory."""

    position: int
    path: Path | None
    box: Array
    label: str
    distance: float


@dataclass(frozen=True, eq=False, repr=False)
class Index:
    """A gallery that can be searched, from `build_index` or `load_index`. It needs none of the image files.

    Attributes
    ----------
    paths : tuple of N Path or None
        Each crop's image; None if that was given in memory.
    labels : tuple of N str
    boxes : (N, 4) array
        `x1, y1, x2, y2` of each crop in its image.

    Examples
    --------
    >>> data = pliant.load_dataset(demo / "scenes" / "test")
    >>> matches = pliant.build_index(data).search(data[0].path, data[0].boxes[0], k=3)
    >>> len(matches), matches[0].position, matches[0].label
    (3, 0, 'fish')
    """

    distance: PoseDistance
    descriptors: Descriptors
    paths: tuple[Path | None, ...]
    labels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"<Index: {len(self)} crops>"

    @property
    def boxes(self) -> Array:
        """(N, 4) boxes of the crops in their images."""
        return self.descriptors["boxes"]

    def search(
        self,
        query: ImageLike,
        box: ArrayLike | None = None,
        *,
        k: int = 9,
        shortlist: int = SHORTLIST,
        jobs: Jobs = None,
    ) -> list[Match]:
        """The crops nearest to a query, by the "pose" distance.

        Parameters
        ----------
        query : path, PIL image or (H, W, 3) array
        box : (4,) array_like, optional
            `x1, y1, x2, y2` of the object in the query.
        k : int
            How many crops to return.
        shortlist : int
            Only so many of the nearest without alignment (at least `k`) are aligned. `len(index)` is
            exhaustive.
        jobs : int, optional
            Threads; every core by default.

        Returns
        -------
        matches : list of Match
            Nearest first.
        """
        for name, value in (("k", k), ("shortlist", shortlist)):
            if not isinstance(value, Integral) or int(value) < 1:
                raise OptionError(f"{name} must be a whole number, at least 1, not {value!r}")
        wanted, _ = extract_descriptors(self.distance.extract, self.distance.features, [query], [box], jobs=1)
        rough = self.distance.unaligned(wanted, self.descriptors)[0]
        chosen = np.argsort(rough, kind="stable")[: max(k, shortlist)]
        batches = (
            take(self.descriptors, part)
            for part in np.array_split(chosen, -(-len(chosen) // _ALIGNED_AT_ONCE))
        )
        rows = map_work(partial(self.distance.aligned, wanted), batches, thread_count(jobs))
        distances = np.concatenate(list(rows), axis=1)[0].clip(0)
        best = np.argsort(distances, kind="stable")[:k]
        return [
            Match(i, self.paths[i], self.boxes[i].copy(), self.labels[i], distance)
            for i, distance in zip(chosen[best].tolist(), distances[best].tolist(), strict=True)
        ]

    def save(self, path: PathLike) -> None:
        """Write the index atomically. It finds its images again if they stay put, or move along with it."""
        folder = Path(os.path.realpath(as_path(path).parent))
        names = {image: _relative(image, folder) for image in set(self.paths) if image}
        features, whitening = self.distance.features, self.distance.whitening
        content = {
            "features": save_features(features),
            "whitening": None if whitening is features.whitening else whitening.state(),
            "settings": asdict(self.distance.settings),
            "folder": str(folder),
            "paths": [image and names[image] for image in self.paths],
            "labels": self.labels,
            "crops": self.descriptors,
        }
        save_archive(path, "index", FORMAT_VERSION, content)


def load_index(path: PathLike) -> Index:
    """Read an index saved by this release or an earlier one.

    Parameters
    ----------
    path : path
        A file from `Index.save`. If it cannot be used, `StorageError` says why.

    Returns
    -------
    index : Index

    Examples
    --------
    >>> pliant.build_index(demo / "scenes" / "test", whole_images=True).save("gallery.index")
    >>> pliant.load_index("gallery.index")
    <Index: 40 crops>
    """
    return load_archive(
        path, "index", FORMAT_VERSION, partial(_restore, Path(os.path.realpath(as_path(path).parent)))
    )


def _relative(image: Path, folder: Path) -> str:
    image = image.parent.resolve() / image.name
    return Path(os.path.relpath(image, folder) if image.anchor == folder.anchor else image).as_posix()


def _restore(folder: Path, content: dict[str, Any]) -> Index:
    features, settings = restore_features(content["features"]), PoseSettings(**content["settings"])
    whitening = Whitening(**content["whitening"]) if content["whitening"] else features.whitening
    names, crops = content["paths"], content["crops"]
    # Kernels trust these shapes.
    count, cells, padded, channels = (
        len(names),
        settings.cells,
        settings.cells + 2 * settings.reach,
        features.channels,
    )
    expected = {
        "rigid": ((count, cells, cells, channels), np.int8),
        "pliant": ((count, padded, padded, channels), np.int8),
        "own": ((count, 2), np.float32),
        "boxes": ((count, 4), np.float64),
    }
    if {name: (values.shape, values.dtype) for name, values in crops.items()} != expected:
        raise ValueError("its arrays do not fit its settings")
    if (
        min(count, cells, settings.reach) < 1
        or len(content["labels"]) != count
        or whitening.mean.shape != (channels,)
    ):
        raise ValueError("its parts do not fit one another")
    if not ((crops["own"] > 0).all() and (sides(crops["boxes"]) > 0).all()):
        raise ValueError("it holds empty crops")

    distinct = [name for name in dict.fromkeys(names) if name]
    home = folder if any((folder / name).is_file() for name in distinct[:20]) else Path(content["folder"])
    paths = {name: Path(os.path.normpath(home / name)) for name in distinct}
    return Index(
        PoseDistance(features, whitening, settings),
        crops,
        tuple(map(paths.get, names)),
        tuple(content["labels"]),
    )
