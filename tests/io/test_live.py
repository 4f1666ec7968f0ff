"""Streams from small servers on loopback, which send as cameras do: at their own pace, with no length."""

import io
import re
import socket
import struct
import threading
import time
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
from PIL import Image

from pliant.errors import ImageError
from pliant.io import live
from pliant.io.live import Live
from pliant.io.video import read_frames

av = pytest.importorskip("av")

RATE, FRAMES = 25, 200


def picture(number):
    """Its grey level tells its number."""
    return np.full((48, 64, 3), 20 + number, np.uint8)


def transport_stream():
    """The bytes of each frame in turn."""
    buffer, sent = io.BytesIO(), 0
    with av.open(buffer, "w", "mpegts", options={"flush_packets": "1"}) as container:
        stream = container.add_stream("h264", RATE, options={"tune": "zerolatency", "g": "5", "qp": "1"})
        stream.codec_context.height, stream.codec_context.width = picture(0).shape[:2]
        for number in range(FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(number), format="rgb24")))
            yield buffer.getvalue()[sent:]
            sent = buffer.tell()


def tcp(connection):
    return transport_stream()


def http(connection):
    """Motion JPEG."""
    connection.recv(4096)
    yield b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
    for number in range(FRAMES):
        Image.fromarray(picture(number)).save(file := io.BytesIO(), "JPEG", quality=100)
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % file.tell()
        yield head + file.getvalue() + b"\r\n"


def rtsp(connection):
    """MPEG-TS, which is RTP's payload type 33, interleaved on the connection."""
    request, sequence = "", 0
    while not request.startswith("PLAY"):
        request = connection.recv(4096).decode()
        body = "v=0\r\ns=camera\r\nm=video 0 RTP/AVP 33\r\n" * request.startswith("DESCRIBE")
        head = ["RTSP/1.0 200 OK", re.search(r"CSeq: \d+", request)[0], f"Content-Length: {len(body)}"]
        head += ["Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1"]
        connection.sendall("\r\n".join([*head, "", body]).encode())
    for number, data in enumerate(transport_stream()):
        packets = []
        for start in range(0, len(data), 188):
            sequence += 1
            packets += [struct.pack("!cBHBBHII", b"$", 0, 200, 0x80, 33, sequence, 3600 * number, 1)]
            packets += [data[start : start + 188]]
        yield b"".join(packets)


@contextmanager
def camera(protocol, silent_after=None):
    sent, done = [], threading.Event()

    def send():
        with suppress(OSError), listener.accept()[0] as connection:
            for data in protocol(connection):
                connection.sendall(data)
                sent.append(time.monotonic())
                pause = sent[0] + len(sent) / RATE - sent[-1]
                if done.wait(None if len(sent) == silent_after else pause):
                    return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send, daemon=True).start()
        try:
            yield Live(f"{protocol.__name__}://127.0.0.1:{listener.getsockname()[1]}/main")
        finally:
            done.set()


@pytest.mark.parametrize("protocol", [tcp, http, rtsp])
def test_frames_come_in_order_and_a_slow_reader_skips_some(protocol):
    with camera(protocol) as address, closing(read_frames(address)) as frames:
        read = [next(frames) for _ in range(3)]
        while read[-1].number < len(read) < 10:
            time.sleep(0.7)
            read.append(next(frames))
    assert read[0].number == 0 and read[-1].number >= len(read)
    for frame in read:
        assert frame.pixels.mean() == pytest.approx(20 + frame.number, abs=3)
        assert frame.time == pytest.approx(frame.number / RATE)


def test_a_silent_stream_ends_with_an_error(monkeypatch):
    monkeypatch.setattr(live, "_TIMEOUT", 1)
    with camera(tcp, silent_after=15) as address, pytest.raises(ImageError, match="timed out"):
        list(read_frames(address))
