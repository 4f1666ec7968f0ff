"""One stream of results from images and video frames, whatever runs the detector."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pliant.batch.drawings import Drawing, make_drawing
from pliant.batch.sources import Inputs, Source, find_sources
from pliant.detection.detections import Detections
from pliant.detection.detector import Detector
from pliant.errors import ImageError
from pliant.execution.parallel import Jobs, is_cluster, map_work
from pliant.io.video import is_video, read_frames
from pliant.numerics.arrays import Pixels


@dataclass(frozen=True)
class Result:
    """What was found in an image, or in the `frame` (from 0) of a video at `time` seconds.

    A file that cannot be read gives an `error` in place of `detections`.
    """

    path: Path
    detections: Detections | None
    frame: int | None = None
    time: float | None = None
    error: str | None = None


class _Task(NamedTuple):
    source: int
    image: Path | Pixels | ImageError
    frame: int | None = None
    time: float | None = None


def detect_files(
    detector: Detector, inputs: Inputs, *, jobs: Jobs = None, **detect_options: Any
) -> Iterator[Result]:
    """Yield a `Result` for each image and video frame in `inputs` (files and folders), in order.

    Several are searched at once, and memory does not grow with their number. `detect_options` go to
    `Detector.detect`.
    """
    return (result for _, result, _ in search(detector, find_sources(inputs), detect_options, jobs=jobs))


def search(
    detector: Detector,
    sources: list[Source],
    options: dict[str, Any],
    *,
    jobs: Jobs,
    wanted: Callable[[Source, int | None], bool] = lambda source, frame: True,
    drawn: bool = False,
) -> Generator[tuple[Source, Result, Drawing | None], None, None]:
    """The results of the images and frames that are `wanted`, each with its drawing if `drawn`."""
    # A lone photo keeps the threads to itself; otherwise each thread takes whole images.
    lone = len(sources) == 1 and not is_video(sources[0].path) and not is_cluster(jobs)
    work = partial(_run, detector, {**options, "jobs": jobs if lone else 1}, drawn)
    for task, found, drawing in map_work(work, _tasks(sources, wanted), 1 if lone else jobs):
        source = sources[task.source]
        if isinstance(found, str):
            # A cluster's workers know the file by its absolute path.
            message = found.replace(str(source.path.absolute()), str(source.path), 1)
            yield source, Result(source.path, None, task.frame, task.time, message), None
        else:
            yield source, Result(source.path, found, task.frame, task.time), drawing


def _tasks(sources: list[Source], wanted: Callable[[Source, int | None], bool]) -> Iterable[_Task]:
    for index, source in enumerate(sources):
        if not is_video(source.path):
            if wanted(source, None):
                yield _Task(index, source.path)
            continue
        try:
            for frame in read_frames(source.path, partial(wanted, source)):
                yield _Task(index, frame.pixels, frame.number, frame.time)
        except ImageError as error:
            yield _Task(index, error)


def _run(
    detector: Detector, options: dict[str, Any], drawn: bool, task: _Task
) -> tuple[_Task, Detections | str, Drawing | None]:
    receipt = task._replace(image=Path())  # pixels need not travel back
    try:
        if isinstance(task.image, ImageError):
            raise task.image
        found = detector.detect(task.image, **options)
        return receipt, found, make_drawing(task.image, found, detector.classes) if drawn else None
    except ImageError as error:
        return receipt, str(error), None
