"""PCK on PF-WILLOW: every ordered pair of whole images within a folder.

python -m experiments.keypoint_transfer PF_WILLOW [--methods coarse-to-fine,who,hog,nearest] [--features F]
"""

import argparse
from itertools import permutations
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

import pliant
from pliant.alignment import voting
from pliant.alignment.grids import unit_rows
from pliant.evaluation.keypoints import keypoint_accuracy
from pliant.features import get_features
from pliant.io.images import read_image

TUNED_ON = ("car", "duck")


def nearest_cells(source, target, points, features, side=64):
    """Each point goes to the target's cell that is most like its own, with no regard for its neighbours."""
    features = features.fitted([source, target]).detailed(voting.CELLS)
    own, others = (
        features.sample(features.prepare(read_image(image)), (0, 0, *image.size), side, side)
        for image in (source, target)
    )
    x, y = (points / source.size * side).astype(int).clip(0, side - 1).T
    rows, columns = np.divmod((own[y, x] @ unit_rows(others).T).argmax(axis=1), side)
    return (np.column_stack([columns, rows]) + 0.5) / side * target.size


def accuracy(folder, method, features):
    files = sorted(folder.glob("*.png"))
    examples = [(Image.open(file), loadmat(file.with_suffix(".mat"))["pts_coord"].T) for file in files]
    scores = []
    for (source, points), (target, truth) in permutations(examples, 2):
        if method == "no flow":
            found = points * target.size / source.size
        elif method == "nearest":
            found = nearest_cells(source, target, points, features)
        else:
            found = pliant.align(source, target, features, method=method).transfer(points)
        scores.append(keypoint_accuracy(found, truth))
    return np.mean(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pf_willow", type=Path)
    parser.add_argument("--methods", default="who,hog,coarse-to-fine")
    parser.add_argument("--features", default="hog")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    features = get_features(options.features, options.device)
    folders = sorted({file.parent for file in options.pf_willow.glob("*/*.mat")})
    tuned = np.array([folder.name.startswith(TUNED_ON) for folder in folders])
    print("| Method | All | Cars and ducks | The rest |\n| --- | --- | --- | --- |")
    for method in ["no flow", *options.methods.split(",")]:
        scores = np.array([accuracy(folder, method, features) for folder in folders])
        print(
            f"| {method} | {scores.mean():.3f} | {scores[tuned].mean():.3f} | {scores[~tuned].mean():.3f} |"
        )


if __name__ == "__main__":
    main()
