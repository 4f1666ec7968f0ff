"""One stream of results from images and video frames, whatever runs the detector."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pliant.batch.drawings import Drawing
from pliant.batch.sources import Source
from pliant.batch.surveys import Surveyor, coarse_detector
from pliant.detection.detections import Detections
from pliant.detection.detector import Detector
from pliant.errors import ImageError
from pliant.execution.parallel import Jobs, is_cluster, map_work
from pliant.io.video import read_frames
from pliant.numerics.arrays import Pixels


@dataclass(frozen=True)
class Result:
    """What was found in an image, or in the `frame` (from 0) of a video at `time` seconds.

    A file that cannot be read gives an `error` in place of `detections`. `stream` is the address of a camera
    or stream, without its password.
    """

    path: Path
    detections: Detections | None
    frame: int | None = None
    time: float | None = None
    error: str | None = None
    stream: str | None = None

    @property
    def name(self) -> str:
        return self.stream or str(self.path)


class Searched(NamedTuple):
    source: Source
    result: Result
    drawing: Drawing | None


class _Task(NamedTuple):
    source: int
    image: Path | Pixels | ImageError
    frame: int | None = None
    time: float | None = None
    coarse: bool = False


def search(
    detector: Detector,
    sources: list[Source],
    options: dict[str, Any],
    *,
    jobs: Jobs,
    wanted: Callable[[Source, int | None], bool],
    surveyor: Surveyor,
    draw: Callable[[Path | Pixels, Detections], Drawing] | None = None,
) -> Generator[Searched, None, None]:
    """The results of the files and frames that are `wanted`, each with what `draw` makes of it."""
    # A lone photo keeps the threads to itself, as does a live frame, which must not wait behind others.
    lone = len(sources) == 1 and bool(sources[0].live or not sources[0].has_frames) and not is_cluster(jobs)
    work = partial(_run, detector, {**options, "jobs": jobs if lone else 1}, draw)
    tasks = _tasks(sources, wanted, surveyor)
    for task, found, drawing in map_work(work, tasks, 1 if lone else jobs):
        source = sources[task.source]
        stream = str(source.live) if source.live else None
        result = partial(Result, source.path, frame=task.frame, time=task.time, stream=stream)
        if isinstance(found, str):
            # A cluster's workers know the file by its absolute path.
            message = found.replace(str(source.path.absolute()), str(source.path), 1)
            yield Searched(source, result(None, error=message), None)
        else:
            yield Searched(source, result(found), drawing)


def _tasks(
    sources: list[Source], wanted: Callable[[Source, int | None], bool], surveyor: Surveyor
) -> Iterable[_Task]:
    for index, source in enumerate(sources):
        if not wanted(source, None):
            continue
        if not source.has_frames:
            yield _Task(index, source.path)
            continue
        try:
            video = source.live or source.path
            frames = read_frames(video, partial(wanted, source), surveyor.detector.depth_rule)
            for frame, coarse in surveyor.choose(frames, live=bool(source.live)):
                yield _Task(index, frame.pixels, frame.number, frame.time, coarse)
        except ImageError as error:
            yield _Task(index, error)


def _run(
    detector: Detector,
    options: dict[str, Any],
    draw: Callable[[Path | Pixels, Detections], Drawing] | None,
    task: _Task,
) -> tuple[_Task, Detections | str, Drawing | None]:
    receipt = task._replace(image=Path())  # pixels need not travel back
    try:
        if isinstance(task.image, ImageError):
            raise task.image
        if task.coarse and not isinstance(task.image, Path):
            detector = coarse_detector(detector, task.image)
        found = detector.detect(task.image, **options)
        return receipt, found, draw(task.image, found) if draw else None
    except ImageError as error:
        return receipt, str(error), None
