"""Video files as upright RGB frames, through PyAV (the `video` extra)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pliant.errors import ImageError, StorageError
from pliant.io.images import MAX_PIXELS
from pliant.io.storage import PathLike, atomic
from pliant.numerics.arrays import Pixels

VIDEO_SUFFIXES = frozenset(
    {
        ".mp4",
        ".m4v",
        ".mov",
        ".avi",
        ".mkv",
        ".webm",
        ".mpg",
        ".mpeg",
        ".mts",
        ".m2ts",
        ".wmv",
        ".flv",
        ".3gp",
    }
)
_TICK = Fraction(1, 90_000)
_USUAL_RATE = 25


class Frame(NamedTuple):
    """`number` counts from 0; `time` is in seconds from the first frame."""

    number: int
    time: float
    pixels: Pixels


class VideoHeader(NamedTuple):
    """`frames` is an estimate, and 0 when the file does not say."""

    frames: int
    rate: Fraction
    comment: str


def is_video(path: PathLike) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def video_header(path: PathLike) -> VideoHeader:
    with _opened(path) as (container, stream):
        rate = _rate(stream)
        frames = stream.frames or round((container.duration or 0) / 1_000_000 * rate)
        return VideoHeader(frames, rate, container.metadata.get("comment", ""))


def read_frames(path: PathLike, wanted: Callable[[int], bool] | None = None) -> Iterator[Frame]:
    """The frames whose numbers are `wanted` (default: all). A damaged video raises after its good frames."""
    with _opened(path) as (container, stream):
        stream.codec_context.thread_type = "SLICE"  # frame threads would hide the errors of a damaged file
        number, packets, start = 0, 0, None
        for packet in container.demux(stream):
            packets += 1
            for frame in packet.decode():
                if number == 0:
                    start = frame.time
                if wanted is None or wanted(number):
                    known = start is not None and frame.time is not None
                    time = frame.time - start if known else float(number / _rate(stream))
                    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Frame(number, time, np.ascontiguousarray(pixels))
                number += 1
        # AVI counts the empty frames that pad a slow recording.
        if number == 0 or (packets <= stream.frames and container.format.name != "avi"):
            raise ImageError(f"{path}: the video is cut short after {number} frames")


@contextmanager
def video_writer(
    path: PathLike, rate: Fraction | int, *, comment: str = ""
) -> Iterator[Callable[[Pixels, float], None]]:
    """Yield `write(pixels, seconds)`, which adds a frame to an H.264 file that appears when it is whole."""
    av = _pyav(path)
    try:
        with atomic(path) as draft, av.open(str(draft), "w") as container:
            container.metadata["comment"] = comment
            stream = container.add_stream("h264", rate, options={"preset": "veryfast"})
            stream.codec_context.time_base = _TICK
            last = -1

            def write(pixels: Pixels, seconds: float) -> None:
                nonlocal last
                if last < 0:  # H.264's usual pixel format needs even sides
                    codec = stream.codec_context
                    codec.height, codec.width = (side + side % 2 for side in pixels.shape[:2])
                frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
                frame.pts = last = max(round(seconds / _TICK), last + 1)
                frame.time_base = _TICK
                container.mux(stream.encode(frame))

            yield write
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise StorageError(f"{path}: cannot write: {error.strerror}") from error


def _pyav(path: PathLike) -> Any:
    try:
        import av
    except ImportError as error:
        raise ImageError(f"{path}: video needs PyAV: install pliant with its `video` extra") from error
    return av


def _rate(stream: Any) -> Fraction:
    rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
    return Fraction(rate.numerator, rate.denominator).limit_denominator(1001)


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[Any, Any]]:
    if not Path(path).is_file():
        raise ImageError(f"{path}: no such file")
    av = _pyav(path)
    try:
        # An absolute path is never taken for a URL, and the option keeps a playlist off the network.
        options = {"protocol_whitelist": "file"}
        with av.open(str(Path(path).absolute()), options=options) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise ImageError(f"{path}: holds no video that can be decoded")
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise ImageError(f"{path}: over the limit of {MAX_PIXELS // 10**6} megapixels")
            yield container, stream
    except av.FFmpegError as error:
        raise ImageError(f"{path}: cannot read the video: {error.strerror}") from error
