"""Speed of the flow solver beside gco-wrapper's, of `align`, of `distance_matrix` on threads, and of search.

python -m benchmarks.alignment VOC2007 [--parts solver,align,threads,search]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image

import pliant
from experiments.pose_retrieval import POSES
from experiments.solver_comparison import image_costs, timed
from pliant.retrieval.crops import take
from pliant.retrieval.index import SHORTLIST

REACH, GALLERY, QUERIES = 6, 10_000, 50
INTEGER_SCALE = 1000


def wall_seconds(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def solver(voc):
    import gco

    moves = np.indices((2 * REACH + 1,) * 2).reshape(2, -1).T
    steps = np.abs(moves[:, None] - moves).sum(axis=2)
    real = list(image_costs(voc / "JPEGImages", REACH))
    noise = list(np.random.default_rng(0).random(np.shape(real)))
    pliant.solve_flow(real[0], 1)
    print(
        "| Costs | λ | GCO, ms | pliant, ms | Faster | Energy, mean | Energy, worst |\n" + "| --- " * 7 + "|"
    )
    for name, problems, weights in (("HOG", real, (0.15, 0.4, 1)), ("Random", noise, (0.03, 0.1, 0.3))):
        for weight in weights:
            rows = []
            for costs in problems:
                flat = costs.reshape(*costs.shape[:2], -1)
                unary, pairwise = (
                    np.rint(INTEGER_SCALE * a).astype(np.int32) for a in (flat, weight * steps)
                )
                labels, theirs = timed(gco.cut_grid_graph_simple, unary, pairwise, n_iter=-1, connect=4)
                labels = labels.reshape(flat.shape[:2])
                jumps = steps[labels[1:], labels[:-1]].sum() + steps[labels[:, 1:], labels[:, :-1]].sum()
                energy = np.take_along_axis(flat, labels[..., None], 2).sum() + weight * jumps
                found, ours = timed(pliant.minimise_flow, costs, weight)
                rows.append((theirs, ours, 100 * (found.energy / energy - 1)))
            theirs, ours, change = np.transpose(rows)
            speed = f"{theirs.mean():.0f} | {ours.mean():.1f} | {theirs.sum() / ours.sum():.0f}×"
            print(f"| {name} | {weight} | {speed} | {change.mean():+.1f}% | {change.max():+.1f}% |")


def align(voc):
    pictures = [Image.open(file) for file in sorted((voc / "JPEGImages").iterdir())[:2]]
    pliant.align(*pictures).warp()
    for size in ((500, 375), (6000, 4000)):
        fit, finding = timed(pliant.align, *(np.asarray(picture.resize(size)) for picture in pictures))
        flowing, warping = timed(getattr, fit, "flow")[1], timed(fit.warp)[1]
        print(f"{size[0]}×{size[1]}: align {finding:.0f} ms, flow {flowing:.0f} ms, warp {warping:.0f} ms")


def threads(voc):
    images = sorted((voc / "JPEGImages").iterdir())[:256]
    pliant.distance_matrix(images[:2])
    one, two = (
        min(wall_seconds(pliant.distance_matrix, images, jobs=jobs)[1] for _ in range(2)) for jobs in (1, 2)
    )
    print(f"matrix of {len(images)} images: {one:.2f} s on one thread, {two:.2f} s on two: {one / two:.2f}×")


def search(voc):
    """Relevant crops share the query's class and pose. Past the shortlist, the unaligned order stands."""
    crops = [
        (sample.path, sample.boxes[i], f"{sample.labels[i]} {sample.poses[i].lower()}")
        for sample in pliant.load_dataset(voc, "test")
        for i in np.flatnonzero(~sample.ignore)
    ]
    paths, boxes, kinds = map(np.array, zip(*crops[:GALLERY], strict=True))
    index, building = timed(pliant.build_index, paths, boxes, jobs=1)
    posed = [i for i, kind in enumerate(kinds) if kind.split()[-1] in POSES]
    rows = []
    for query in np.random.default_rng(0).choice(posed, QUERIES, replace=False):
        wanted = paths[query], boxes[query]
        nine, quick = timed(index.search, *wanted, jobs=1)
        everything, slow = timed(index.search, *wanted, k=len(index), jobs=1)
        head = [match.position for match in index.search(*wanted, k=SHORTLIST, jobs=1)]
        rough = index.distance.unaligned(take(index.descriptors, [query]), index.described)[0].argsort()
        exact = np.array([match.position for match in everything])
        scores = []
        for order in (np.concatenate([head, rough[~np.isin(rough, head)]]), exact):
            hits = kinds[order[order != query]] == kinds[query]
            scores.append(100 * np.mean(np.arange(1, hits.sum() + 1) / (np.flatnonzero(hits) + 1)))
        rows.append((quick, slow, *scores, np.isin([match.position for match in nine], exact[:9]).mean()))
    quick, slow, shortlisted, exhaustive, same = np.mean(rows, axis=0)
    print(f"index of {len(index)} crops, one thread: built in {building / 1000:.0f} s")
    print(
        f"a query: {quick:.0f} ms and {shortlisted:.2f} AP; exhaustive: {slow:.0f} ms and {exhaustive:.2f} AP"
    )
    print(f"{same:.1%} of the 9 nearest are the same")


def main():
    parts = {part.__name__: part for part in (solver, align, threads, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("--parts", default=",".join(parts))
    options = parser.parse_args()
    for name in options.parts.split(","):
        parts[name](options.voc)
        print()


if __name__ == "__main__":
    main()
