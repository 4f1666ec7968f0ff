"""Which frames of a video need only the coarse search.

A frame that is larger than the training photos is searched twice over: as the same scene in more pixels,
and as more of a scene. The second costs up to ten times the first, and a video of large objects gains
nothing from it. So now and then a frame is *surveyed*, by both searches. The frames between two surveys get
the coarse one alone, if it missed nothing in either.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pliant.detection.detector import Detector
from pliant.errors import ImageError
from pliant.io.video import Frame
from pliant.numerics.arrays import Pixels
from pliant.numerics.boxes import iou

SURVEY_SECONDS, RETRY_SECONDS = 0.5, 2.0
"""To the next survey, after one that allowed the coarse search and after one that did not."""
MAX_STEP_SECONDS = 0.13  # between searched frames; with fewer of them, surveys cost more than they save
MAX_WAITING_FRAMES = 16
SAME_OBJECT = 0.5


def coarse_detector(detector: Detector, pixels: Pixels) -> Detector:
    """The detector as if it had been trained on photos of this size."""
    assert detector.second_stage
    stage, size = detector.second_stage, math.sqrt(math.prod(pixels.shape[:2]))
    scale = replace(stage.scale, image_sizes=(size, size))
    return replace(detector, second_stage=replace(stage, scale=scale))


@dataclass(frozen=True)
class Surveyor:
    """`options` are those of `Detector.detect`."""

    detector: Detector
    options: dict[str, Any]

    def choose(self, frames: Iterable[Frame], live: bool = False) -> Iterator[tuple[Frame, bool]]:
        """Each frame, and whether `coarse_detector` is enough for it. `live` frames cannot wait to know."""
        waiting: list[Frame] = []
        previous: float | None = None
        enough, due, damage = False, -math.inf, None

        def release() -> Iterator[tuple[Frame, bool]]:
            nonlocal enough, due
            last = waiting[-1]
            verdict = self._coarse_is_enough(last.pixels, if_empty=enough)
            yield from ((frame, verdict) for frame in waiting)
            waiting.clear()
            enough, due = verdict, last.time + (SURVEY_SECONDS if verdict else RETRY_SECONDS)

        try:
            for frame in frames:
                step, previous = 0 if previous is None else frame.time - previous, frame.time
                dense = not live and 0 <= step <= MAX_STEP_SECONDS
                if not dense and waiting:
                    yield from release()
                enough = enough and dense
                if not enough and not (dense and frame.time >= due):
                    yield frame, False
                    continue
                waiting.append(frame)
                if frame.time >= due or len(waiting) == MAX_WAITING_FRAMES:
                    yield from release()
        except ImageError as error:
            damage = error
        if waiting:
            yield from release()
        if damage:
            raise damage

    def _coarse_is_enough(self, pixels: Pixels, if_empty: bool) -> bool:
        if not (stage := self.detector.second_stage):
            return False
        coarse = coarse_detector(self.detector, pixels)
        assert coarse.second_stage
        size, wanted = (pixels.shape[1], pixels.shape[0]), self.options.get("size_range") or (None, None)
        if coarse.second_stage.finest_cell(size, wanted) <= 1.01 * stage.finest_cell(size, wanted):
            return False  # it would leave out no fine pass
        everything = self.detector.detect(pixels, **self.options)
        if not len(everything):
            return if_empty  # this says nothing of the objects' size
        found = coarse.detect(pixels, **self.options)
        same = (iou(everything.boxes, found.boxes) > SAME_OBJECT) & (
            everything.labels[:, None] == found.labels
        )
        return len(found) == len(everything) and bool(same.any(axis=1).all())
