"""One run of the schedule: reading the data, batching the classes, and keeping finished stages."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from pliant.datasets.given import Data, as_dataset
from pliant.deformation.shared import SharedBasis
from pliant.detection.class_model import ClassModel
from pliant.detection.detector import Detector, choose_classes
from pliant.detection.models.flows import flows_from_mean
from pliant.detection.second_stage import SecondStage
from pliant.errors import DatasetError
from pliant.execution.parallel import Jobs, is_cluster, map_work, thread_count
from pliant.execution.progress import Progress, tracked
from pliant.features import Features
from pliant.numerics.arrays import Array
from pliant.numerics.blas import one_blas_thread
from pliant.training.calibration import Folds
from pliant.training.checkpoint import Checkpoint, Trained, stage_key
from pliant.training.learner import cache_windows
from pliant.training.options import Options
from pliant.training.passes import Passes
from pliant.training.photos import Photo, Photos, survey
from pliant.training.planning import plan_class, review_plan
from pliant.training.schedule import Schedule
from pliant.training.second_stage import first_fold
from pliant.training.shapes import point_count
from pliant.training.working_photos import WorkingPhotos, choose_scale

log = logging.getLogger("pliant")
Stage = Callable[[list[ClassModel], int, Progress | None], Trained]


class TrainingRun:
    def __init__(
        self,
        data: Data,
        classes: Iterable[str] | None,
        features: Features,
        options: Options,
        jobs: Jobs,
        progress: Progress | None,
        start: Detector | None = None,
    ) -> None:
        self.options, self.jobs, self.threads, self.progress = options, jobs, thread_count(jobs), progress
        self.dataset = dataset = as_dataset(data).for_training()
        point_count(dataset)  # refuses uneven points before the work
        if not dataset.classes:
            raise DatasetError(f"{dataset.source or 'the dataset'} has no boxes to train on")
        self.labels = choose_classes(classes, dataset.classes, "the training data")
        photos = survey(dataset, jobs, progress)
        for label in [name for name in self.labels if not any(len(photo.objects(name)) for photo in photos)]:
            cause = f"class {label!r} has no usable box: all are ignored, empty or in unreadable images"
            if classes is not None or len(self.labels) == 1:
                raise DatasetError(cause)
            log.warning("%s; it is left out", cause)
            self.labels.remove(label)
        if options.recipe.second_stage:
            stage = SecondStage(choose_scale(photos, self.labels, options), (), options.size_range)
            if start and start.second_stage and not self._covers(start, photos):
                stage = replace(stage, scale=start.second_stage.scale)  # what it alone knows needs it
            working = WorkingPhotos(photos, features, stage)
            working.fit_features(self.labels, options.recipe, self.threads)
            self.images: Photos = working
        else:
            self.images = Photos(photos, features.fitted([photo.image for photo in photos], self.threads), ())
        self.photos, self.features = photos, self.images.features
        self._plans = [plan_class(label, photos, self.features, options) for label in self.labels]
        for plan in self._plans:
            review_plan(plan, photos, options.recipe)
        self.images.plans = self._plans
        self.folds = Folds.deal(self.images, options.seed, options.recipe)
        if options.recipe.second_stage:
            seen = start.training_digests if start and set(start.classes) & set(self.labels) else frozenset()
            self.folds = first_fold(self.folds, photos, options.recipe, seen)

    def _covers(self, start: Detector, photos: Sequence[Photo]) -> bool:
        digests = {photo.digest for photo in photos}
        return set(start.classes) <= set(self.labels) and start.training_digests <= digests

    def roots(self, saved: Checkpoint) -> list[ClassModel]:
        key = stage_key(self.photos, self.features.state(), self.options.of_roots)
        stage = Schedule(self.images, self.options, self.folds).roots
        return [model for model, _ in self._run(stage, self._plans, saved, key, grown=False)]

    def models(self, roots: list[ClassModel], options: Options, saved: Checkpoint) -> Trained:
        basis = options.growth.basis and options.growth.basis.basis.axes.tobytes()
        key = stage_key(self.photos, self.features.state(), self.labels, vars(options) | {"basis": basis})
        return self._run(Schedule(self.images, options, self.folds).models, roots, saved, key, grown=True)

    def pooled_basis(self, roots: Sequence[ClassModel]) -> SharedBasis:
        """The basis of the flows of all these classes together."""
        flows: list[Array] = []
        with _limited_blas():
            for batch in self._batches(roots, grown=True):
                passes = Passes(self.images, batch, self.options, self.threads, self.progress)
                passes.relabel("shared basis", to_grow=True)
                problems = [problem for learner in passes.learners for problem in learner.problems]
                flows += map_work(
                    lambda problem: flows_from_mean(self.features, problem.positives, self.options.growth),
                    problems,
                    self.threads,
                )
            return SharedBasis.pool(flows, self.labels)

    def _run(
        self, stage: Stage, models: list[ClassModel], saved: Checkpoint, key: str, grown: bool
    ) -> Trained:
        due = saved.missing(key, models)
        if is_cluster(self.jobs):
            results = map_work(partial(_limited, stage, 1, None), [[model] for model in due], self.jobs)
            results = tracked(results, len(due), "classes", self.progress)
        else:
            batches = list(self._batches(due, grown))
            results = (
                _limited(stage, self.threads, _within(self.progress, count, len(batches)), batch)
                for count, batch in enumerate(batches, 1)
            )
        for trained in results:
            saved.put(key, trained)
        return [saved.get(key, model.label) for model in models]

    def _batches(self, models: Sequence[ClassModel], grown: bool) -> Iterator[list[ClassModel]]:
        """As many classes at a time as the cache holds. A class trains the same in any company."""
        batch: list[ClassModel] = []
        room = self.options.cache_mb * 2**20
        for model in models:
            footprints = [
                (self.options.method.model if grown else root).footprint_on(root) for root in model.components
            ]
            cells = sum(math.prod(read.shape) + math.prod(read.fine_shape) for read in footprints)
            need = cells * self.features.channels * cache_windows(model, self.options.recipe)
            if batch and need > room:
                yield batch
                batch, room = [], self.options.cache_mb * 2**20
            batch.append(model)
            room -= need
        if batch:
            yield batch


def _limited_blas() -> AbstractContextManager[None]:
    import scipy.linalg  # noqa: F401  # only libraries that are loaded can be limited
    import sklearn.cluster  # noqa: F401

    return one_blas_thread()


def _limited(stage: Stage, threads: int, progress: Progress | None, models: list[ClassModel]) -> Trained:
    with _limited_blas():
        return stage(models, threads, progress)


def _within(progress: Progress | None, batch: int, batches: int) -> Progress | None:
    if progress is None or batches == 1:
        return progress
    return lambda stage, done, total: progress(f"classes {batch}/{batches}, {stage}", done, total)
