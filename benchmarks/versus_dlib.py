"""Accuracy and training time with no options, beside dlib's HOG detector, on one thread each.

python benchmarks/versus_dlib.py DATA [--sets raccoon,cards,chess,bccd] [--examples 5,20,100,all] [--no-dlib]
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
from peers import dlib_ap, train_dlib

import pliant


def with_examples(data: pliant.Dataset, count: int) -> pliant.Dataset:
    """Random images, until the average class has so many boxes and every class has one."""
    chosen, labels = [], []
    for index in np.random.default_rng(0).permutation(len(data)):
        if len(labels) >= count * len(data.classes) and set(labels) == set(data.classes):
            break
        chosen.append(data[index])
        labels += data[index].labels.tolist()
    return pliant.Dataset(chosen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", default="raccoon,cards,chess,bccd")
    parser.add_argument("--examples", default="5,20,100,all")
    parser.add_argument("--no-dlib", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("pliant").setLevel(logging.ERROR)
    print("| Set | Examples a class | pliant AP | Its estimate | CPU s | dlib AP | CPU s |\n|" + " --- |" * 7)
    for name in arguments.sets.split(","):
        whole = pliant.load_dataset(arguments.data / name)
        test = whole.for_evaluation()
        for count in arguments.examples.split(","):
            data = whole.for_training() if count == "all" else with_examples(whole.for_training(), int(count))
            started = time.process_time()
            detector = pliant.train(data, features="colour", jobs=1)
            seconds = time.process_time() - started
            estimate = np.mean([model.estimate.ap for model in detector.models if model.estimate] or np.nan)
            ap = pliant.evaluate(detector, test, jobs=1).mean_ap
            row = f"| {name} | {count} | {100 * ap:.1f} | {100 * estimate:.0f} | {seconds:.0f} |"
            if not arguments.no_dlib:
                started = time.process_time()
                trained = {label: train_dlib(data, label, threads=1) for label in data.classes}
                seconds = time.process_time() - started
                aps = [dlib_ap(*one, test, label) for label, one in trained.items() if one]
                refused = [label for label, one in trained.items() if not one]
                note = f" (refuses {', '.join(refused)})" if refused else ""
                row += f" {100 * np.nanmean(aps or np.nan):.1f}{note} | {seconds:.0f} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
