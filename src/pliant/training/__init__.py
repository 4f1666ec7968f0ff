"""From labelled boxes to a detector. `schedule` holds the order of the work on one page."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from pliant.datasets.given import Data
from pliant.deformation.shared import COMMON_FILE, SharedBasis
from pliant.detection.detector import Detector
from pliant.detection.sizes import SizeRange, check_size_range
from pliant.execution.parallel import Jobs
from pliant.execution.progress import Progress
from pliant.features import Features, get_features
from pliant.io.storage import PathLike
from pliant.training.calibration import calibrate
from pliant.training.checkpoint import Checkpoint
from pliant.training.options import Options
from pliant.training.run import Run

log = logging.getLogger("pliant")
_USEFUL_RECALL = 0.1


def train(
    data: Data,
    classes: Iterable[str] | None = None,
    method: str = "dictionary",
    features: str | Features | None = None,
    seed: int = 0,
    *,
    components: int | None = None,
    flows: int | None = None,
    bases: int = 5,
    basis: SharedBasis | PathLike = "own",
    flow_source: str = "blocks",
    relearn_flows: bool = True,
    mirror: bool | None = None,
    rotate: float = 0,
    box_regression: bool = True,
    cost: float | None = None,
    size_range: SizeRange | None = None,
    enlarge: bool = True,
    cache_mb: float = 600,
    checkpoint: PathLike | None = None,
    roots_file: PathLike | None = None,
    device: str = "cpu",
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> Detector:
    """Train a detector on a dataset, or on the folder or annotation file of one.

    Options left at None follow from the data. `components`, `flows` and `bases` are the paper's n, m and k,
    and `cost` is its C. `basis` is "own" (one a component), "shared" (one for these classes), "common" (the
    one that ships), or what `learn_basis` made. `flow_source` is "blocks" or "mrf", and `relearn_flows`
    builds the dictionary again from the trained template. `rotate` also learns from, and finds, objects
    turned by up to so many degrees. `size_range` bounds the square root of the box area, in pixels.
    Without `enlarge`, the default range stops at the size of the templates, which is faster.
    `cache_mb` bounds the hard negatives in memory. `device="cuda"` runs a backbone on a GPU.

    Finished stages are kept in the file `checkpoint`, resumed from there, and removed at the end. The first
    stage goes to `roots_file` instead, if given, and stays there for other methods to start from.
    Unreadable images and empty boxes are logged and skipped. The model does not depend on `jobs`.
    """
    options = Options(
        method=method,
        seed=seed,
        components=components,
        flows=flows,
        bases=bases,
        basis=_given_basis(basis),
        flow_source=flow_source,
        relearn_flows=relearn_flows,
        mirror=mirror,
        rotate=rotate,
        box_regression=box_regression,
        cost=cost,
        size_range=check_size_range(size_range),
        enlarge=enlarge,
        cache_mb=cache_mb,
    )
    if method not in ("dictionary", "unshared") and (basis, bases, flow_source) != ("own", 5, "blocks"):
        log.warning("The method %s has no dictionary, so bases and the flow source are not used", method)
    run = Run(data, classes, get_features(features, device), options, jobs, progress)
    saved = Checkpoint(checkpoint, run.features)
    roots = run.roots(saved if roots_file is None else Checkpoint(roots_file, run.features))
    if basis == "shared":
        options = replace(options, basis=run.pooled_basis(roots))
    models, threshold = calibrate(run.models(roots, options, saved), run.photos)
    saved.remove()
    if weak := [model.label for model in models if model.estimate and model.estimate.recall < _USEFUL_RECALL]:
        log.warning(
            "Hardly any %s was found at the default threshold in cross-validation: label more examples, "
            "or detect with a lower --min-confidence",
            " or ".join(map(repr, weak)),
        )
    digests = frozenset(photo.digest for photo in run.photos)
    return Detector(run.features, method, models, threshold, float(rotate), digests)


def learn_basis(
    data: Data,
    classes: Iterable[str] | None = None,
    features: str | Features | None = None,
    seed: int = 0,
    *,
    components: int | None = None,
    mirror: bool | None = None,
    enlarge: bool = True,
    roots_file: PathLike | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> SharedBasis:
    """The flow basis that these classes share, to `save` or to give to `train`, whose arguments these are."""
    options = Options(seed=seed, components=components, mirror=mirror, enlarge=enlarge)
    run = Run(data, classes, get_features(features), options, jobs, progress)
    return run.pooled_basis(run.roots(Checkpoint(roots_file, run.features)))


def _given_basis(basis: SharedBasis | PathLike) -> SharedBasis | None:
    if isinstance(basis, SharedBasis):
        return basis
    return (
        None if basis in ("own", "shared") else SharedBasis.load(COMMON_FILE if basis == "common" else basis)
    )
