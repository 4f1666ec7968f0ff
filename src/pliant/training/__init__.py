"""From labelled boxes to a detector. `schedule` holds the order of the work, and `recipe` its numbers."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from pliant.datasets.given import Data
from pliant.deformation.shared import COMMON_FILE, SharedBasis
from pliant.detection.detector import Detector
from pliant.detection.sizes import SizeRange, check_size_range
from pliant.errors import OptionError
from pliant.execution.parallel import Jobs
from pliant.execution.progress import Progress
from pliant.features import Features, get_features
from pliant.io.writing import PathLike, as_path, check_target
from pliant.training.calibration import calibrate
from pliant.training.checkpoint import Checkpoint
from pliant.training.continuing import continued, open_start
from pliant.training.effort import usual_rounds
from pliant.training.options import Options, find_method
from pliant.training.recipe import recipe_for
from pliant.training.run import TrainingRun
from pliant.training.second_stage import train_second_stage
from pliant.training.shapes import ShapeTraining
from pliant.training.working_photos import WorkingPhotos

log = logging.getLogger("pliant")


def train(
    data: Data,
    classes: Iterable[str] | None = None,
    method: str | None = None,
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
    start: Detector | PathLike | None = None,
    checkpoint: PathLike | None = None,
    roots_file: PathLike | None = None,
    output: PathLike | None = None,
    device: str = "cpu",
    jobs: Jobs = None,
    progress: Progress | None = None,
) -> Detector:
    """Train a detector on labelled images.

    Options left at None follow from the data. Unreadable images and empty boxes are logged and skipped.
    If the labels have masks or points, the detector learns them too.

    Parameters
    ----------
    data : Dataset, list of Sample, or path
        Of a dataset with splits, the training split is used.
    classes : iterable of str, optional
        Only these classes.
    method : str, optional
        The deformation model; "dictionary" by default. Options that it cannot use are refused.
    features : str or Features, optional
        "mobilenet" (the default), "colour", "hog", or another backbone's name or folder.
    seed : int
        The same data and seed give the same model.
    components, flows, bases : int, optional
        The paper's n, m and k.
    basis : str, path or SharedBasis
        "own" (one a component), "shared" (one for these classes), "common" (the one that ships), or what
        `learn_basis` made.
    flow_source : {"blocks", "mrf"}
        How the examples' flows are estimated.
    relearn_flows : bool
        Build the dictionary again from the trained template.
    mirror : bool, optional
        Whether a mirror image is the same class.
    rotate : float
        Also learn from, and find, objects turned by up to so many degrees.
    box_regression : bool
        Adjust the boxes, and let windows vote. False also leaves out the second stage.
    cost : float, optional
        The SVM's C.
    size_range : (float or None, float or None), optional
        Bounds on the square root of the box's area, in pixels.
    enlarge : bool
        False stops the default range at the templates' own size, which is faster.
    cache_mb : float
        Memory for hard negatives.
    start : Detector or path, optional
        Go on from this detector, in a fraction of the time. Its classes that `data` lacks stay as they are.
        For the others, give the earlier photos too: what they alone showed is partly forgotten.
    checkpoint : path, optional
        Finished stages are kept in this file, resumed from it, and removed at the end.
    roots_file : path, optional
        The first stage is kept here instead, and stays for other methods to start from.
    output : path, optional
        Save the model here, before the checkpoint is removed.
    device : str
        "cuda" runs a backbone on a GPU.
    jobs : int or dask.distributed.Client, optional
        Threads, or a cluster. The model does not depend on them.
    progress : callable, optional
        Called as `progress(stage, done, total)`.

    Returns
    -------
    Detector

    Examples
    --------
    >>> photos = pliant.load_dataset(demo / "scenes" / "train")[:4]
    >>> pliant.train(photos, method="roots", features="hog", size_range=(80, 150)).classes
    ['fish']
    """
    _check_types(features, device)
    if output is not None:
        check_target(output, "model")
    earlier = open_start(start, features, method)
    extractor = get_features(earlier.features if earlier else features, device)
    method = earlier.method if earlier else method
    recipe = recipe_for(extractor, bool(earlier.second_stage) if earlier else box_regression is not False)
    options = Options(
        recipe,
        find_method(recipe.method if method is None else method),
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
    run = TrainingRun(data, classes, extractor, options, jobs, progress, earlier)
    saved = Checkpoint(checkpoint, run.features)
    roots = run.roots(saved if roots_file is None else Checkpoint(roots_file, run.features))
    if options.basis == "shared":
        options = replace(options, basis=run.pooled_basis(roots))
    trained, stage, rounds = run.models(roots, options, saved), None, 0.0
    if isinstance(run.images, WorkingPhotos):
        rounds = usual_rounds(run.images, recipe)
        stage, trained = train_second_stage(
            run.images, trained, run.folds, options, earlier, run.threads, progress
        )
    models, threshold = calibrate(trained, run.photos, recipe)
    digests = frozenset(photo.digest for photo in run.photos)
    detector = Detector(
        run.features, options.method.name, models, threshold, float(rotate), digests, second_stage=stage
    )
    shapes = ShapeTraining(detector, run.dataset, run.photos, rounds, options, run.threads, progress)
    detector = replace(detector, shapes=shapes.run(earlier.shapes if earlier else ()))
    detector = continued(earlier, detector) if earlier else detector
    if output is not None:
        detector.save(output)
    saved.remove()
    return detector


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
    """Learn the ways in which some classes bend, for `train(basis=...)`.

    Parameters
    ----------
    data, classes, features, seed, components, mirror, enlarge, roots_file, jobs, progress
        As for `train`.

    Returns
    -------
    SharedBasis
        Up to 20 flows of shape (16, 16, 2) in `basis.axes`, the `classes`, and `save(path)`.

    Examples
    --------
    >>> photos = pliant.load_dataset(demo / "scenes" / "train")[:3]
    >>> shared = pliant.learn_basis(photos, features="hog", enlarge=False)
    >>> shared.classes, shared.basis.axes.shape[1:]
    (('fish',), (16, 16, 2))
    """
    _check_types(features, "cpu")
    extractor = get_features(features)
    options = Options(recipe_for(extractor), seed=seed, components=components, mirror=mirror, enlarge=enlarge)
    run = TrainingRun(data, classes, extractor, options, jobs, progress)
    return run.pooled_basis(run.roots(Checkpoint(roots_file, run.features)))


def _check_types(features: object, device: object) -> None:
    if not (features is None or isinstance(features, str) or hasattr(features, "sample_many")):
        raise OptionError(f"features must be a name or a Features object, not {type(features).__name__}")
    if not isinstance(device, str):
        raise OptionError(f"device must be a name such as 'cpu' or 'cuda', not {device!r}")


def _given_basis(basis: SharedBasis | PathLike) -> SharedBasis | str:
    if isinstance(basis, SharedBasis) or (isinstance(basis, str) and basis in ("own", "shared")):
        return basis
    return SharedBasis.load(COMMON_FILE if basis == "common" else as_path(basis))
