"""Results in order, with ids and drawings: what `detect_files` yields, and `detect_batch` writes."""

from collections.abc import Container, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from pliant.batch.drawings import Drawing, make_drawing
from pliant.batch.searching import Result, Searched, search
from pliant.batch.sources import Inputs, Source, find_sources, location
from pliant.batch.surveys import Surveyor
from pliant.batch.tracking import WEAK_SHARE, tracker_class, with_tracks
from pliant.detection.detections import Detections
from pliant.detection.detector import Detector, check_detector
from pliant.detection.options import check_detect_options
from pliant.errors import OptionError
from pliant.execution.parallel import Jobs, thread_count
from pliant.numerics.arrays import Pixels


def detect_files(
    detector: Detector,
    inputs: Inputs,
    *,
    every: int = 1,
    track: bool = False,
    jobs: Jobs = None,
    **detect_options: Any,
) -> Iterator[Result]:
    """Search images and videos, several at once, in memory that does not grow with their number.

    Parameters
    ----------
    detector : Detector
    inputs : path or iterable of paths
        Images, videos and folders; or one camera (`"camera:0"`) or stream (`"rtsp://..."`).
    every : int
        Search only every so many frames of a video.
    track : bool
        Give the objects of each video ids, in `detections.track_ids`. It needs the `track` extra.
    jobs : int or dask.distributed.Client, optional
        Threads; every core by default.
    **detect_options
        For `Detector.detect`.

    Yields
    ------
    Result
        In order, with `path`, `frame`, `time`, and `detections` or else an `error`.

    Examples
    --------
    >>> results = pliant.detect_files(pliant.load(demo / "fish.pliant"), demo / "scenes/test")
    >>> next(results).path.name
    'scene-000.jpg'
    """
    request = Request(detector, find_sources(inputs), detect_options, every=every, track=track, jobs=jobs)
    return (searched.result for searched in request.results())


@dataclass
class Request:
    """What to search, and how. A bad one is refused when it is made, before any output is touched."""

    detector: Detector
    sources: list[Source]
    options: dict[str, Any]
    every: int
    track: bool
    jobs: Jobs

    def __post_init__(self) -> None:
        check_detector(self.detector)
        check_detect_options(self.options)
        if not isinstance(self.every, Integral) or self.every < 1:
            raise OptionError(f"every must be a whole number of frames, at least 1, not {self.every!r}")
        if self.track:
            if still := next((source for source in self.sources if not source.has_frames), None):
                raise OptionError(f"{still.path}: is no video, so nothing in it can be tracked")
            tracker_class()

    def results(
        self, *, drawn: bool = False, finished: Container[tuple[str, int | None]] = ()
    ) -> Generator[Searched, None, None]:
        """Those of the files and frames that are not `finished`, by location and frame."""

        def wanted(source: Source, frame: int | None) -> bool:
            return (frame or 0) % self.every == 0 and (location(source.path), frame) not in finished

        surveyor = Surveyor(self.detector, self.options | {"jobs": thread_count(self.jobs)})
        run = partial(search, self.detector, self.sources, jobs=self.jobs, wanted=wanted, surveyor=surveyor)
        draw = partial(make_drawing, classes=self.detector.classes) if drawn else None
        if not self.track:
            yield from run(self.options, draw=draw)
            return
        thresholds = self.detector.thresholds(self.options.get("min_confidence"))
        weak = {"min_confidence": {label: p * WEAK_SHARE for label, p in thresholds.items()}}
        # Ids come in order, so the frames travel back undrawn.
        with closing(run(self.options | weak, draw=_undrawn if drawn else None)) as stream:
            for source, result, pixels in with_tracks(stream, thresholds, self.every):
                if draw and result.detections is not None and isinstance(pixels, np.ndarray):
                    yield Searched(source, result, draw(pixels, result.detections))
                else:
                    yield Searched(source, result, None)


def _undrawn(image: Path | Pixels, found: Detections) -> Drawing:
    assert not isinstance(image, Path)
    return image
