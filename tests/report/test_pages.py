import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import pliant
from pliant.io.images import read_image

HOSTILE = '</script><b id="x">$1$ & "fish"'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def check_safe_and_self_contained(self):
        assert HOSTILE in self.text and not any(one.get("id") == "x" for one in self.all("b"))
        links = [value for _, one in self.tags for key, value in one.items() if key in ("src", "href")]
        assert links and all(link.startswith("data:") for link in links)


@pytest.fixture(scope="module")
def detector(demo_folder):
    trained = pliant.load(demo_folder / "fish.pliant")
    return replace(trained, models=(replace(trained.models[0], label=HOSTILE),))


def test_the_report_shows_forgotten_and_wrong_labels(detector, demo_folder, tmp_path):
    first, second, third = pliant.load_dataset(demo_folder / "scenes" / "test")[:3]
    data = pliant.Dataset(
        [
            pliant.Sample(first.path, first.boxes, [HOSTILE] * len(first.boxes)),
            pliant.Sample(second.path),
            pliant.Sample(third.path, [[0, 0, 3, 240]], [HOSTILE]),
        ]
    )
    result = pliant.evaluate(detector, data, "coco")
    pliant.write_report(result, tmp_path / "r.html", title=HOSTILE)
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    page.check_safe_and_self_contained()
    assert f"{100 * result.mean_ap:.1f}" in page.text and "AP75" in page.text
    assert ": no label here" in page.text and "not found at any threshold" in page.text
    assert len(page.all("img")) == len(result.misses) + len(result.false_positives)
    x, _ = page.all("polyline")[0]["points"].split()[-1].split(",")
    assert float(x) / 200 == pytest.approx(result.curves[HOSTILE].recall[-1], abs=1e-3)


def test_the_model_page_holds_every_flow(detector, tmp_path):
    pliant.write_model_page(detector, tmp_path / "m.html")
    page = Page((tmp_path / "m.html").read_text("utf-8"))
    page.check_safe_and_self_contained()
    shown = [one["data-moves"].split() for one in page.all("canvas") if "data-swings" not in one]
    flows = [flow for component in detector.models[0].components for flow in component.flows]
    for moves, flow in zip(shown, flows, strict=True):
        assert np.allclose(np.array(moves, float), flow.ravel(), atol=0.006)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_paints_the_deformations(detector, tmp_path):
    path = tmp_path / "m.html"
    pliant.write_model_page(detector, path)
    probe = """<script>addEventListener("load", () => {
        const pictures = [...document.querySelectorAll("canvas")].map((canvas) => canvas.toDataURL());
        document.body.innerHTML = `distinct ${new Set(pictures).size} of ${pictures.length}`;
    })</script>"""
    path.write_text(path.read_text("utf-8") + probe, "utf-8")
    flags = (
        "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    )
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        path.as_uri(),
    ]
    body = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    distinct, count = map(int, re.search(r"distinct (\d+) of (\d+)", body).groups())
    assert distinct == count > 2


def test_drawing_leaves_the_image_alone(detector, demo_folder):
    pixels = np.array(read_image(demo_folder / "scenes" / "train" / "scene-000.jpg"))
    before, found = pixels.copy(), detector.detect(pixels)
    assert np.array_equal(pliant.draw(pixels, found[:0]), before)
    assert not np.array_equal(pliant.draw(pixels, found), before) and np.array_equal(pixels, before)
