"""The poster's comparison of solvers: energy against time as the labels grow.

python -m experiments.solver_comparison IMAGES [--plot solvers.png]
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import pliant
from pliant.alignment.solvers import SOLVERS

CELLS, PAIRS, SMOOTHNESS = 24, 8, 0.4
REACHES = (2, 4, 6, 10)


def image_costs(folder, reach):
    """The poster's data term between the HOG cells of successive images, less each cell's least cost."""
    files = sorted(file for file in Path(folder).rglob("*") if file.suffix.lower() in (".png", ".jpg"))
    side = 8 * (CELLS + 2)
    maps = [pliant.hog(Image.open(file).resize((side, side))) for file in files[: PAIRS + 1]]
    for source, target in pairwise(maps):
        padded = np.pad(target, ((reach, reach), (reach, reach), (0, 0)), "edge")
        others, own = sliding_window_view(padded, (2 * reach + 1,) * 2, (0, 1)), source[..., None, None]
        costs = (np.abs(others - own) - others * own).sum(axis=2, dtype=np.float64)
        yield costs - costs.min(axis=(2, 3), keepdims=True)


def timed(function, *arguments, **options):
    """The result, and the processor time in milliseconds."""
    started = time.process_time()
    return function(*arguments, **options), 1000 * (time.process_time() - started)


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for solver, points in results.items():
        axes.plot(*np.transpose(points), "o-", label=solver)
    labels = ", ".join(str((2 * reach + 1) ** 2) for reach in REACHES)
    axes.set(
        xscale="log", xlabel="milliseconds", ylabel="energy over the lower bound, %", title=f"{labels} labels"
    )
    axes.legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    (
        pliant.solve_flow(np.zeros((2, 2, 3, 3)), 1, "fusion"),
        pliant.solve_flow(np.zeros((2, 2, 3, 3)), 1, "fastpd"),
    )
    results = {solver: [] for solver in SOLVERS}
    for reach in REACHES:
        problems = list(image_costs(options.images, reach))
        bounds = np.array([pliant.minimise_flow(costs, SMOOTHNESS, "trws").lower_bound for costs in problems])
        for solver, points in results.items():
            found, times = zip(
                *(timed(pliant.minimise_flow, one, SMOOTHNESS, solver) for one in problems), strict=True
            )
            points.append((np.median(times), 100 * np.mean([one.energy for one in found] / bounds - 1)))

    print("| Solver |", " | ".join(f"{(2 * reach + 1) ** 2} labels" for reach in REACHES), "|")
    print("| --- " * (1 + len(REACHES)) + "|")
    for solver, points in results.items():
        print(f"| `{solver}` |", " | ".join(f"+{gap:.1f}%, {ms:.1f} ms" for ms, gap in points), "|")
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
