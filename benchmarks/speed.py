"""Speed and memory of everything that users call, beside the peers. Run it on an idle machine.

python benchmarks/speed.py DATA [--voc VOC2007] [--ffld2 TEST_PROGRAM BICYCLE_MODEL] [--only hog,...]

DATA holds voc2007-bicycle, raccoon, chess and cards. Trained models are kept in --work, so a second run is
short. --backbones names models of the VOC classes, as experiments/backbones.py leaves them.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import dlib
import numpy as np
import peers
import stages
from PIL import Image

import pliant
from pliant.io.images import read_image


def fastest(function, repeats=3):
    """Seconds of the best of a few runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def command(*words, **environment):
    """Seconds and peak megabytes of one `pliant` command."""
    # A go-between, because a child's peak memory starts from its parent's.
    measure = (
        "import resource, subprocess, sys, time; t = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    line = [sys.executable, "-c", measure, sys.executable, "-m", "pliant", *map(str, words)]
    return tuple(map(float, subprocess.check_output(line, env=os.environ | environment).split()))


class Benchmarks:
    def __init__(self, arguments):
        self.arguments, self.work, self.bicycles = (
            arguments,
            arguments.work,
            arguments.data / "voc2007-bicycle",
        )
        self.work.mkdir(parents=True, exist_ok=True)
        self.photos = [one.path for one in pliant.load_dataset(self.bicycles, "test")][::4]

    def model(self, name):
        path = self.work / f"{name}.pliant"
        if not path.exists():
            if name == "bicycle":
                pliant.train(pliant.load_dataset(self.bicycles, "trainval"), [name], features="hog").save(
                    path
                )
            else:
                pliant.train(pliant.load_dataset(self.arguments.data / name), features="colour").save(path)
        return path

    def each(self, detector, images, **options):
        return fastest(lambda: [detector.detect(image, **options) for image in images]) / len(images)

    def hog(self):
        pixels = np.array(Image.open(self.photos[0]).resize((496, 376)))
        cv2.setNumThreads(1)
        descriptor = cv2.HOGDescriptor((496, 376), (16, 16), (8, 8), (8, 8), 9)
        ours, theirs = (
            fastest(lambda: pliant.hog(pixels), 200),
            fastest(lambda: descriptor.compute(pixels), 200),
        )
        yield (
            "`pliant.hog`, 496×376",
            f"{1e3 * ours:.2f} ms",
            f"{theirs / ours:.1f}× OpenCV ({1e3 * theirs:.2f} ms)",
        )

    def one_class(self):
        detector = pliant.load(self.model("bicycle"))
        # FFLD2's pyramid starts where roots have 8-pixel cells.
        same = {
            "size_range": (8 * min(one.side for one in detector.models[0].components), 1000),
            "levels_per_octave": 5,
        }
        for jobs in (1, 2):
            names = [path.stem for path in self.photos]
            theirs = self.arguments.ffld2 and peers.ffld2_seconds(
                *self.arguments.ffld2, self.bicycles, names, jobs
            )
            for mode, exact in (("default", False), ("exact", True)):
                work = lambda exact=exact, jobs=jobs: list(  # noqa: E731
                    pliant.detect_files(detector, self.photos, jobs=jobs, exact=exact, **same)
                )
                ours = fastest(work) / len(self.photos)
                ratio = f"{theirs / ours:.1f}× FFLD2 ({1e3 * theirs:.0f} ms)" if theirs else ""
                yield f"One class, {mode}, {jobs} thread(s)", f"{1e3 * ours:.1f} ms", ratio
        yield (
            "One class, its own size range, 1 thread",
            f"{1e3 * self.each(detector, self.photos, jobs=1):.1f} ms",
            "",
        )

    def many_classes(self):
        detector = pliant.load("voc2007-hog")
        one = self.each(pliant.load(self.model("bicycle")), self.photos, jobs=1, size_range=(70, 1000))
        every = self.each(detector, self.photos, jobs=1, size_range=(70, 1000))
        yield "20 classes from 70 px, 1 thread", f"{1e3 * every:.0f} ms", f"{every / one:.1f}× one class"
        yield (
            "20 classes, own size ranges, 1 thread",
            f"{1e3 * self.each(detector, self.photos, jobs=1):.0f} ms",
            "",
        )

    def beside_dlib(self):
        for name in ("chess", "cards"):
            detector, data = pliant.load(self.model(name)), pliant.load_dataset(self.arguments.data / name)
            paths, files = [one.path for one in data.for_evaluation()][:10], []
            for label in detector.classes:
                files.append(self.work / f"{name}-{label}.svm")
                if not files[-1].exists():  # only its speed matters here, so a few images do
                    few = [one for one in data.for_training() if label in one.labels][:3]
                    peers.train_dlib(pliant.Dataset(few), label, threads=2)[0].save(str(files[-1]))
            theirs = [dlib.fhog_object_detector(str(file)) for file in files]
            scale = peers.DLIB_WINDOW / min(model.size_range[0] for model in detector.models)
            images = [peers.rescaled(path, scale) for path in paths]
            apart = fastest(lambda: [one(image) for image in images for one in theirs], 1) / len(paths)  # noqa: B023
            run_multiple = dlib.fhog_object_detector.run_multiple
            joint = fastest(lambda: [run_multiple(theirs, image) for image in images], 1) / len(paths)  # noqa: B023
            ours = self.each(detector, [read_image(path) for path in paths], jobs=1)
            ratio = f"{apart / ours:.1f}× dlib ({1e3 * apart:.0f} ms), {joint / ours:.1f}× its `run_multiple`"
            yield f"{name}, {len(theirs)} classes, 1 thread", f"{1e3 * ours:.0f} ms", ratio

    def video(self):
        path, frames = self.work / "720p.mp4", 300
        if not path.exists():
            with av.open(path, "w") as file:
                stream = file.add_stream("libx264", rate=30, width=1280, height=720)
                for frame in range(frames):
                    scene = Image.open(self.photos[frame // 30]).convert("RGB").resize((1400, 900))
                    left = 4 * (frame % 30)
                    file.mux(
                        stream.encode(av.VideoFrame.from_image(scene.crop((left, 90, left + 1280, 810))))
                    )
                file.mux(stream.encode())
        seconds, _ = command("detect", self.model("bicycle"), path, "--min-size", 80, "--jobs", 2)
        yield "720p video from 80 px, 2 threads, whole command", f"{frames / seconds:.0f} frames/s", ""

    def large_photo(self):
        detector, mosaic = pliant.load(self.model("bicycle")), Image.new("RGB", (6000, 4000))
        for at, (y, x) in enumerate(np.ndindex(11, 12)):
            mosaic.paste(
                Image.open(self.photos[at % len(self.photos)]).resize((500, 375)), (500 * x, 375 * y)
            )
        for width, height in ((3000, 2000), (6000, 4000)):
            path = self.work / f"{width}.jpg"
            mosaic.crop((0, 0, width, height)).save(path, quality=90)
            seconds, megapixels = self.each(detector, [path], jobs=2), width * height / 1e6
            _, memory = command("detect", self.model("bicycle"), path)
            yield (
                f"{megapixels:.0f}-megapixel photo, 2 threads",
                f"{seconds:.2f} s, {memory:.0f} MB",
                f"{1e3 * seconds / megapixels:.0f} ms a megapixel",
            )

    def folder(self):
        runs = {}
        for count, jobs in ((500, 1), (500, 2), (5000, 1), (5000, 2)):
            with tempfile.TemporaryDirectory() as folder:
                for number in range(count):
                    Path(folder, f"{number}.jpg").symlink_to(self.photos[number % len(self.photos)].resolve())
                runs[count, jobs] = seconds, memory = command(
                    "detect", self.model("bicycle"), folder, "--jobs", jobs
                )
            ratio = f"{runs[count, 1][0] / seconds:.2f}× one thread" if jobs == 2 else ""
            yield (
                f"{count} images, {jobs} thread(s), whole command",
                f"{seconds:.1f} s, {memory:.0f} MB",
                ratio,
            )

    def training(self):
        folders = {"the bicycle set": self.bicycles, "VOC2007": self.arguments.voc}
        for name, folder in ((name, folder) for name, folder in folders.items() if folder):
            options = "--split", "trainval", "--classes", "bicycle", "--features", "hog", "--jobs", 2
            seconds, memory = command("train", folder, *options, "-o", self.work / f"{folder.name}.pliant")
            yield f"Training one class on {name}, 2 threads", f"{seconds:.0f} s, {memory:.0f} MB", ""

    def distances(self):
        images = [read_image(path) for path in self.photos] * 6
        one, two = (
            fastest(lambda jobs=jobs: pliant.distance_matrix(images, jobs=jobs), 2) for jobs in (1, 2)
        )
        yield (
            f"`distance_matrix` of {len(images)} images, 2 threads",
            f"{two:.2f} s",
            f"{one / two:.2f}× one thread",
        )

    def other_commands(self):
        model, (first, second) = self.model("bicycle"), self.photos[:2]
        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder, "bicycles.index")
            lines = {
                "`check`, 523 images": ("check", self.bicycles),
                "`evaluate` with a report, 200 images": (
                    "evaluate",
                    model,
                    self.bicycles,
                    "--report",
                    f"{folder}/a.html",
                ),
                "`inspect` to a page": ("inspect", model, "-o", f"{folder}/b.html"),
                "`align`, two photos": ("align", first, second, "-o", f"{folder}/c.png"),
                "`index`, the boxes of 523 images": ("index", self.bicycles, "-o", index),
                "`search` in them": ("search", index, first),
            }
            for name, words in lines.items():
                seconds, memory = min(command(*words) for _ in range(2))
                yield f"{name}, whole command", f"{seconds:.1f} s, {memory:.0f} MB", ""

    def backbones(self):
        images = [Image.open(path).convert("RGB") for path in self.photos[:20]]  # never cached
        hog = self.each(pliant.load("voc2007-hog"), images, jobs=2)
        yield "hog, one photo, 2 threads", f"{1e3 * hog:.0f} ms", ""
        for model in self.arguments.backbones:
            detector = pliant.load(model)
            name, seconds = detector.features.name, self.each(detector, images, jobs=2)
            yield (
                f"{name}, one photo, 2 threads",
                f"{1e3 * seconds:.0f} ms",
                f"{seconds / hog:.1f}× HOG's time",
            )
            with tempfile.TemporaryDirectory() as empty:
                detecting = "detect", model, *self.photos, "-o", f"{empty}/found.jsonl"
                training = (
                    "train",
                    self.arguments.data / "raccoon",
                    "--features",
                    name,
                    "-o",
                    f"{empty}/model",
                )
                for work, words in (
                    (f"{len(self.photos)} photos", detecting),
                    ("training raccoon", training),
                ):
                    seconds, memory = command(*words, "--jobs", 2, PLIANT_CACHE=empty)
                    yield f"{name}, {work}, 2 threads, whole command", f"{seconds:.1f} s, {memory:.0f} MB", ""

    def stages(self):
        yield from stages.beside_limits(pliant.load(self.model("bicycle")), self.photos, fastest)

    def start_up(self):
        detect = "detect", self.model("bicycle"), self.photos[0]
        yield "`pliant --help`", f"{min(command('--help')[0] for _ in range(3)):.2f} s", ""
        yield "`pliant detect`, one photo", f"{min(command(*detect)[0] for _ in range(3)):.2f} s", ""
        with tempfile.TemporaryDirectory() as empty:
            yield "The same, compiling its kernels", f"{command(*detect, NUMBA_CACHE_DIR=empty)[0]:.1f} s", ""


def main() -> None:
    every = "hog,one_class,many_classes,beside_dlib,video,large_photo,folder,training,distances,start_up"
    every += ",other_commands,backbones,stages"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--voc", type=Path)
    parser.add_argument("--ffld2", type=Path, nargs=2)
    parser.add_argument("--backbones", type=Path, nargs="*", default=[])
    parser.add_argument("--only", default=every, help=every)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    logging.getLogger("pliant").setLevel(logging.ERROR)
    benchmarks = Benchmarks(arguments)
    print("| Work | Measured | Ratio |\n| --- | --- | --- |")
    for name in arguments.only.split(","):
        for row in getattr(benchmarks, name)():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
