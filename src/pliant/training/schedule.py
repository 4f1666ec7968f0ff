"""The training schedule."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from threadpoolctl import threadpool_limits

from pliant.datasets import Dataset, Sample, load_dataset
from pliant.detection.class_model import ClassModel
from pliant.detection.detector import Detector, SizeRange, check_size_range, choose_classes, finest_cell
from pliant.errors import DatasetError
from pliant.features import Features, get_features
from pliant.parallel import Jobs, is_cluster, map_work, thread_count
from pliant.progress import Progress, tracked
from pliant.storage import PathLike
from pliant.training.calibration import Folds, HeldOut, calibrate
from pliant.training.checkpoint import Checkpoint
from pliant.training.deformations import grown_footprint
from pliant.training.initialisation import initialise
from pliant.training.learner import cache_windows
from pliant.training.options import Options
from pliant.training.passes import Passes
from pliant.training.photos import Album, survey
from pliant.training.planning import plan_class

log = logging.getLogger("pliant")
Trained = list[tuple[ClassModel, HeldOut]]

_ROOT_ROUNDS, _FINAL_ROUNDS = 3, 3
_LAST_MINING_ROUNDS = 30


def train_roots(
    album: Album, options: Options, jobs: int, progress: Progress | None, plans: list[ClassModel]
) -> Trained:
    """The first stage, which every method shares: a mixture of rigid roots."""
    first = [
        initialise(plan, album, options, jobs)
        for plan in tracked(plans, len(plans), "first templates", progress)
    ]
    passes = Passes(album, first, options, jobs, progress)
    for count in range(1, _ROOT_ROUNDS + 1):
        passes.relabel(f"roots {count}/{_ROOT_ROUNDS}: positives")
        passes.mine(f"roots {count}/{_ROOT_ROUNDS}: negatives")
    return [(model, {}) for model in passes.models]


def train_final(
    album: Album,
    options: Options,
    folds: Folds,
    jobs: int,
    progress: Progress | None,
    roots: list[ClassModel],
) -> Trained:
    """The second stage: the method's own model, its box regression, and its detections on held-out photos."""
    passes = Passes(album, roots, options, jobs, progress)
    deforms = options.method not in ("roots", "many-roots")
    passes.relabel("deformations: positives", to_grow=deforms)
    if deforms:
        passes.grow("deformations")
    passes.mine("deformations: negatives")
    for count in range(1, _FINAL_ROUNDS + 1):
        last = count == _FINAL_ROUNDS
        passes.relabel(f"model {count}/{_FINAL_ROUNDS}: positives", with_near=last)
        passes.mine(
            f"model {count}/{_FINAL_ROUNDS}: negatives", _LAST_MINING_ROUNDS if last else 1, closely=last
        )
    return passes.finish("cross-validation", folds)


def train(
    data: Dataset | Iterable[Sample] | PathLike,
    classes: Iterable[str] | None = None,
    method: str = "dictionary",
    features: str | Features | None = None,
    seed: int = 0,
    *,
    components: int | None = None,
    flows: int | None = None,
    bases: int = 5,
    mirror: bool | None = None,
    rotate: float = 0,
    box_regression: bool = True,
    cost: float | None = None,
    size_range: SizeRange | None = None,
    cache_mb: float = 600,
    checkpoint: PathLike | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> Detector:
    """Train a detector on a dataset, or on the folder or annotation file of one.

    Options left at None follow from the data. `components`, `flows` and `bases` are the paper's n, m and k,
    and `cost` is its C. `rotate` also learns from, and finds, objects turned by up to so many degrees.
    `size_range` bounds the square root of the box area in pixels. `cache_mb` bounds the hard negatives in
    memory. Finished stages are kept in the file `checkpoint`, resumed from there, and removed at the end.
    Unreadable images and empty boxes are logged and skipped. The model does not depend on `jobs`.
    """
    sizes = check_size_range(size_range)
    options = Options(
        method, seed, components, flows, bases, mirror, rotate, box_regression, cost, sizes, cache_mb
    )
    chosen, threads = get_features(features), thread_count(jobs)
    dataset = _as_dataset(data).for_training()
    if not dataset.classes:
        raise DatasetError(f"{dataset.source or 'the dataset'} has no boxes to train on")
    labels = choose_classes(classes, dataset.classes, "the training data")
    photos = survey(dataset, jobs, progress)
    for label in [label for label in labels if not any(len(photo.objects(label)) for photo in photos)]:
        if classes is not None or len(labels) == 1:
            raise DatasetError(
                f"class {label!r} has no usable box: all are ignored, empty or in unreadable images"
            )
        log.warning("Left out class %r: all its boxes are ignored, empty or in unreadable images", label)
        labels.remove(label)

    chosen = chosen.fitted([photo.path for photo in photos], threads)
    plans = [plan_class(label, photos, chosen, options) for label in labels]
    album = Album(photos, chosen, finest_cell(plans))
    folds = Folds.deal(album, plans, seed)
    saved = Checkpoint(checkpoint, photos, chosen, f"{labels} {options}")
    stages = {
        "roots": partial(train_roots, album, options),
        "final": partial(train_final, album, options, folds),
    }
    models = plans
    with _one_blas_thread():
        for name, stage in stages.items():
            due = [model for model in models if not saved.has(name, model.label)]
            if is_cluster(jobs):
                work = map_work(partial(_on_worker, stage), [[model] for model in due], jobs)
                results = tracked(work, len(due), name, progress)
            else:
                results = map(partial(stage, threads, progress), _batches(due, options, name == "final"))
            for trained in results:
                saved.put(name, trained)
            models = [saved.get(name, label)[0] for label in labels]
        final, threshold = calibrate([saved.get("final", label) for label in labels], photos)
    saved.remove()
    return Detector(
        chosen, method, final, threshold, float(rotate), frozenset(photo.digest for photo in photos)
    )


def _as_dataset(data: Dataset | Iterable[Sample] | PathLike) -> Dataset:
    if isinstance(data, str | os.PathLike):
        return load_dataset(data)
    return data if isinstance(data, Dataset) else Dataset(data)


def _one_blas_thread() -> threadpool_limits:
    """Our threads already fill the cores, and BLAS sums in another order with more of its own."""
    import scipy.linalg  # noqa: F401  # only libraries that are loaded can be limited
    import sklearn.cluster  # noqa: F401

    return threadpool_limits(1)


def _on_worker(stage: partial[Trained], models: list[ClassModel]) -> Trained:
    with _one_blas_thread():
        return stage(1, None, models)


def _batches(models: Sequence[ClassModel], options: Options, grown: bool) -> Iterator[list[ClassModel]]:
    """As many classes at a time as the cache holds. A class trains the same in any company."""
    batch: list[ClassModel] = []
    room = options.cache_mb * 2**20
    for model in models:
        footprints = [grown_footprint(one, options) if grown else one.footprint for one in model.components]
        cells = sum(map(math.prod, chain.from_iterable((one.shape, one.fine_shape) for one in footprints)))
        need = cells * model.components[0].features.channels * cache_windows(model)
        if batch and need > room:
            yield batch
            batch, room = [], options.cache_mb * 2**20
        batch.append(model)
        room -= need
    if batch:
        yield batch
