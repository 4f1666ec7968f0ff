"""Train the proposer that the second stage starts from, on VOC2007 trainval and generated shapes.

    python tools/pretrain_proposer.py VOC2007 --steps 10000

It replaces `src/pliant/refinement/start.heads`; with `--go-on` it starts from that. A step is 10 tiles.
"""

import argparse

import numpy as np
from generated_shapes import KINDS, paste_shapes
from PIL import Image, ImageFilter

import pliant
from pliant.features import get_features
from pliant.features.resampling import Octaves
from pliant.io.storage import save_archive
from pliant.numerics import boxes
from pliant.refinement import decoding, losses, networks, windows
from pliant.refinement.heads import START_FILE, Heads, head_maps
from pliant.refinement.optimiser import Optimiser
from pliant.refinement.tape import Tape
from pliant.training.augmentation import Scene, Symmetry, visible_part

CLASSES = 20 + KINDS
WIDTH = 64
PHOTO_SIDE, TILE, TILES, RATE = 320, 256, 10, 0.0022
SYMMETRY = Symmetry((0.5, 0.2, 0.25))


class FirstWeights(Tape):
    """Layers that make their weights when they are first used, to suit what they are given."""

    def __init__(self, random):
        self.weights, self.random = {}, random
        super().__init__(self.weights)

    def standardise(self, maps, name):
        deviations = maps.value.std(axis=(0, 1, 2))
        self.weights[f"{name}.mean"] = maps.value.mean(axis=(0, 1, 2))
        self.weights[f"{name}.gain"] = 1 / (deviations + 0.2 * deviations.mean())
        return super().standardise(maps, name)

    def dense(self, cells, name, relu=False):
        outputs = {"classes": 1, "sides": 4}
        shape = cells.value.shape[3], outputs.get(name, WIDTH * (1 + relu))
        gain = 1.4 if "expand" in name else 0.1 if shape[1] <= 4 or "project" in name else 0.6
        self.weights.setdefault(name, self.random.normal(0, gain / shape[0] ** 0.5, shape).astype("f"))
        self.weights.setdefault(f"{name}.bias", np.full(shape[1], -3 * (name == "classes"), "f"))
        return super().dense(cells, name, relu)

    def depthwise(self, cells, name):
        taps = self.random.normal(0, 0.1, (5, 5, WIDTH)) + np.pad([[[0.7]]], [(2, 2), (2, 2), (0, 0)])
        self.weights.setdefault(name, taps.astype("f"))
        return super().depthwise(cells, name)


def shrunk(sample, names):
    picture = Image.open(sample.path).convert("RGB")
    zoom = PHOTO_SIDE / max(picture.size)
    picture = picture.resize([round(side * zoom) for side in picture.size], Image.Resampling.BILINEAR)
    return picture, losses.Truth(sample.boxes * zoom, np.searchsorted(names, sample.labels), sample.ignore)


def mosaic(photos):
    """Four photos at half their size, for small objects of real kinds."""
    half = PHOTO_SIDE // 2
    whole, truths = Image.new("RGB", (PHOTO_SIDE, PHOTO_SIDE), (windows.OUTSIDE,) * 3), []
    for (picture, truth), corner in zip(photos, [(0, 0), (half, 0), (0, half), (half, half)], strict=True):
        whole.paste(picture.reduce(2), corner)
        truths.append(truth._replace(boxes=truth.boxes / 2 + corner * 2))
    return whole, losses.Truth(*map(np.concatenate, zip(*truths, strict=True)))


def scene(data, random):
    """A photo or a mosaic, perhaps with shapes pasted on it, blurred or grainy."""

    def photo():
        picture, truth = data[int(random.integers(len(data)))]
        return picture.copy(), truth

    picture, truth = mosaic([photo() for _ in range(4)]) if random.random() < 0.25 else photo()
    if random.random() < 0.35:
        picture, truth = paste_shapes(picture, truth, photo()[0], random)
    if random.random() < 0.15:
        picture = picture.filter(ImageFilter.BoxBlur(random.uniform(0.3, 1.5)))
    pixels = np.asarray(picture)
    if random.random() < 0.25:
        grain = random.standard_normal((*pixels.shape[:2], 1), np.float32) * random.uniform(2, 10)
        pixels = np.clip(pixels + grain, 0, 255).astype(np.uint8)
    return Scene(0, Octaves.of(pixels), np.array(picture.size, float), 1.0, truth)


def colours(random):
    saturation = 0 if random.random() < 0.2 else random.uniform(0.4, 1.4)
    matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    matrix = matrix[random.permutation(3)] if random.random() < 0.15 else matrix
    matrix = matrix * np.exp(random.normal(-0.15, 0.3)) * (-1 if random.random() < 0.07 else 1)
    middle = 118 + random.normal(0, 22) + random.normal(0, 25 if random.random() < 0.2 else 4, 3)
    return np.column_stack([matrix, middle - 118 * matrix.sum(axis=1)]).astype(np.float32)


def tiles(scenes, random):
    pixels, truths = np.empty((TILES, TILE, TILE, 3), np.uint8), []
    for out in pixels:
        chosen, turn = scenes[random.integers(len(scenes))], SYMMETRY.draw(random)
        side = np.sqrt(chosen.size.prod()) * np.exp(random.uniform(-0.55, 0.5) + random.normal(0, 0.12, 2))
        corner = (chosen.size - side) * random.uniform(-0.1, 1.1, 2)
        window = np.concatenate([corner, corner + side])
        windows.cut(chosen.image, window, out, turn, colours(random))
        truth = visible_part(chosen.truth, window, 0.35)
        found = TILE * turn.boxes(windows.to_window(truth.boxes, window))
        truths.append(losses.Truth(found, truth.classes, truth.ignore | (boxes.sizes(found) < 6)))
    return pixels, truths


def train_proposer(weights, network, data, steps, random):
    """Named classes are learned beside "any object", the last one, so that the pyramid keeps things apart."""
    widened = {name: weights[name].repeat(CLASSES + 1, axis=-1) for name in ("classes", "classes.bias")}
    optimiser, cells = Optimiser(weights | widened, 0.9), decoding.anchors(TILE, TILE)
    scenes = [scene(data, random) for _ in range(200)]
    for step in range(steps):
        scenes = scenes[5:] + [scene(data, random) for _ in range(5)]
        pixels, truths = tiles(scenes, random)
        tape = Tape(optimiser.weights, recording=True)
        outputs = tape.run(networks.proposer, head_maps(network, pixels))
        logits, sides = decoding.flatten(outputs[::2]), decoding.flatten(outputs[1::2])
        anything = [truth._replace(classes=0 * truth.classes) for truth in truths]
        named, _, _ = losses.proposer_gradients(logits[..., :-1], sides, cells, truths, 1, 1)
        unnamed, pulls, total = losses.proposer_gradients(logits[..., -1:], sides, cells, anything, 1, 1)
        gradients = [some / max(total, 20) for some in (np.dstack([named, unnamed]) / 2, pulls)]
        rate = RATE * min((step + 1) / 30, 1, 1.4 * (1 - step / steps))
        optimiser.step(tape.backward(decoding.unflatten(gradients, outputs)), rate, 0.03)
    return optimiser.weights | {name: optimiser.weights[name][..., -1:] for name in widened}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("voc")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--go-on", action="store_true")
    options = parser.parse_args()
    samples, network = pliant.load_dataset(options.voc, "trainval"), get_features("mobilenet").network
    names = sorted(samples.classes)
    data = [shrunk(sample, names) for sample in samples]
    random, weights = np.random.default_rng(options.steps), Heads.pretrained(["object"]).proposer
    if not options.go_on:
        first, pixels = FirstWeights(random), tiles([scene(data, random) for _ in range(40)], random)[0]
        first.run(networks.proposer, head_maps(network, pixels))
        weights = first.weights
    weights = train_proposer(weights, network, data, options.steps, random)
    START_FILE.unlink()
    save_archive(START_FILE, "heads", 1, {name: value.astype(np.float16) for name, value in weights.items()})


if __name__ == "__main__":
    main()
