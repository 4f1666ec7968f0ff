"""Videos as RGB frames, as a player shows them, through PyAV (the `video` extra)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pliant.errors import ImageError, StorageError
from pliant.io.depth import DEFAULT_DEPTH_RULE
from pliant.io.images import MAX_PIXELS, read_image
from pliant.io.live import Live, LiveClock
from pliant.io.writing import SIGNATURE, PathLike, write_file
from pliant.numerics.arrays import Pixels

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".asf", ".flv", ".3gp"}
    | {".ts", ".mts", ".m2ts", ".ogv", ".mxf", ".vob", ".h264", ".hevc", ".mjpeg", ".y4m"}
)
USUAL_RATE = 25
_TICK = Fraction(1, 90_000)


class Frame(NamedTuple):
    """`number` counts from 0; `time` is in seconds from the first frame."""

    number: int
    time: float
    pixels: Pixels


class VideoHeader(NamedTuple):
    """`frames` is an estimate, and 0 when the file does not say."""

    frames: int
    rate: Fraction


def is_video(path: PathLike) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def video_header(path: PathLike) -> VideoHeader:
    with _opened(path) as (container, stream):
        rate = _rate(stream)
        return VideoHeader(round((container.duration or 0) / 1_000_000 * rate) or stream.frames, rate)


def read_frames(
    video: PathLike | Live, wanted: Callable[[int], bool] | None = None, depth_rule: str = DEFAULT_DEPTH_RULE
) -> Iterator[Frame]:
    """The frames whose numbers are `wanted` (default: all). A damaged video raises after its good frames.

    Of an endless input, frames are passed over while the caller lags behind it.
    """
    with _opened(video) as (container, stream):
        stream.codec_context.thread_type = "SLICE"  # frame threads would hide the errors of a damaged file
        endless = isinstance(video, Live) and not container.duration
        number, extent, clock = 0, _Extent(container, stream), LiveClock()
        for packet in clock.timed(container.demux()):
            extent.add(packet)
            for frame in _decoded(packet, endless) if packet.stream.index == stream.index else ():
                if number == 0:
                    start, display = frame.time, _Display(stream, frame, depth_rule)
                known = start is not None and frame.time is not None
                seconds = frame.time - start if known else float(number / _rate(stream))
                if not (endless and clock.is_late(seconds)) and (wanted is None or wanted(number)):
                    yield Frame(number, seconds, display.pixels(frame))
                number += 1
        if number == 0 or (not endless and extent.is_cut_short()):
            raise ImageError(f"{video}: the video is cut short after {number} frames")


@contextmanager
def video_writer(
    path: PathLike, rate: Fraction | int, *, overwrite: bool = False
) -> Iterator[Callable[[Pixels, float], None]]:
    """Yield `write(pixels, seconds)`, which adds a frame to an H.264 file that appears when it is whole."""
    av = _pyav(path)
    try:
        with write_file(path, "video", overwrite=overwrite) as draft, av.open(str(draft), "w") as container:
            container.metadata["comment"] = SIGNATURE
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


def _pyav(path: object) -> Any:
    try:
        import av
    except ImportError as error:
        raise ImageError(f"{path}: video needs PyAV: install pliant with its `video` extra") from error
    return av


def _rate(stream: Any) -> Fraction:
    rate = stream.average_rate or stream.guessed_rate or USUAL_RATE
    return Fraction(rate.numerator, rate.denominator).limit_denominator(1001)


@contextmanager
def _opened(video: PathLike | Live) -> Iterator[tuple[Any, Any]]:
    if not isinstance(video, Live) and not Path(video).is_file():
        raise ImageError(f"{video}: no such file")
    av = _pyav(video)
    try:
        if isinstance(video, Live):
            opened = video.open(av)
        else:  # An absolute path is never taken for a URL, and the option keeps a playlist off the network.
            opened = av.open(str(Path(video).absolute()), options={"protocol_whitelist": "file"})
        with opened as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise ImageError(f"{video}: holds no video that can be decoded")
            if stream.codec_context.width * stream.codec_context.height * _widening(stream) > MAX_PIXELS:
                raise ImageError(f"{video}: over the limit of {MAX_PIXELS // 10**6} megapixels")
            yield container, stream
    except av.FFmpegError as error:
        # Not chained: the cause holds the address, with its password.
        raise ImageError(f"{video}: cannot read the video: {error.strerror}") from None


def _decoded(packet: Any, endless: bool) -> list[Any]:
    try:
        return packet.decode()
    except ValueError:  # PyAV's InvalidDataError. A stream loses packets, and is joined between key frames.
        if not endless:
            raise
        return []


def _widening(stream: Any) -> float:
    return float(stream.sample_aspect_ratio or 1)


class _Display:
    """Makes pixels square, and turns and mirrors frames by their display matrix."""

    def __init__(self, stream: Any, frame: Any, depth_rule: str) -> None:
        self._widening, self._depth_rule = _widening(stream), depth_rule
        matrix = frame.side_data.get("DISPLAYMATRIX")
        # It sends x, y to ax + cy, bx + dy.
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
        self._transposed = abs(b) > abs(a)
        self._steps = [-1 if value < 0 else 1 for value in ((b, c) if self._transposed else (d, a))]

    def pixels(self, frame: Any) -> Pixels:
        size = {"width": max(1, round(frame.width * self._widening)), "height": frame.height}
        channels = frame.format.components
        if channels[0].bits > 8 and (len(channels) == 1 or frame.format.is_rgb):  # a sensor's own values
            layout = "gray16le" if len(channels) == 1 else "rgb48le"
            pixels = read_image(frame.to_ndarray(format=layout, **size), self._depth_rule)
        else:
            pixels = frame.to_ndarray(format="rgb24", **size)
        pixels = pixels.swapaxes(0, 1) if self._transposed else pixels
        return np.ascontiguousarray(pixels[:: self._steps[0], :: self._steps[1]])


class _Extent:
    """How far the packets of a file reach, beside how far it says that they do."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._container, self._stream = container, stream
        self._packets, self._last_step, self._end, self._broken = 0, 0, 0.0, False

    def add(self, packet: Any) -> None:
        if not packet.size:
            return
        if packet.pts is not None:  # of any stream: the sound may outlast the picture
            self._end = max(self._end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == self._stream.index:
            self._packets += 1
            self._last_step, self._broken = packet.dts or 0, packet.is_corrupt

    def is_cut_short(self) -> bool:
        kind, stream = self._container.format.name.split(",")[0], self._stream
        if self._broken:
            return True
        if kind == "mov":  # Its index follows the edit list; its count of frames does not.
            return self._packets < len(stream.index_entries)
        slack = max(0.5, 2 / float(_rate(stream)))
        if kind == "avi":  # It counts steps of time, with the empty ones that pad a slow recording.
            return (stream.frames - self._last_step - 1) * stream.time_base > slack
        if kind == "mpegts":  # It states no length, but comes in packets of a fixed size.
            return self._container.size > 0 and all(self._container.size % size for size in (188, 192, 204))
        return (
            kind in ("matroska", "flv", "mxf") and (self._container.duration or 0) / 1e6 - self._end > slack
        )
