from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from pliant.batch.surveys import MAX_WAITING_FRAMES, Surveyor, coarse_detector
from pliant.detection.second_stage import SecondStage
from pliant.errors import ImageError
from pliant.io.video import Frame
from pliant.refinement.scale import WorkingScale

OBJECTS = {".": (), "L": ("large",), "s": ("small",), "B": ("large", "small")}
BOXES = {"large": [0, 0, 600, 400], "small": [900, 0, 990, 60]}


class Found(SimpleNamespace):
    def __len__(self):
        return len(self.boxes)


@dataclass(frozen=True)
class Reader:
    """A detector of frames that spell out their objects. Only a fine pass sees the small one."""

    second_stage: SecondStage = field(default=SecondStage(WorkingScale(352, 1, (250, 300), (42, 200)), ()))
    fine_searches: list = field(default_factory=list)

    def detect(self, pixels):
        fine = max(self.second_stage.scale.zooms(pixels.shape[1::-1])) > 1
        self.fine_searches.extend([1] * fine)
        seen = [name for name in OBJECTS[chr(pixels[0, 0, 0])] if fine or name == "large"]
        return Found(boxes=np.reshape([BOXES[name] for name in seen], (-1, 4)), labels=np.zeros(len(seen)))


def video(story, rate=25, shape=(720, 1280, 3)):
    return [Frame(n, n / rate, np.broadcast_to(np.uint8(ord(now)), shape)) for n, now in enumerate(story)]


def searched(frames):
    """What is found in each frame, and how many fine searches that took."""
    detector, counts = Reader(), []
    chosen = list(Surveyor(detector, {}).choose(frames))
    assert [frame.number for frame, _ in chosen] == list(range(len(frames)))
    for frame, coarse in chosen:
        counts.append(
            len((coarse_detector(detector, frame.pixels) if coarse else detector).detect(frame.pixels))
        )
    return counts, len(detector.fine_searches)


@pytest.mark.parametrize("rate", [1, 10, 25, 240])
def test_nothing_is_missed_that_stays_for_over_half_a_second(rate, rng):
    for _ in range(20):
        lengths = rng.integers(rate // 2 + 1, 2 * rate + 1, 6)
        story = "".join(rng.choice(list("LLL.sB"), 6).repeat(lengths))
        story = story[: rng.integers(len(story) // 2, len(story))]
        assert searched(video(story, rate))[0] == [len(OBJECTS[now]) for now in story]


def test_large_objects_spare_nearly_all_fine_searches():
    assert searched(video("L" * 100 + "." * 100 + "L" * 100))[1] < 30


@pytest.mark.parametrize("story", ["." * 99 + "s" + "." * 100, "B" * 110 + "L" * 5 + "B" * 85])
def test_other_videos_are_searched_in_full_at_little_more_cost(story):
    counts, fine_searches = searched(video(story))
    assert counts == [len(OBJECTS[now]) for now in story] and 200 <= fine_searches <= 205


def test_frames_like_the_training_photos_or_far_apart_are_not_surveyed():
    assert searched(video("L" * 50, shape=(240, 320, 3)))[1] == searched(video("L" * 50, rate=2))[1] == 50


def test_a_live_frame_never_waits():
    frames = iter(video("L" * 9))
    chosen = Surveyor(Reader(), {}).choose(frames, live=True)
    assert [next(chosen)[1] for _ in range(5)] == [False] * 5 and next(frames).number == 5


def test_few_frames_wait_and_a_damaged_video_gives_all_its_good_ones():
    read, given = [], []

    def damaged():
        for frame in video("L" * 100, rate=240):
            read.append(frame)
            yield frame
        raise ImageError("cut short")

    with pytest.raises(ImageError, match="cut short"):
        for frame, _ in Surveyor(Reader(), {}).choose(damaged()):
            given.append(frame)
            assert len(read) - len(given) < MAX_WAITING_FRAMES
    assert len(given) == 100
