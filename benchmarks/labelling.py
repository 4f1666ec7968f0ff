"""How quick `pliant label` is, and how much work it saves. It needs the `test` extra, and chromium on PATH.

python benchmarks/labelling.py page PHOTOS        # a labelled set: the source of the large folders
python benchmarks/labelling.py loop PHOTOS        # a labelled set of 50 photos
python benchmarks/labelling.py effort SET...      # the simulated user
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import sync_playwright

import pliant
from pliant.datasets.writers import write_voc
from pliant.labelling import models
from pliant.labelling.choosing import Scoreboard
from pliant.labelling.files.base import boxes_of
from pliant.labelling.folder import PhotoFolder
from pliant.labelling.found import DRAWING_COST, NOTHING, actions, unclaimed
from pliant.labelling.loop import Loop
from pliant.labelling.models import FullTrainer, QuickTrainer, Searcher
from pliant.numerics.blas import one_blas_thread

QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]
EDITABLE = "[data-action=fit]:enabled"
# From a key or a click to the first frame that shows the other photo with its boxes.
TIME_A_STEP = """async (selector) => {
  const name = () => document.getElementById("name").textContent, before = name(), start = performance.now();
  document.querySelector(selector).click();
  while (name() === before || document.querySelector("[data-action=fit]").disabled)
    await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""


def cpu(process):
    return sum(process.cpu_times()[:2])


@contextmanager
def labelling(folder, browser):
    page, start = browser.new_page(viewport={"width": 1280, "height": 900}), time.perf_counter()
    page.set_default_timeout(600_000)
    command = [sys.executable, "-m", "pliant", "label", folder, "--no-browser"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            page.goto(server.stdout.readline())
            yield page, lambda: f"{time.perf_counter() - start:.1f} s ({cpu(server):.1f} s of CPU)", server
        finally:
            page.close()
            server.kill()


def time_page(samples, scratch):
    many, large = scratch / "many", scratch / "large"
    many.mkdir()
    large.mkdir()
    first, random = samples[0], np.random.default_rng(0)
    for number in range(10_000):
        os.link(
            shutil.copy(first.path, scratch) if not number else scratch / first.path.name,
            many / f"{number}.jpg",
        )
    for number, sample in enumerate(samples[:30]):
        photo = Image.open(sample.path).convert("RGB")
        grain = random.integers(0, 8, (3000, 4000, 3), np.uint8)  # as costly to decode as a camera's
        pixels = np.minimum(np.asarray(photo.resize((4000, 3000))), 248) + grain
        Image.fromarray(pixels).save(path := large / f"{number:02}.jpg", quality=92)
        if number >= 15:
            boxes = sample.boxes * np.tile(np.divide((4000, 3000), photo.size), 2)
            write_voc(path.with_suffix(".xml"), path, (4000, 3000), boxes, sample.labels)

    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in QUIET]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for kind in ("unlabelled", "labelled"):
            with labelling(many, browser) as (page, elapsed, _):
                page.wait_for_selector("#picture img")
                shown = elapsed()
                page.wait_for_selector(EDITABLE)
                print(f"10,000 {kind} photos: the first shows after {shown}, editable after {elapsed()}")
            write_voc(scratch / "boxes.xml", "", Image.open(first.path).size, first.boxes, first.labels)
            for number in range(10_000 * (kind == "unlabelled")):
                os.link(scratch / "boxes.xml", many / f"{number}.xml")

        with labelling(large, browser) as (page, _, server):
            page.wait_for_selector("#model :text('Full model').busy, #model :text('Quick model').busy")
            steps = {"Next photo": ["[data-action=following]"] * 7}
            steps["A photo that was not foreseen"] = [f".thumbnail[title^='{at}']" for at in range(10, 26, 3)]
            for title, selectors in steps.items():
                times, busy, before = [], 0, cpu(server)
                for selector in selectors:
                    page.wait_for_timeout(1500)
                    busy += page.locator("#model .busy").count() > 0
                    page.evaluate("document.querySelector('.thumbnail.chosen').scrollIntoView()")
                    page.wait_for_selector(selector)
                    times.append(page.evaluate(TIME_A_STEP, selector))
                spent = 1000 * (cpu(server) - before) / len(times)
                print(f"{title}, 12 megapixels: median {np.median(times):.0f} ms, at most {max(times):.0f}")
                print(f"    training ran in {busy} of {len(times)}; {spent:.0f} ms of CPU a step")


def time_loop(samples, scratch):
    for number, sample in enumerate(samples[:50]):
        shutil.copy(sample.path, scratch / f"{number:02}{sample.path.suffix}")
    folder = PhotoFolder(scratch)
    folder.read_labels()
    photos = list(folder.photos.values())

    def review(number):
        version = folder.open(photos[number])[1].version
        folder.save(photos[number], boxes_of(samples[number]), "reviewed", version, "benchmark")

    def spent():
        # The children are multiprocessing's tracker, the searcher, and the two trainers.
        return np.array([cpu(child) for child in psutil.Process().children()] + [0] * 4)[1:4]

    def report(goals):
        start, before = time.perf_counter(), spent()
        while goals:
            time.sleep(0.05)
            if error := loop.notice or loop.quick.error or loop.full.error:
                sys.exit(error)
            for title in [title for title, reached in goals.items() if reached()]:
                seconds = "searching {:.1f}, quick {:.1f}, full {:.1f}".format(*spent() - before)
                print(f"{title}: {time.perf_counter() - start:.1f} s (CPU: {seconds})", flush=True)
                del goals[title]

    def models_know(count, when):
        trainings = {"quick": loop.quick, "full": loop.full}
        report(
            {
                f"The {name} model {when}": lambda own=own: own.photos == count
                for name, own in trainings.items()
            }
        )

    with Loop(folder) as loop:
        report({"Ready": loop.started.is_set})
        time.sleep(3)  # the first photo takes a person longer
        review(0)
        report({"First proposals after the first reviewed photo": lambda: loop.propose(photos[1])})
    last = len(photos) - 1
    for number in range(1, last):
        review(number)
    with Loop(folder) as loop:
        models_know(last, f"from a start with {last} reviewed photos")
        review(last)
        models_know(last + 1, "after one more")


def simulate(samples, quick_at, full_at):
    """The actions on each photo: of drawing all, of fixing proposals, and of that with "more like mine"."""
    searcher = Searcher(None, [sample.path for sample in samples[:: len(samples) // 8 + 1]], b"", {})
    name, state, _ = searcher.describe()
    quick, full, board, rows = QuickTrainer(state), FullTrainer(name, {}), Scoreboard(), []
    for seen, sample in enumerate(samples):
        if seen in quick_at:
            searcher.use("quick", quick.train(samples[:seen])[0])
        if seen in full_at:
            searcher.use("full", full.train(samples[:seen], [])[0])
        search = searcher.search(sample.path)
        _, found, threshold = board.choose(search)
        found = found.above(threshold)
        board.add(search, sample)
        rows.append([actions(NOTHING, sample), actions(found, sample), with_similar(searcher, found, sample)])
    return np.array(rows)


def with_similar(searcher, found, sample):
    """As on the page: of a class without proposals, two drawn boxes propose the others."""
    drawn = np.zeros(len(sample.boxes), bool)
    for label in sorted(set(sample.labels) - set(found.labels)):
        own = np.flatnonzero((sample.labels == label) & ~sample.ignore)[:2]
        if len(own) == 2:
            drawn[own] = True
            similar = searcher.similar(pliant.Sample(sample.path, sample.boxes[own], sample.labels[own]))
            found = found.joined(unclaimed(similar, np.vstack([found.boxes, sample.boxes[drawn]])))
    rest = pliant.Sample(sample.path, sample.boxes[~drawn], sample.labels[~drawn], sample.ignore[~drawn])
    return DRAWING_COST * drawn.sum() + actions(found, rest)


def effort(sets, quick_at, full_at):
    print("Actions over those of drawing all: proposals alone, with more like mine, and its second half")
    shares, models.AFRESH_GROWTH = [], 50  # to save time, the full model only ever goes on
    for path in sets:
        start, data = time.process_time(), list(pliant.load_dataset(path))[:50]
        with one_blas_thread():
            rows = simulate(
                [data[at] for at in np.random.default_rng(0).permutation(len(data))], quick_at, full_at
            )
        whole, late = rows.sum(axis=0), rows[len(rows) // 2 :].sum(axis=0)
        shares.append([whole[1] / whole[0], whole[2] / whole[0], late[2] / late[0]])
        print(
            path,
            f"{whole[0]} actions",
            np.round(shares[-1], 2),
            f"{time.process_time() - start:.0f} s of CPU",
            flush=True,
        )
    print("mean", np.mean(shares, axis=0).round(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["page", "loop", "effort"])
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--quick-at", nargs="*", type=int, default=[1, 2, 4, 6, 9, 13, 18, 24, 31, 40])
    parser.add_argument("--full-at", nargs="*", type=int, default=[9, 24])
    options = parser.parse_args()
    if options.part == "effort":
        return effort(options.sets, options.quick_at, options.full_at)
    with tempfile.TemporaryDirectory() as scratch:
        samples = list(pliant.load_dataset(options.sets[0]))
        (time_page if options.part == "page" else time_loop)(samples, Path(scratch))


if __name__ == "__main__":
    main()
