"""Distances between all pairs of crops, by name."""

from collections.abc import Iterable

from pliant.alignment.solvers import check_choice
from pliant.errors import OptionError
from pliant.execution.parallel import Jobs, thread_count
from pliant.execution.progress import Progress
from pliant.features import Features, get_features
from pliant.io.images import ImageLike
from pliant.numerics.arrays import Array
from pliant.retrieval.crops import Boxes, describe_crops, listed
from pliant.retrieval.exemplar import ExemplarDistance
from pliant.retrieval.pose import PoseDistance
from pliant.retrieval.poster import PosterDistances

_FAMILIES = (PoseDistance, PosterDistances, ExemplarDistance)
DISTANCES = tuple(name for family in _FAMILIES for name in family.names)
MAX_MATRIX_CROPS = 20_000


def distance_matrix(
    images: Iterable[ImageLike],
    boxes: Boxes = None,
    *,
    distance: str = "pose",
    features: str | Features | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> Array:
    """(N, N) float32 distances between paths, PIL images or arrays. Row i is the query; smaller is nearer.

    `boxes[i]`, as `x1, y1, x2, y2` or None, crops `images[i]`; an image that is listed several times is read
    once. `distance` is one of `DISTANCES`, which docs/retrieval.md explains: "pose" aligns each pair, and
    "hog" is the unaligned cosine. `features` defaults to "hog". `jobs`: threads, or a Dask client.
    """
    matrices = distance_matrices(
        images, boxes, distances=[distance], features=features, jobs=jobs, progress=progress
    )
    return matrices[distance]


def distance_matrices(
    images: Iterable[ImageLike],
    boxes: Boxes = None,
    *,
    distances: Iterable[str] = DISTANCES,
    features: str | Features | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> dict[str, Array]:
    """A `distance_matrix` for each of `distances`. Those that can share features and alignments do."""
    wanted = [distances] if isinstance(distances, str) else list(distances)
    for name in wanted:
        check_choice("distance", name, DISTANCES)
    pictures, crops = listed(images, boxes)
    if len(pictures) > MAX_MATRIX_CROPS:
        raise OptionError(
            f"{len(pictures)} crops are over a matrix's limit of {MAX_MATRIX_CROPS}: use an index"
        )
    kind, matrices = get_features(features or "hog").fitted(pictures, thread_count(jobs)), {}
    for family in _FAMILIES:
        if names := [name for name in family.names if name in wanted]:
            measure = family.of(kind)
            described, _ = describe_crops(
                measure.describe, kind, pictures, crops, jobs=jobs, progress=progress
            )
            matrices.update(measure.matrices(names, described, jobs, progress))
    return {name: matrices[name] for name in wanted}
