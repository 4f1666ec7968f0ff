import csv
import http.server
import json
import sys
import threading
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


@pytest.fixture
def crossing(demo_folder, photos, tmp_path):
    """A fish swims by, then there is none for over a second, then two others swim by."""
    scene = read_image(photos / "a.jpg")
    left, top, right, bottom = pliant.load_dataset(demo_folder / "scenes" / "train")[0].boxes[0].astype(int)
    fish = scene[max(top - 8, 0) : bottom + 8, max(left - 8, 0) : right + 8]
    height, width = fish.shape[:2]
    with video_writer(tmp_path / "crossing.mp4", 10) as write:
        for number in range(24):
            frame = np.full((2 * height + 20, width + 60, 3), np.median(fish, axis=(0, 1)), np.uint8)
            for y in [0] if number < 6 else [0, height + 20] if number >= 18 else []:
                frame[y:, number % 6 * 8 :][:height, :width] = fish
            write(frame, number / 10)
    return tmp_path / "crossing.mp4"


def test_tracks_keep_their_ids_and_are_counted(run, model, crossing):
    command = "detect", model, crossing, "--track", "--counts", "c.csv", "--draw", "out", "-o"
    ran = run(*command, "r.jsonl")
    lines = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    ids = [sorted(found["track_id"] for found in line["detections"]) for line in lines]
    assert ids == [[1]] * 6 + [[]] * 12 + [[2, 3]] * 6 and "3 distinct objects (3 fish)" in ran.err
    rows = list(csv.DictReader(Path("c.csv").read_text().splitlines()))
    assert [int(row["fish"]) for row in rows] == list(map(len, ids))
    assert [int(row["fish_distinct"]) for row in rows] == [1] * 18 + [3] * 6
    assert len(list(read_frames("out/crossing.mp4"))) == 24

    whole = Path("r.jsonl").read_bytes(), Path("c.csv").read_bytes()
    assert "24 done before" in run(*command, "r.jsonl", "--resume").err
    Path("r.jsonl").write_bytes(whole[0][: len(whole[0]) * 3 // 4])
    assert run(*command, "r.jsonl", "--resume").code == 0
    assert (Path("r.jsonl").read_bytes(), Path("c.csv").read_bytes()) == whole


def test_every_nth_frame(run, model, crossing, photos):
    ran = run("detect", model, crossing, "--every", 2, "--track", "--format", "csv")
    rows = list(csv.DictReader(ran.out.splitlines()))
    assert sorted({int(row["frame"]) for row in rows}) == [0, 2, 4, 18, 20, 22]
    assert {row["track_id"] for row in rows} == {"1", "2", "3"}
    assert "is no video" in run("detect", model, photos, "--track").err


def test_a_stream_is_read_and_its_password_is_never_shown(run, model, clip):
    with av.open(clip) as source, av.open("clip.ts", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[:-1]:
            packet.stream = stream
            target.mux(packet)

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    def interrupt(result):
        if result.frame == 2:
            raise KeyboardInterrupt

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Quiet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        ran = run("detect", model, f"http://me:secret@{host}/clip.ts?key=secret", "--json")
        gone = run("detect", model, f"http://me:secret@{host}/gone.ts")
        stream = f"http://{host}/clip.mp4"
        pliant.detect_batch(pliant.load(model), stream, counts="c.csv", draw="out", on_result=interrupt)
        server.shutdown()
    assert ran.code == 0 and json.loads(ran.out.splitlines()[0])["image"] == f"http://{host}/clip.ts"
    assert gone.code == 2 and "secret" not in ran.out + ran.err + gone.err
    assert len(Path("c.csv").read_text().splitlines()) == 4
    assert len(list(read_frames(next(Path("out").iterdir())))) == 3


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
