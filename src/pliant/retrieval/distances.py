"""Distances between all pairs of crops, by name."""

from collections.abc import Iterable

from pliant.alignment.solvers import check_choice
from pliant.errors import OptionError
from pliant.execution.parallel import Jobs, thread_count
from pliant.execution.progress import Progress
from pliant.features import Features, get_features
from pliant.io.images import ImageLike
from pliant.numerics.arrays import Array
from pliant.retrieval.crops import Boxes, extract_descriptors, listed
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
    """The distances between all pairs of images, or of crops from them.

    Parameters
    ----------
    images : N paths, PIL images or (H, W, 3) arrays
        An image that is listed several times is read once.
    boxes : N of (4,) array_like or None, optional
        `boxes[i]`, as `x1, y1, x2, y2`, crops `images[i]`.
    distance : str
        One of `DISTANCES`, which docs/retrieval.md explains: "pose" aligns each pair, and "hog" is the
        unaligned cosine.
    features : str or Features, optional
        "hog" by default.
    jobs : int or Dask client, optional
        Threads; every core by default.
    progress : callable, optional
        Called as `progress(stage, done, total)`.

    Returns
    -------
    distances : (N, N) float32 array
        Row i is the query; smaller is nearer.

    Examples
    --------
    >>> samples = pliant.load_dataset(demo / "scenes" / "test")[:3]
    >>> images, boxes = [s.path for s in samples], [s.boxes[0] for s in samples]
    >>> pliant.distance_matrix(images, boxes).argmin(axis=1)
    array([0, 1, 2])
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
    """A `distance_matrix` for each of several distances. Those that can share features and alignments do.

    Parameters
    ----------
    distances : iterable of str
        All of `DISTANCES` by default.
    images, boxes, features, jobs, progress
        As for `distance_matrix`.

    Returns
    -------
    matrices : dict of str to (N, N) float32 array

    Examples
    --------
    >>> samples = pliant.load_dataset(demo / "scenes" / "test")[:3]
    >>> images, boxes = [s.path for s in samples], [s.boxes[0] for s in samples]
    >>> matrices = pliant.distance_matrices(images, boxes, distances=["pose", "hog"])
    >>> {name: matrix.shape for name, matrix in matrices.items()}
    {'pose': (3, 3), 'hog': (3, 3)}
    """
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
            descriptors, _ = extract_descriptors(
                measure.extract, kind, pictures, crops, jobs=jobs, progress=progress
            )
            matrices.update(measure.matrices(names, descriptors, jobs, progress))
    return {name: matrices[name] for name in wanted}
