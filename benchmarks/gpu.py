"""Images a second with a backbone on the CPU and on a GPU, decoding included, and how well the two agree.

python benchmarks/gpu.py MODEL FOLDER [--device cuda] [--threads 4] [--workers 8]
"""

import argparse
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

import pliant
from pliant.batch import detect_files
from pliant.numerics import boxes


def search(detector, paths, device, jobs):
    """The detections of each image, and images a second."""
    started = time.perf_counter()
    results = detect_files(detector, paths, device=device, jobs=jobs, min_confidence=0.05)
    return [result.detections for result in results], len(paths) / (time.perf_counter() - started)


def differences(expected, found, threshold):
    """For each confident detection: the change of confidence, or NaN if no box of its class has IoU 0.9."""
    changes = []
    for ours, theirs in zip(expected, found, strict=True):
        ours = ours[ours.confidences >= threshold]
        same = (boxes.iou(ours.boxes, theirs.boxes) > 0.9) & (ours.labels[:, None] == theirs.labels)
        gaps = np.where(same, np.abs(ours.confidences[:, None] - theirs.confidences), np.nan)
        changes.extend(np.fmin.reduce(gaps, axis=1, initial=np.nan))
    return np.array(changes)


def cluster(workers):
    from distributed import Client

    return Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--images", type=int, default=600, help="timed on the device")
    parser.add_argument("--cpu-images", type=int, default=100, help="timed on every core, and compared")
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 4])
    parser.add_argument("--workers", type=int, nargs="*", default=[], help="processes of a Dask cluster")
    options = parser.parse_args()
    detector, paths = pliant.load(options.model), sorted(options.folder.glob("*.jpg"))[: options.images]
    compared = paths[: options.cpu_images]

    search(detector, compared[:4], "cpu", None)
    expected, cpu_rate = search(detector, compared, "cpu", None)
    print(f"{len(detector.classes)} classes on {detector.features.name}")
    print(f"cpu, every core: {cpu_rate:.1f} images/s", flush=True)
    found, _ = search(detector, paths, options.device, 2)  # also warms the device up
    changes = differences(expected, found[: len(compared)], detector.min_confidence)
    median, high, most = np.nanquantile(changes, [0.5, 0.99, 1])
    print(f"{np.isfinite(changes).sum()} of {len(changes)} detections have the same box on both")
    print(f"their confidences differ by: median {median:.4f}, 99% {high:.4f}, most {most:.4f}")
    for kind, counts in (("threads", options.threads), ("workers", options.workers)):
        for count in counts:
            with cluster(count) if kind == "workers" else nullcontext(count) as jobs:
                if kind == "workers":
                    search(detector, paths, options.device, jobs)
                _, rate = search(detector, paths, options.device, jobs)
            print(f"{count} {kind}: {rate:.1f} images/s, {rate / cpu_rate:.1f}× the CPU", flush=True)


if __name__ == "__main__":
    main()
