"""`pliant demo`."""

import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from pliant.cli.common import JobsOption, JsonOption, SeedOption, log, progress_display, show, show_json
from pliant.cli.evaluate import show_evaluation


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")] = Path(
        "pliant-demo"
    ),
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train and evaluate on generated scenes, with no download."""
    from pliant.demo.running import CONTENTS, TRAINING_SCENES, run_demo

    log.info("Training on %d generated scenes of a fish that bends", TRAINING_SCENES)
    started = time.monotonic()
    with progress_display() as progress:
        result = run_demo(output, seed=seed, jobs=jobs, progress=progress)
    seconds = time.monotonic() - started
    if as_json:
        show_json({"folder": output, "seconds": round(seconds, 1), **result.as_dict()})
        return
    show_evaluation(result)
    show()
    show(f"Done in {seconds:.0f} s. In {output}:")
    for name, meaning in CONTENTS.items():
        show(f"  {name:15}{meaning}")
    show()
    show(
        "Try: "
        + shlex.join(["pliant", "detect", str(output / "fish.pliant"), str(output / "scenes" / "test")])
    )
    show("With your own labelled photos: pliant train photos/ -o model.pliant")
