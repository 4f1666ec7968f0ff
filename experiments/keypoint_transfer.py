"""PCK on PF-WILLOW: every ordered pair of whole images within a folder.

python -m experiments.keypoint_transfer PF_WILLOW [--methods coarse-to-fine,who,hog]
"""

import argparse
from itertools import permutations
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

import pliant
from pliant.evaluation.keypoints import keypoint_accuracy

TUNED_ON = ("car", "duck")


def accuracy(folder, method):
    files = sorted(folder.glob("*.png"))
    examples = [(Image.open(file), loadmat(file.with_suffix(".mat"))["pts_coord"].T) for file in files]
    scores = []
    for (source, points), (target, truth) in permutations(examples, 2):
        if method == "no flow":
            found = points * target.size / source.size
        else:
            found = pliant.align(source, target, method=method).transfer(points)
        scores.append(keypoint_accuracy(found, truth))
    return np.mean(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pf_willow", type=Path)
    parser.add_argument("--methods", default="who,hog,coarse-to-fine")
    options = parser.parse_args()
    folders = sorted({file.parent for file in options.pf_willow.glob("*/*.mat")})
    tuned = np.array([folder.name.startswith(TUNED_ON) for folder in folders])
    print("| Method | All | Cars and ducks | The rest |\n| --- | --- | --- | --- |")
    for method in ["no flow", *options.methods.split(",")]:
        scores = np.array([accuracy(folder, method) for folder in folders])
        print(
            f"| {method} | {scores.mean():.3f} | {scores[tuned].mean():.3f} | {scores[~tuned].mean():.3f} |"
        )


if __name__ == "__main__":
    main()
