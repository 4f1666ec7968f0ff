"""The tables and figures of "Detecting Objects using Deformation Dictionaries", on a VOC folder.

python experiments/paper.py VOC table1|table2|table3|few|imported|variants|figures [--columns a,b]

Every model and result is kept in --work, so an interrupted command goes on where it stopped.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from paper_figures import draw_figures
from voc_study import Study, plain

import pliant

SIX = ["bicycle", "car", "cow", "horse", "motorbike", "sheep"]
GROUPS = {"vehicles": ["bicycle", "motorbike"], "animals": ["cow", "sheep"]}


def common_basis(study: Study) -> Path:
    return study.basis("common", [label for label in study.training.classes if label != "person"])


def table2(study: Study, _) -> dict:
    return {
        "roots": lambda: study.column("roots", method="roots"),
        "many-roots": lambda: study.column("many-roots", SIX, method="many-roots"),
        "unshared": lambda: study.column("unshared", SIX, method="unshared"),
        "dpm": lambda: study.column("dpm", method="dpm"),
        "dictionary": lambda: study.column("dictionary"),
        "patches": lambda: study.column("patches", method="patches"),
        "plain": lambda: study.scores("plain", lambda: plain(study.model("dictionary"))),
        "common": lambda: study.column("common", SIX, basis=lambda: common_basis(study)),
        "continuous": lambda: study.scores(
            "continuous", lambda: study.model("dictionary"), classes=SIX, continuous=True
        ),
    }


def table3(study: Study, _) -> dict:
    def grouped() -> dict:
        columns = [study.column(name, labels, basis="shared") for name, labels in GROUPS.items()]
        return columns[0] | columns[1]

    def narrowed(column):
        return lambda: {
            label: ap for label, ap in column().items() if any(label in g for g in GROUPS.values())
        }

    columns = table2(study, None) | {"group": grouped}
    return {name: narrowed(columns[name]) for name in ("dictionary", "common", "group", "dpm")}


def bicycles(study: Study, name: str, seeds: int, sizes: tuple[str, ...], **options) -> dict:
    amounts = {"100": {"examples": 100, "components": 1}, "all": {}}
    runs = {
        f"{size}-{seed}": options | amounts[size] | {"seed": seed} for size in sizes for seed in range(seeds)
    }
    aps, rows = study.side_by_side(f"bicycle-{name}", "bicycle", runs), {}
    for size in sizes:
        own = [aps[f"{size}-{seed}"] for seed in range(seeds)]
        rows |= {f"{size} examples": np.mean(own), f"{size} examples, range over seeds": np.ptp(own)}
    return rows


def table1(study: Study, arguments) -> dict:
    return {
        name: partial(bicycles, study, name, arguments.seeds, ("100", "all"), method=name)
        for name in ("roots", "many-roots", "unshared", "dictionary")
    }


def few(study: Study, arguments) -> dict:
    options = {"dictionary": {}, "common": {"basis": lambda: common_basis(study)}, "dpm": {"method": "dpm"}}
    return {
        name: partial(bicycles, study, name, arguments.seeds, ("100",), **options[name]) for name in options
    }


def variants(study: Study, _) -> dict:
    """Other sources of the dictionary; run it with --validate."""
    once = {"relearn_flows": False}
    options = {"blocks": once, "mrf": once | {"flow_source": "mrf"}, "relearned": {}}
    return {name: lambda name=name: study.column(f"from-{name}", SIX, **options[name]) for name in options}


def imported(study: Study, arguments) -> dict:
    def together() -> pliant.Detector:
        detectors = [pliant.load(path) for path in sorted(arguments.release5.glob("*.mat"))]
        return pliant.Detector(detectors[0].features, "dpm", tuple(one.models[0] for one in detectors))

    return {"imported": lambda: study.scores("imported", together, levels_per_octave=10)}


def main() -> None:
    tables = {table.__name__: table for table in (table1, table2, table3, few, variants, imported)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("voc", type=Path)
    parser.add_argument("what", choices=[*tables, "figures", "basis"])
    parser.add_argument("--columns", help="only these columns of the table")
    parser.add_argument("--work", type=Path, default=Path("build/experiments"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validate", action="store_true", help="train → val, for choosing settings")
    parser.add_argument(
        "--release5", type=Path, default=Path(), help="the folder of voc-release5's .mat files"
    )
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    study = Study(arguments.voc, arguments.work, arguments.jobs, arguments.validate)
    if arguments.what == "basis":
        print(common_basis(study))
        return
    if arguments.what == "figures":
        for column in ("dictionary", "dpm"):
            table2(study, None)[column]()
        draw_figures(study, study.model("common", SIX, basis=lambda: common_basis(study)))
        return
    offered = tables[arguments.what](study, arguments)
    columns = {
        name: offered[name]() for name in (arguments.columns.split(",") if arguments.columns else offered)
    }
    rows = sorted({row for column in columns.values() for row in column})
    print("| |", " | ".join(columns), "|\n|" + " --- |" * (1 + len(columns)))
    for row in rows:
        print(f"| {row} |", " | ".join(f"{c[row]:.1f}" if row in c else "" for c in columns.values()), "|")
    if arguments.what not in ("table1", "few"):
        print(
            "| mean |",
            " | ".join(f"{np.mean(list(column.values())):.1f}" for column in columns.values()),
            "|",
        )


if __name__ == "__main__":
    main()
