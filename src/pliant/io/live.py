"""Cameras and network streams, as inputs."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pliant.errors import ImageError

_STREAM = re.compile(r"(rtsps?|rtmps?|https?|udp|tcp|srt)://", re.IGNORECASE)
_CAMERA = re.compile(r"(?:camera:|/dev/video)(\d+)")
_PROTOCOLS = "rtsp,rtsps,rtp,rtmp,rtmps,http,https,udp,tcp,tls,srt,crypto"  # never the user's files
_TIMEOUT, _MAX_LAG = 10, 0.5  # seconds
_WAIT = 0.01  # A packet that took this long to come was not in a buffer.


@dataclass(frozen=True, repr=False)
class Live:
    """The `address` of a stream, or `camera:N`. As text it has no password and no query."""

    address: str

    @classmethod
    def parse(cls, given: object) -> "Live | None":
        """None for anything else. A lone digit is a camera, unless a file has that name."""
        if not isinstance(given, str):
            return None
        if camera := _CAMERA.fullmatch(given):
            return cls(f"camera:{camera[1]}")
        if re.fullmatch("[0-9]", given) and not Path(given).exists():
            return cls(f"camera:{given}")
        return cls(given) if _STREAM.match(given) else None

    def __repr__(self) -> str:
        return re.sub(r"(?<=://).*@|[?#][^@]*$", "", self.address)

    def open(self, av: Any) -> Any:
        """The input container, from the module `av`."""
        if not self.address.startswith("camera:"):
            options = {"protocol_whitelist": _PROTOCOLS, "rtsp_flags": "prefer_tcp"}
            return av.open(self.address, options=options, timeout=_TIMEOUT)
        number = int(self.address.removeprefix("camera:"))
        if sys.platform == "darwin":
            return av.open(f"{number}:none", format="avfoundation", options={"framerate": "30"})
        if sys.platform != "win32":
            return av.open(f"/dev/video{number}", format="v4l2")
        cameras = [device for device in av.enumerate_input_devices("dshow") if "video" in device.media_types]
        if number >= len(cameras):
            raise ImageError(f"{self}: no such camera; there are {len(cameras)}, numbered from 0")
        return av.open(f"video={cameras[number].name}", format="dshow")


class LiveClock:
    """Tells which frames of a live input have waited too long for their turn."""

    def __init__(self) -> None:
        self._origin: float | None = None

    def timed(self, packets: Iterable[Any]) -> Iterator[Any]:
        asked = time.monotonic()
        for packet in packets:
            if time.monotonic() - asked > _WAIT:
                self._origin = None  # there is no backlog, whatever the input's own clock says
            yield packet
            asked = time.monotonic()

    def is_late(self, seconds: float) -> bool:
        origin = time.monotonic() - seconds
        if self._origin is None:
            self._origin = origin
        return origin - self._origin > _MAX_LAG
