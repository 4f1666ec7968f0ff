"""A video's distinct frames, saved as photos beside it."""

from pathlib import Path

import numpy as np
from PIL import Image

from pliant.datasets.duplicates import FRAME_TOLERANCE, fingerprint
from pliant.execution.progress import Progress
from pliant.io.video import read_frames, video_header
from pliant.io.writing import atomic
from pliant.numerics.arrays import Array

MAX_FRAMES = 300
LOOKS_A_SECOND = 2


def frames_folder(video: Path) -> Path:
    return video.with_name(f"{video.name.replace('.', '-')}-frames")


def save_distinct_frames(video: Path, progress: Progress) -> int:
    """Save each frame that differs from all saved before, and count them. No existing file is replaced."""
    header = video_header(video)
    kept: list[Array] = []
    step = max(round(header.rate / LOOKS_A_SECOND), -(-header.frames // MAX_FRAMES), 1)
    for frame in read_frames(video, lambda number: number % step == 0):
        progress("frames", frame.number, header.frames)
        look = fingerprint(frame.pixels).astype(np.float32)
        look -= look.mean()  # exposure drifts
        if all(np.abs(look - other).max() > FRAME_TOLERANCE for other in kept):
            kept.append(look)
            target = frames_folder(video) / f"{video.stem}-{frame.number:06}.jpg"
            if not target.exists():
                with atomic(target) as draft:
                    Image.fromarray(frame.pixels).save(draft, quality=95)
        if len(kept) == MAX_FRAMES:
            break
    return len(kept)
