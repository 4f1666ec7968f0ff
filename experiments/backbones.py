"""The accuracy of one kind of features with default options: on VOC, and on small sets.

python experiments/backbones.py FEATURES [--voc VOC2007 [--methods dictionary,roots]] [--sets A B] [--ten A]

VOC's models and results are kept in --work, so an interrupted command goes on where it stopped.
"""

import argparse
from pathlib import Path

import numpy as np
from voc_study import Study

import pliant


def accuracy(training: pliant.Dataset, test: pliant.Dataset, arguments) -> float:
    detector = pliant.train(training, features=arguments.features, jobs=arguments.jobs)
    return 100 * pliant.evaluate(detector, test, jobs=arguments.jobs).mean_ap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("features")
    parser.add_argument("--voc", type=Path)
    parser.add_argument("--methods", default="dictionary")
    parser.add_argument("--sets", type=Path, nargs="*", default=[], help="each with a test split")
    parser.add_argument("--ten", type=Path, help="train on five disjoint sets of ten of this set's photos")
    parser.add_argument("--work", type=Path, default=Path("build/experiments"))
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()

    for folder in arguments.sets:
        data = pliant.load_dataset(folder)
        ap = accuracy(data.for_training(), data.for_evaluation(), arguments)
        print(f"{folder.name}: {ap:.1f}", flush=True)
    if arguments.ten:
        data = pliant.load_dataset(arguments.ten)
        training, test = data.for_training(), data.for_evaluation()
        aps = [accuracy(training[at : at + 10], test, arguments) for at in range(0, 50, 10)]
        print(f"{arguments.ten.name} from ten photos: {np.mean(aps):.1f}, the mean of {np.round(aps, 1)}")
    for method in arguments.methods.split(",") if arguments.voc else ():
        work, setting = arguments.work / Path(arguments.features).name, {"features": arguments.features}
        aps = Study(arguments.voc, work, arguments.jobs, setting=setting).column(method, method=method)
        classes = ", ".join(f"{label} {ap:.1f}" for label, ap in aps.items())
        print(f"VOC, {method}: {np.mean(list(aps.values())):.1f} ({classes})", flush=True)


if __name__ == "__main__":
    main()
