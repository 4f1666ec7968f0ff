"""Both tables of the alignment poster: pose AP of every distance.

python -m experiments.pose_retrieval VOC2007 [--eth80 FOLDER] [--classes dog,cow] [--distances pose,hog]
"""

import argparse
from pathlib import Path

import numpy as np

import pliant
from pliant.evaluation.retrieval import retrieval_ap
from pliant.retrieval.distances import DISTANCES

POSES = {"left", "right", "frontal", "rear"}
JITTER = 0.12


def posed_boxes(data, label):
    """Paths, boxes and poses of the whole, non-difficult objects of a class that have a pose tag."""
    found = [
        (sample.path, sample.boxes[i], sample.poses[i])
        for sample in data
        for i in np.flatnonzero((sample.labels == label) & ~sample.ignore & ~sample.truncated)
        if sample.poses[i].lower() in POSES
    ]
    paths, boxes, poses = zip(*found, strict=True)
    return paths, np.array(boxes), poses


def jittered(boxes):
    """Each edge moved by up to JITTER of the box's side, as a detector's are."""
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return boxes + np.random.default_rng(0).uniform(-JITTER, JITTER, boxes.shape) * sides


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("--eth80", type=Path, help="a folder with one subfolder for each viewpoint")
    parser.add_argument("--split", default="test")
    parser.add_argument("--classes", default="horse,cat,car")
    parser.add_argument("--distances", default=",".join(DISTANCES))
    parser.add_argument("--features", default="hog")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    names = options.distances.split(",")

    def scores(images, boxes, poses):
        matrices = pliant.distance_matrices(
            images, boxes, distances=names, features=options.features, jobs=options.jobs
        )
        return [100 * retrieval_ap(matrices[name], poses) for name in names]

    data = pliant.load_dataset(options.voc, options.split)
    sets = {label: posed_boxes(data, label) for label in options.classes.split(",")}
    print(", ".join(f"{label}: {len(paths)} boxes" for label, (paths, _, _) in sets.items()), end="\n\n")
    columns = {}
    for prefix, move in (("", np.asarray), ("jittered ", jittered)):
        each = {
            prefix + label: scores(paths, move(boxes), poses) for label, (paths, boxes, poses) in sets.items()
        }
        columns |= {**each, prefix + "mean": np.mean(list(each.values()), axis=0)}
    if options.eth80:
        images = sorted(options.eth80.glob("*/*.png"))
        columns["eth80-cars"] = scores(images, None, [image.parent.name for image in images])

    print("| Distance |", " | ".join(columns), "|")
    print("| --- " * (1 + len(columns)) + "|")
    for row, name in enumerate(names):
        print(f"| `{name}` |", " | ".join(f"{values[row]:.1f}" for values in columns.values()), "|")


if __name__ == "__main__":
    main()
