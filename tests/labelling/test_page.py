"""The page in Chromium, against the real command. Set PLIANT_SCREENSHOTS to a folder to see each state."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import pliant
from pliant.demo import write_scenes
from pliant.io.video import video_writer
from pliant.labelling.folder import PhotoFolder
from pliant.labelling.found import Found
from pliant.labelling.loop import Loop, Offer
from pliant.labelling.web.server import PageServer

QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]
TRAINING_MS = 300_000
BOX = "<bndbox><xmin>21</xmin><ymin>21</ymin><xmax>60</xmax><ymax>60</ymax></bndbox>"
CAT = f"<object><name>cat</name>{BOX}</object>"
ONE_CAT = {"a.jpg": None, "b.jpg": None, "c.jpg": None, "a.xml": f"<annotation>{CAT}</annotation>"}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the page's tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[f"--disable-{name}" for name in QUIET]
        )


class Tab:
    """What a person can do and see. Places are in pixels of a photo that is `width` wide."""

    def __init__(self, page, width=200):
        self.page, self.width = page, width

    def __call__(self, selector):
        return self.page.locator(selector)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def shows(self, name):
        expect(self("#name")).to_have_text(name)
        expect(self("[data-action=fit]")).to_be_enabled()

    def place(self, x, y):
        frame = self("#picture").bounding_box()
        return frame["x"] + x * frame["width"] / self.width, frame["y"] + y * frame["width"] / self.width

    def click(self, x, y):
        self.page.mouse.click(*self.place(x, y))

    def drag(self, x1, y1, x2, y2):
        start, end = self.place(x1, y1), self.place(x2, y2)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end)
        self.page.mouse.up()

    def answer(self, text):
        self("dialog input").fill(text)
        self.press("Enter")

    def button(self, text):
        self.page.get_by_role("button", name=text).last.click()

    def saved(self):
        expect(self("#saved")).to_have_text("Saved")

    def look(self, name):
        assert self.page.evaluate("document.documentElement.scrollWidth") <= 1024
        if folder := os.environ.get("PLIANT_SCREENSHOTS"):
            self.page.wait_for_timeout(400)
            self.page.screenshot(path=Path(folder, f"{name}.png"))


@pytest.fixture
def new_tab(browser):
    context, errors, hosts = browser.new_context(viewport={"width": 1024, "height": 700}), [], set()
    context.on("weberror", lambda error: errors.append(error.error.stack))
    context.on("request", lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).hostname))

    def visit(address, **options):
        page = context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(address)
        return Tab(page, **options)

    yield visit
    context.close()
    assert errors == [] and hosts == {"127.0.0.1"}


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Start a server whose loop trains nothing."""
    monkeypatch.setattr(Loop, "__enter__", lambda loop: loop)
    monkeypatch.setattr(Loop, "similar", lambda *_: found())
    running = []

    def start(port=0):
        server = PageServer(Loop(PhotoFolder(tmp_path)), port)
        server.thread = threading.Thread(target=server.run)
        server.thread.start()
        running.append(server)
        return server

    yield start
    for server in running:
        server.stop()
        server.thread.join()


def found(*rows):
    boxes, labels, confidences = zip(*rows, strict=True) if rows else ([], [], [])
    return Found(np.reshape(boxes, (-1, 4)), np.array(labels, str), np.array(confidences))


def on_disk(tab, folder, name):
    tab.saved()
    sample = next((item for item in pliant.load_dataset(folder) if item.path.name == name), None)
    return sample and [[label, *box] for label, box in zip(sample.labels, sample.boxes.tolist(), strict=True)]


def test_from_an_empty_folder_to_a_saved_model(tmp_path, new_tab):
    folder = tmp_path / "my photos"
    folder.mkdir()
    command = [sys.executable, "-m", "pliant", "label", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            tab = new_tab(process.stdout.readline().strip(), width=320)
            expect(tab("#notice")).to_contain_text("no photos yet")
            tab.look("empty")
            scenes = {sample.path.name: sample for sample in write_scenes(tmp_path / "scenes", 6, 5)}
            for name in scenes:
                shutil.copy(tmp_path / "scenes" / name, folder)
            tab.shows("scene-000.jpg")
            expect(tab("#hint")).to_contain_text("Drag to draw")
            expect(tab("#banners")).to_contain_text("colour features", timeout=TRAINING_MS)  # there is no hub
            tab.look("first-visit")
            tab.button("Dismiss")

            for at, box in enumerate(scenes["scene-000.jpg"].boxes):
                tab.drag(*box)
                if at == 0:
                    tab.look("first-class")
                    tab.answer("fish")
                expect(tab(".box:not(.pending)")).to_have_count(at + 1)
            expect(tab("#hint")).not_to_contain_text("Looking for more", timeout=TRAINING_MS)
            tab.press("x", "Enter")
            expect(tab("#name")).not_to_have_text("scene-000.jpg")
            expect(tab("#model")).to_contain_text("Quick model1 photo", timeout=TRAINING_MS)
            tab("#threshold").fill("0.05")
            expect(tab(".box.pending").first).to_be_visible(timeout=TRAINING_MS)
            tab("#threshold").blur()
            name = tab("#name").inner_text()
            tab.press("x")
            for box in scenes[name].boxes:
                tab.drag(*box)
            tab.press("Enter")
            expect(tab("#progress-text")).to_have_text("2 of 6 reviewed")
            assert on_disk(tab, folder, name) == [["fish", *box] for box in scenes[name].boxes.tolist()]

            tab.press("Control+s")
            expect(tab("dialog")).to_contain_text("Trained on 2 photos", timeout=TRAINING_MS)
            tab.look("model-saved")
            words = shlex.split(tab("#command").inner_text())
        finally:
            process.kill()
    assert words[:2] == ["pliant", "detect"] and pliant.load(words[2]).classes == ["fish"]
    subprocess.run([sys.executable, "-m", *words], cwd=tmp_path, check=True, capture_output=True)
    assert ",fish," in (tmp_path / "found.csv").read_text()


def test_editing(tmp_path, put, serve, new_tab):
    put(ONE_CAT)
    tab = new_tab(serve().address)
    tab.shows("b.jpg")  # the first that waits
    tab.press("a")
    tab.shows("a.jpg")
    tab.click(40, 40)
    tab.drag(40, 40, 50, 45)
    tab.drag(70, 65, 90, 80)
    assert on_disk(tab, tmp_path, "a.jpg") == [["cat", 30, 25, 90, 80]]

    tab.press("c")
    tab.answer("<img src=x>")
    expect(tab("#classes .chosen")).to_contain_text("<img src=x>")
    tab.press("+", "+")
    tab.page.mouse.wheel(3000, 3000)
    tab.page.wait_for_function("document.getElementById('picture').getBoundingClientRect().right < 800")
    tab.drag(140, 50, 180, 90)
    tab.click(160, 70)
    tab.press("0", "i", "Shift+ArrowLeft", "Alt+ArrowDown")
    assert on_disk(tab, tmp_path, "a.jpg")[1] == ["<img src=x>", 139, 50, 179, 91]
    assert pliant.load_dataset(tmp_path)[0].ignore.tolist() == [False, True]
    tab.look("editing")
    tab.click(50, 50)
    tab.press("h", "Shift+ArrowUp", "Shift+ArrowDown")  # the other class is hidden, and stays
    expect(tab(".box")).to_have_count(1)
    assert len(on_disk(tab, tmp_path, "a.jpg")) == 2
    tab.press("h", ".", "1", "i", ".", "Delete")
    assert on_disk(tab, tmp_path, "a.jpg") == [["cat", 139, 50, 179, 91]]
    tab.press("Control+z", "Control+z", "Control+z", "Control+Shift+z")
    assert [row[0] for row in on_disk(tab, tmp_path, "a.jpg")] == ["cat", "cat"]

    tab.press("r")
    tab.look("rename")
    tab.answer("<img src=x>")
    tab.button("Merge")
    expect(tab("#classes .swatch")).to_have_count(1)
    assert {row[0] for row in on_disk(tab, tmp_path, "a.jpg")} == {"<img src=x>"}

    tab.press("d")
    tab.shows("b.jpg")
    tab.press("e")
    tab.shows("c.jpg")
    assert on_disk(tab, tmp_path, "b.jpg") == []
    tab("#states [data-state=empty]").click()
    expect(tab(".thumbnail")).to_have_text(["b.jpg"])
    tab.press("Control+z")  # goes back to the photo
    expect(tab(".thumbnail")).to_have_count(0)
    assert on_disk(tab, tmp_path, "b.jpg") is None

    tab.press("g")
    tab.look("download")
    with tab.page.expect_download() as download:
        tab.press("1")
    assert len(json.loads(download.value.path().read_text())["annotations"]) == 2
    tab.press("?")
    expect(tab("dialog")).to_contain_text("Merge into another")
    tab.look("keys")


def test_proposals(tmp_path, put, serve, new_tab, monkeypatch):
    put(ONE_CAT)
    offered = found(
        ([10, 10, 50, 50], "cat", 0.9), ([70, 10, 110, 50], "cat", 0.6), ([130, 10, 170, 50], "cat", 0.3)
    )
    monkeypatch.setattr(Loop, "propose", lambda *_: Offer("quick", offered, 0.5, 1))
    server = serve()
    tab = new_tab(server.address)
    expect(tab(".box.pending")).to_have_count(2)
    tab.press(*"[[[[")
    expect(tab(".box.pending")).to_have_count(3)
    assert not (tmp_path / "b.xml").exists()

    # Half corrected, it is on disk but does not train; a newer model and a reload change nothing.
    tab.click(30, 30)
    tab.drag(30, 30, 30, 60)
    assert on_disk(tab, tmp_path, "b.jpg") is None and (tmp_path / "b.xml").exists()
    tab.look("proposals")
    offered, server.loop.generation = found(([0, 0, 99, 99], "cat", 0.99)), 5
    tab.page.reload()
    expect(tab("#objects button")).to_have_text(["cat", "cat60%", "cat30%"])

    tab.press("h", "Enter")
    expect(tab("#toast")).to_contain_text("hidden class")
    tab.press("]", "Enter")
    tab.shows("c.jpg")
    assert on_disk(tab, tmp_path, "b.jpg") == [["cat", 10, 40, 50, 80], ["cat", 70, 10, 110, 50]]


def test_no_edit_is_lost_silently(tmp_path, put, serve, new_tab, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    put(ONE_CAT | {"b.xml": "<annotation/>", "c.xml": "<annotation/>"})
    server = serve()
    tab = new_tab(server.address)
    tab.shows("a.jpg")
    with monkeypatch.context() as patch:  # a full disk, a hidden class, a quick step and a reload
        patch.setattr("os.fsync", full)
        tab.press("h")
        tab.drag(100, 10, 120, 30)
        tab.press("d")
        expect(tab("#banners")).to_contain_text("No space left")
        tab.page.reload()
        expect(tab("#saved")).to_have_text("Not saved")
        tab.look("full-disk")
    assert on_disk(tab, tmp_path, "a.jpg") == [["cat", 20, 20, 60, 60], ["cat", 100, 10, 120, 30]]

    other = new_tab(tab.page.url)
    other.shows("b.jpg")
    other.drag(10, 10, 30, 30)
    expect(tab(".box")).to_have_count(1)  # the first tab follows
    (tmp_path / "b.xml").write_text(f"<annotation>{CAT}{CAT}</annotation>")  # as another tool would
    tab.drag(50, 50, 70, 70)
    expect(tab("#banners")).to_contain_text("changed elsewhere")
    tab.look("conflict")
    tab.button("Keep mine")
    assert on_disk(tab, tmp_path, "b.jpg") == [["cat", 10, 10, 30, 30], ["cat", 50, 50, 70, 70]]

    server.stop()
    server.thread.join()
    tab.drag(100, 50, 120, 70)
    expect(tab("#banners")).to_contain_text("no longer running")
    tab.look("stopped")
    tab.page.goto(serve(urlsplit(server.address).port).address)
    tab.shows("a.jpg")
    assert len(on_disk(tab, tmp_path, "b.jpg")) == 3


def test_other_formats_broken_photos_and_videos(tmp_path, put, serve, new_tab, rng):
    table = "filename,class,xmin,ymin,xmax,ymax\nb.jpg,cat,10,20,50,60\n"
    put({"a & b.jpg": "no picture", "b.jpg": None, "labels.csv": table})
    with video_writer(tmp_path / "walk.mp4", 2) as write:
        for at in range(2):
            write(rng.integers(0, 255, (6, 8, 3), np.uint8).repeat(16, axis=0).repeat(16, axis=1), at / 2)
    tab = new_tab(serve().address)
    expect(tab("#notice")).to_contain_text("This photo cannot be read")
    tab.look("unreadable")
    tab.press("d")
    tab.shows("b.jpg")
    tab.drag(100, 10, 120, 30)
    expect(tab("dialog")).to_contain_text("labels.csv")
    tab.look("convert")
    assert (tmp_path / "labels.csv").exists()
    tab.button("Convert")
    expect(tab("#toast")).to_contain_text("Converted")
    assert (tmp_path / ".pliant/originals-1/labels.csv").read_text() == table
    tab.drag(100, 10, 120, 30)
    assert len(on_disk(tab, tmp_path, "b.jpg")) == 2
    tab.press("v", "1")
    expect(tab(".thumbnail")).to_have_count(4)
