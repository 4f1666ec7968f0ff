"""Ids for the objects of a video, from the `trackers` package's ByteTrack (the `track` extra)."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pliant.batch.searching import Searched
from pliant.batch.sources import Source
from pliant.detection.detections import NO_TRACK, Detections
from pliant.errors import OptionError
from pliant.io.video import USUAL_RATE, video_header
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import iou

WEAK_SHARE = 0.5
"""A detection with this share of its threshold keeps a track alive, but is not reported."""
_STRONG, _WEAK = 1.0, 0.3  # either side of ByteTrack's own thresholds


def tracker_class() -> Any:
    try:
        from trackers import ByteTrackTracker
    except ImportError as error:
        raise OptionError(f"tracking needs pliant's `track` extra: install it ({error})") from error
    return ByteTrackTracker


def with_tracks(stream: Iterable[Searched], thresholds: dict[str, float], every: int) -> Iterator[Searched]:
    """Give each video's detections their ids, and drop the weak ones.

    A track is confirmed after a few frames. Results wait that long, so that its first boxes get the id too.
    """
    video: _Video | None = None
    for searched in stream:
        if video and (searched.source != video.source or searched.result.detections is None):
            yield from video.waiting
            video = None
        if searched.result.detections is None:
            yield searched
            continue
        video = video or _Video(searched.source, thresholds, every)
        video.add(searched)
        if len(video.waiting) >= video.frames_to_confirm:
            yield video.waiting.popleft()
    if video:
        yield from video.waiting


class _Video:
    def __init__(self, source: Source, thresholds: dict[str, float], every: int) -> None:
        self.source, self.thresholds = source, thresholds
        rate = float(USUAL_RATE if source.live else video_header(source.path).rate) / every
        self.frames_to_confirm = 3 if rate >= 10 else 2
        self.waiting: deque[Searched] = deque()
        # One tracker for all classes, so that an object whose label flickers is one object.
        self._tracker = tracker_class()(frame_rate=rate, minimum_consecutive_frames=self.frames_to_confirm)
        self._ids: dict[int, int] = {}

    def add(self, searched: Searched) -> None:
        import supervision

        found = searched.result.detections
        assert found is not None
        strong = found.confidences >= np.array([self.thresholds[label] for label in found.labels.tolist()])
        tracked = self._tracker.update(
            supervision.Detections(
                found.boxes.astype(np.float64),
                confidence=np.where(strong, _STRONG, _WEAK),
                data={"index": np.arange(len(found))},
            )
        )
        ids = np.full(len(found), NO_TRACK)
        for index, theirs in zip(tracked.data.get("index", ()), tracked.tracker_id.tolist(), strict=True):
            if theirs >= 0 and theirs not in self._ids:
                self._ids[theirs] = len(self._ids) + 1
                self._name_earlier(found.boxes[index], self._ids[theirs])
            ids[index] = self._ids.get(theirs, NO_TRACK)
        kept = replace(found, track_ids=ids)[strong]
        self.waiting.append(searched._replace(result=replace(searched.result, detections=kept)))

    def _name_earlier(self, box: Array, track_id: int) -> None:
        for searched in reversed(self.waiting):
            found = searched.result.detections
            assert found is not None and found.track_ids is not None
            overlaps = iou(box[None], found.boxes)[0] * (found.track_ids == NO_TRACK)
            if overlaps.any():
                found.track_ids[overlaps.argmax()], box = track_id, found.boxes[overlaps.argmax()]


class DistinctCounter:
    """How many objects one video has shown. Each counts under the label that it had most often."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._votes: dict[int, Counter[str]] = defaultdict(Counter)

    def add(self, found: Detections) -> None:
        assert found.track_ids is not None
        for track_id, label in zip(found.track_ids.tolist(), found.labels.tolist(), strict=True):
            if track_id != NO_TRACK:
                votes = self._votes[track_id]
                self.counts.subtract(name for name, _ in votes.most_common(1))
                votes[label] += 1
                self.counts.update(name for name, _ in votes.most_common(1))
