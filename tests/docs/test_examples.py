"""Each page's commands and snippets run, in order, in a folder that holds the files that the manual names.

They use the default features' real weights, on a few small generated photos, with the shortest training.
"""

import contextlib
import functools
import http.server
import queue
import re
import shutil
import subprocess
import sys
import threading
import urllib.request
import webbrowser
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import distributed
import numpy as np
import pytest
import uvicorn
from PIL import Image, ImageDraw

import pliant
from pliant.cli import main
from pliant.datasets.writers import write_voc
from pliant.io.video import video_writer
from pliant.training import recipe
from pliant.training.shape_recipe import ShapeRecipe
from pliant.training.shapes import ShapeTraining

pytestmark = pytest.mark.hub

NOT_RUN = {
    "pip ": "CI installs the package",
    "python ": "benchmarks and experiments need real data",
    "pliant demo": "CI runs it from the wheel",
    "dask ": "the cluster's own tests start workers",
    "voc2007-bicycle": "it needs real data",
}
SIZE = 160, 120


def draw_bird(seed):
    random = np.random.default_rng(seed)
    photo = Image.fromarray(random.integers(60, 130, (12, 16, 3), np.uint8)).resize(SIZE)
    left, top = random.integers(10, 50, 2).tolist()
    box, mask = [left, top, left + 70, top + 50], Image.new("L", SIZE)
    ImageDraw.Draw(mask).polygon([left, top, left + 70, top + 25, left, top + 50], 255)
    photo.paste((240, 200, 40), mask=mask)
    return photo, box, mask


@pytest.fixture(scope="module", autouse=True)
def shortest_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "TWO_STAGES", replace(recipe.TWO_STAGES, rounds=1, crops_a_round=100))
        brief = functools.partial(ShapeTraining, recipe=ShapeRecipe(min_steps=10))
        patch.setattr("pliant.training.ShapeTraining", brief)
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory, shortest_training):
    """What the reader of the manual is taken to have."""
    home = tmp_path_factory.mktemp("home")
    for name in ("photos", "horses/images", "horses/masks", "holiday", "sky"):
        (home / name).mkdir(parents=True)
    imglab = ""
    for seed, name in enumerate("abcd"):
        photo, box, mask = draw_bird(seed)
        photo.save(path := home / f"photos/{name}.jpg")
        write_voc(path.with_suffix(".xml"), path, SIZE, np.array([box]), ["bird"])
        photo.save(home / f"horses/images/{name}.jpg")
        mask.save(home / f"horses/masks/{name}.png")
        imglab += f"<image file='photos/{name}.jpg'>"
        imglab += f"<box left='{box[0]}' top='{box[1]}' width='70' height='50'/></image>"
    for name in ("training.xml", "testing.xml"):
        (home / name).write_text(f"<dataset><images>{imglab}</images></dataset>")
    for seed, name in enumerate(
        ["photo", "pony", "field", "query", "a", "holiday/a", "holiday/b", "horse"], 10
    ):
        photo, box, mask = draw_bird(seed)
        photo.save(home / f"{name}.jpg")
    mask.save(home / "horse_mask.png")
    (home / "horse.csv").write_text(f"{box[0]},{box[1]}\n{box[0]},{box[3]}\n")
    for name in ("empty.jpg", "sky/a.jpg"):
        Image.new("RGB", SIZE, "skyblue").save(home / name)
    with video_writer(home / "clip.mp4", 10) as write:
        for number in range(3):
            write(np.roll(photo, number, axis=1), number / 10)
    pliant.train(home / "photos", output=home / "birds.pliant")
    for name in ("labelled", "more-photos", "birds"):
        shutil.copytree(home / "photos", home / name)
    shutil.copytree(home / "holiday", home / "photos/new")
    shutil.copytree(home / "holiday", home / "unlabelled")
    shutil.copy(home / "clip.mp4", home / "garden.mp4")
    shutil.copy(home / "birds.pliant", home / "model.pliant")
    return home


class Reader:
    """Types in what a page says. Its servers, cameras and clusters are replaced by ones on loopback."""

    def __init__(self, stack):
        self.stack, self.served = stack, None
        self.started, self.opened = queue.Queue(), queue.Queue()  # servers, and addresses in the browser
        images = sorted(Path("photos").glob("*.jpg"))
        self.names = {
            "pliant": pliant,
            "cv2": cv2,
            "dlib": SimpleNamespace(rectangle=lambda *corners: corners),  # a peer, not installed for tests
            "detector": pliant.load("birds.pliant"),
            "images": images,
            "boxes": [(10, 10, 120, 100)] * len(images),
            "costs": np.random.default_rng(0).random((4, 4, 3, 3)),
            "smoothness": 0.1,
        }

    def localised(self, code):
        for pattern, replacement in {
            r"tcp://10\.0\.0\.5:8786": lambda _: self.scheduler,
            r"camera:0|rtsp://camera\.example/main": lambda _: self.stream,
            r"http://127\.0\.0\.1:8000": lambda _: self.served,
            "^8000$": "0",
            "/mnt/": "./",
        }.items():
            code = re.sub(pattern, replacement, code)
        assert not re.search(r"://(?!127\.0\.0\.1:)|camera:|/dev/", code), "give this address a stand-in"
        return code

    @functools.cached_property
    def scheduler(self):
        options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
        cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options)
        return self.stack.enter_context(cluster).scheduler_address

    @functools.cached_property
    def stream(self):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=self.stack.enter_context(server).serve_forever, daemon=True).start()
        self.stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/clip.mp4"

    def command(self, words):
        if words[0] == "curl":
            assert b'"detections"' in subprocess.check_output([*words, "--fail", "--noproxy", "*"])
        elif words[:2] in (["pliant", "serve"], ["pliant", "label"]):
            self.server(words)
        else:
            self.pliant(words)

    def pliant(self, words):
        assert words[0] == "pliant", f"{words}: run it here, or give the reason in NOT_RUN"
        with pytest.raises(SystemExit) as ending:
            main(words[1:])
        assert not ending.value.code, words

    def server(self, words):
        """`serve` runs until the page ends, and `label` until it has answered once."""
        thread = threading.Thread(target=self.pliant, args=[words], daemon=True)
        thread.start()
        server, port = self.started.get(timeout=60)
        self.served = f"http://127.0.0.1:{port}"
        with contextlib.ExitStack() as ending:
            ending.callback(thread.join)
            ending.callback(setattr, server, "should_exit", True)
            if words[1] == "serve":
                self.stack.push(ending.pop_all())
            else:
                urllib.request.urlopen(self.opened.get(timeout=60)).close()


def test_the_examples_of(page, home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))
    monkeypatch.setattr(sys, "setswitchinterval", lambda seconds: None)
    with contextlib.ExitStack() as stack:
        reader, run = Reader(stack), uvicorn.Server.run

        def announce(server, sockets):
            reader.started.put((server, sockets[0].getsockname()[1]))
            run(server, sockets)

        monkeypatch.setattr(uvicorn.Server, "run", announce)
        monkeypatch.setattr(webbrowser, "open", reader.opened.put)
        for language, code in page.blocks:
            if language == "python":
                exec(compile(reader.localised(code), page.path.name, "exec"), reader.names)
            for words in page.commands(code) if language == "sh" else ():
                if not page.is_synopsis(words) and not any(part in " ".join(words) for part in NOT_RUN):
                    reader.command(list(map(reader.localised, words)))
