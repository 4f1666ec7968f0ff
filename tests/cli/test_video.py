import json
import sys
from pathlib import Path

import numpy as np
import pytest

import pliant
from pliant.io.images import read_image
from pliant.io.video import read_frames, video_writer
from pliant.numerics.boxes import iou

av = pytest.importorskip("av")


@pytest.fixture
def clip(photos, tmp_path):
    """Five frames, ten a second, in which a scene slides right by 2 pixels."""
    scene = read_image(photos / "a.jpg")
    with video_writer(tmp_path / "clip.mp4", 10) as write:
        for number in range(5):
            write(np.roll(scene, 2 * number, axis=1), number / 10)
    return tmp_path / "clip.mp4"


def test_each_frame_is_searched_and_drawn(run, model, clip, photos):
    ran = run("detect", model, clip, "--json", "--draw", "out")
    lines = [json.loads(line) for line in ran.out.splitlines()]
    assert [(line["frame"], line["time"]) for line in lines] == [(n, n / 10) for n in range(5)]
    still = pliant.load(model).detect(photos / "a.jpg").boxes
    assert all(iou(np.array([line["detections"][0]["box"]]), still).max() > 0.6 for line in lines)
    assert [frame.time for frame in read_frames("out/clip.mp4")] == pytest.approx(np.arange(5) / 10)
    assert run("detect", model, clip, "--draw", "out").code == 0


def test_a_video_resumes_at_its_next_frame_and_is_drawn_whole(run, model, clip):
    def interrupt(result):
        if result.frame == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pliant.detect_batch(pliant.load(model), clip, "r.jsonl", draw="out", on_result=interrupt)
    assert list(Path("out").iterdir()) == []
    assert run("detect", model, clip, "-o", "r.jsonl", "--resume", "--draw", "out").code == 0
    assert Path("r.jsonl").read_text() == run("detect", model, clip, "--json").out
    assert len(list(read_frames("out/clip.mp4"))) == 5


def test_a_phone_video_is_turned_upright(clip):
    stored = next(read_frames(clip)).pixels
    data = bytearray(clip.read_bytes())
    matrix = data.index(b"tkhd") + 44
    # QuickTime's display matrix for a quarter turn clockwise.
    data[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    clip.write_bytes(data)
    assert np.array_equal(next(read_frames(clip)).pixels, np.rot90(stored, -1))


def test_a_truncated_video_gives_its_good_frames_and_a_message(run, model, clip):
    with av.open(clip) as source, av.open("cut.mp4", "w", options={"movflags": "faststart"}) as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[:-1]:
            packet.stream = stream
            target.mux(packet)
    Path("cut.mp4").write_bytes(Path("cut.mp4").read_bytes()[:-10])
    ran = run("detect", model, "cut.mp4", "--json")
    assert ran.code == 1 and "cut.mp4" in ran.err and 0 < len(ran.out.splitlines()) < 5

    Path("text.mp4").write_text("no video")
    ran = run("detect", model, "text.mp4")
    assert ran.code == 2 and "text.mp4: cannot read the video" in ran.err


def test_without_the_extra_the_message_names_it(run, model, clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    ran = run("detect", model, clip)
    assert ran.code == 2 and "`video` extra" in ran.err
