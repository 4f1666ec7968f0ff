"""Estimate the background statistics that ship in the package.

python tools/estimate_background.py VOC2007
"""

import argparse

import numpy as np

import pliant
from pliant.features import get_features
from pliant.features.whitening import STATISTICS_FILE, Whitening
from pliant.io.images import read_image
from pliant.io.storage import save_archive

IMAGES = 300
CELL_SIZES = (4, 5.7, 8, 11.3)


def main(folder: str) -> None:
    features = get_features("colour")
    samples = list(pliant.load_dataset(folder, split="train"))
    maps = []
    for count, index in enumerate(np.random.default_rng(0).choice(len(samples), IMAGES, replace=False)):
        pixels = read_image(samples[index].path)
        height, width = pixels.shape[:2]
        cell = CELL_SIZES[count % len(CELL_SIZES)]
        box = (0, 0, width, height)
        maps.append(features.sample(features.prepare(pixels), box, round(height / cell), round(width / cell)))
    whitening = Whitening.estimate(maps)
    # The world's statistics are those of its mirror image.
    order = features.mirror(np.arange(features.channels)[None, None])[0, 0]
    mirrored = whitening.covariances[:, ::-1][:, :, order][..., order]
    content = {
        "mean": (whitening.mean + whitening.mean[order]) / 2,
        "covariances": ((whitening.covariances + mirrored) / 2).astype(np.float16),
        "source": f"{IMAGES} images of PASCAL VOC 2007 train (Everingham et al.)",
    }
    save_archive(STATISTICS_FILE, "statistics", 1, content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc")
    main(parser.parse_args().voc)
