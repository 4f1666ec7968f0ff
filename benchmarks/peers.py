"""The peers, driven the way their users would drive them."""

import math
import os
import re
import subprocess
import tempfile
from pathlib import Path

import dlib
import numpy as np
from PIL import Image

import pliant
from pliant.evaluation import voc
from pliant.io.images import read_image
from pliant.numerics import boxes

DLIB_WINDOW = 80


def ffld2_seconds(program: Path, model: Path, voc_folder: Path, names: list[str], threads: int) -> float:
    """Seconds an image by FFLD2's own clock, which leaves out its start-up. It scans 5 levels an octave."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("JPEGImages", "Annotations"):
            Path(folder, name).symlink_to((voc_folder / name).resolve())
        listing = Path(folder, "ImageSets", "Main", "test.txt")
        listing.parent.mkdir(parents=True)
        listing.write_text("".join(f"{name}\n" for name in names))
        output = subprocess.run(
            [program.resolve(), "-m", model.resolve(), "-n", "bicycle", listing],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": str(threads)},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
    return int(re.findall(r"\((\d+) ms\)", output)[-1]) / 1000 / len(names)


def rescaled(path: Path, scale: float) -> np.ndarray:
    picture = Image.fromarray(read_image(path))
    return np.array(
        picture.resize((round(picture.width * scale), round(picture.height * scale)), Image.BILINEAR)
    )


def train_dlib(data: pliant.Dataset, label: str, threads: int):
    """dlib's HOG detector with C = 5 and the scale of its images, or None if it refuses the boxes.

    Images are rescaled so that small objects fill its window. It aborts on boxes far from the mean shape,
    and its Python API has no ignore flag, so the boxes go through an imglab file.
    """
    objects = np.concatenate([one.boxes[(one.labels == label) & ~one.ignore] for one in data])
    scale = DLIB_WINDOW / np.quantile(boxes.sizes(objects), 0.05)
    aspect = np.divide(*boxes.sides(objects).mean(axis=0))
    options = dlib.simple_object_detector_training_options()
    options.C, options.num_threads, options.add_left_right_image_flips = 5, threads, True
    options.upsample_limit = 0
    with tempfile.TemporaryDirectory() as folder:
        for number, one in enumerate(data):
            Image.fromarray(rescaled(one.path, scale)).save(Path(folder, f"{number}.bmp"))
        for tolerance in (1.6, 1.4, 1.25, 1.1):
            lines = []
            for number, one in enumerate(data):
                lines.append(f"<image file='{number}.bmp'>")
                for box, ignore in zip(
                    one.boxes[one.labels == label], one.ignore[one.labels == label], strict=True
                ):
                    (left, top), (width, height) = box[:2] * scale, boxes.sides(box) * scale
                    odd = abs(math.log(width / height / aspect)) > math.log(tolerance)
                    flag = " ignore='1'" * bool(ignore or odd or width * height < (0.9 * DLIB_WINDOW) ** 2)
                    place = f"top='{top:.0f}' left='{left:.0f}' width='{width:.0f}' height='{height:.0f}'"
                    lines.append(f"<box {place}{flag}/>")
                lines.append("</image>")
            Path(folder, "boxes.xml").write_text(f"<dataset><images>{''.join(lines)}</images></dataset>")
            try:
                dlib.train_simple_object_detector(f"{folder}/boxes.xml", f"{folder}/model.svm", options)
            except RuntimeError:
                continue
            return dlib.fhog_object_detector(f"{folder}/model.svm"), scale
    return None


def dlib_ap(detector, scale: float, data: pliant.Dataset, label: str) -> float:
    scores, outcomes, objects = [], [], 0
    for one in data:
        found, own_scores, _ = detector.run(rescaled(one.path, scale), 0, -1.0)
        corners = (
            np.reshape([[r.left(), r.top(), r.right() + 1, r.bottom() + 1] for r in found], (-1, 4)) / scale
        )
        own = one.labels == label
        scores += own_scores
        outcomes += voc.match(corners, one.boxes[own], one.ignore[own]).tolist()
        objects += np.sum(own & ~one.ignore)
    return voc.average_precision(np.array(scores), np.array(outcomes), objects)
