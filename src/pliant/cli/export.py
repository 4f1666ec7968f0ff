"""`pliant export`."""

from pathlib import Path
from typing import Annotated

import typer

import pliant
from pliant.cli import common


def export(
    model: common.ModelArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The .onnx file to write.")
    ] = Path("model.onnx"),
    min_confidence: Annotated[
        float | None,
        typer.Option(metavar="P", help="The threshold to build in. [default: each class's own]"),
    ] = None,
) -> None:
    """Write a model as one ONNX file, which runs without pliant."""
    common.check_output(output, ".onnx")
    pliant.export(pliant.load(model), output, min_confidence=min_confidence)
    common.log.info("Wrote %s", output)
