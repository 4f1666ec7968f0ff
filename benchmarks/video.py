"""Frames a second on a 720p video of large objects, beside decoding it alone.

python benchmarks/video.py MODEL PHOTO [MIN_SIZE]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import pliant
from pliant.io.video import read_frames, video_writer

FRAMES = 60


def main(model, photo, min_size=None):
    detector = pliant.load(model)
    scene = np.asarray(Image.open(photo).convert("RGB").resize((1280, 720)))
    sizes = {"size_range": (float(min_size), None)} if min_size else {}
    with tempfile.TemporaryDirectory() as folder:
        with video_writer(clip := Path(folder, "clip.mp4"), 25) as write:
            for number in range(FRAMES):
                write(np.roll(scene, 2 * number, axis=1), number / 25)
        print(pliant.detect_batch(detector, clip, every=FRAMES // 2, track=True, **sizes))
        for name, work in {
            "decode": lambda: sum(1 for _ in read_frames(clip)),
            "track": lambda: pliant.detect_batch(detector, clip, track=True, **sizes),
            "track, draw": lambda: pliant.detect_batch(
                detector, clip, track=True, draw=Path(folder, "out"), **sizes
            ),
        }.items():
            wall, cpu = time.perf_counter(), time.process_time()
            work()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"{name}: {FRAMES / wall:.1f} frames a second; {1000 * cpu / FRAMES:.0f} ms of CPU a frame")


if __name__ == "__main__":
    main(*sys.argv[1:])
