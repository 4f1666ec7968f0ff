from fractions import Fraction

import av
import numpy as np
import pytest

from pliant.batch.sources import find_sources
from pliant.errors import ImageError
from pliant.io import live
from pliant.io.video import read_frames


def encode(path, frames, codec="h264", layout="yuv420p", sound=0, options=None, **settings):
    with av.open(path, "w", options=options or {}) as container:
        stream = container.add_stream(codec, 25)
        audio = sound and container.add_stream("aac", 8000)
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape[:2], layout
        for name, value in settings.items():
            setattr(context, name, value)
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24" if pixels.ndim == 3 else layout)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def patch(path, box, offset, values):
    data = bytearray(path.read_bytes())
    at = data.index(box) + offset
    data[at : at + 4 * len(values)] = np.array(values, ">i4").tobytes()
    path.write_bytes(data)


@pytest.fixture
def frames(rng):
    return rng.integers(0, 256, (75, 48, 64, 3), np.uint8)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_the_display_matrix_turns_and_mirrors(tmp_path, frames, turned, signs):
    path = encode(tmp_path / "a.mp4", frames[:1])
    stored = next(read_frames(path)).pixels
    (a, b), (c, d) = matrix = np.diag(signs)[:: -1 if turned else 1]
    patch(path, b"tkhd", 44, np.array([a, b, 0, c, d]) << 16)
    ys, xs = np.indices((48, 64)).reshape(2, -1)
    places = np.column_stack([xs, ys]) @ matrix  # as ISO 14496-12 defines it
    x, y = (places - places.min(axis=0)).T
    assert np.array_equal(next(read_frames(path)).pixels[y, x], stored[ys, xs])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_pixels_become_square(tmp_path, frames, name):
    path = encode(tmp_path / name, frames[:3], sample_aspect_ratio=Fraction(3, 2))
    assert next(read_frames(path)).pixels.shape == (48, 96, 3)


@pytest.mark.parametrize("skipped", [0, 30])
def test_an_edit_list_hides_frames_and_is_no_damage(tmp_path, frames, skipped):
    path = encode(tmp_path / "a.mp4", frames, gop_size=10, max_b_frames=0)
    patch(path, b"elst", 12, [1000, skipped * 512])
    assert len(list(read_frames(path))) == 25


@pytest.mark.parametrize("sound", [0, 6])
@pytest.mark.parametrize("name", ["a.mp4", "fragments.mp4", "a.mkv", "a.avi", "a.flv", "a.ts"])
def test_a_file_cut_in_half_is_named(tmp_path, frames, name, sound):
    flags = {"a.mp4": {"movflags": "faststart"}, "fragments.mp4": {"movflags": "frag_keyframe+empty_moov"}}
    path = encode(
        tmp_path / name, frames, "mpeg4" if "avi" in name else "h264", sound=sound, options=flags.get(name)
    )
    assert len(list(read_frames(path))) == 75
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    with pytest.raises(ImageError, match=name):
        list(read_frames(path))


def test_a_thermal_video_is_stretched(tmp_path):
    ramp = np.tile(np.arange(256, dtype=np.uint16), (16, 1))
    path = encode(tmp_path / "a.mkv", [ramp * 2 + 7400], "ffv1", "gray16le")
    assert np.abs(next(read_frames(path)).pixels[..., 0] - ramp.astype(int)).max() <= 2


def test_high_definition_colours(tmp_path):
    planes = np.repeat(np.uint8([83, 134, 196]), [64, 16, 16])[:, None].repeat(64, 1)  # BT.709's 200, 40, 90
    path = encode(tmp_path / "a.mp4", [planes], colorspace=1, color_range=1)
    assert np.abs(next(read_frames(path)).pixels[5, 5] - [200, 40, 90]).max() <= 3


def test_transport_streams_are_found_and_typescript_is_not(tmp_path, frames):
    encode(tmp_path / "a.ts", frames[:3])
    (tmp_path / "app.ts").write_text("Graph.draw();")
    assert [source.name for source in find_sources(tmp_path)] == ["a.ts"]


def test_which_inputs_are_live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1").mkdir()
    given = ["0", "1", "2024", "/dev/video2", "a.mp4", "rtsp://me:p@s?s@camera/main?token=x"]
    expected = ["camera:0", "None", "None", "camera:2", "None", "rtsp://camera/main"]
    assert [str(live.Live.parse(text)) for text in given] == expected


def test_a_slow_search_stays_near_a_live_input(monkeypatch):
    now, searched = [0.0], []
    monkeypatch.setattr(live.time, "monotonic", lambda: now[0])

    def camera():
        for number in range(250):
            now[0] = max(now[0], number / 25)
            yield number / 25

    clock = live.LiveClock()
    for seconds in clock.timed(camera()):
        if not clock.is_late(seconds):
            searched.append(now[0] - seconds)
            now[0] += 0.2
    assert max(searched) <= 0.51 and len(searched) >= 50
