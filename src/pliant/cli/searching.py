"""The options that say where and how hard to look for objects."""

import math
import re
from typing import Annotated, Any

import typer

from pliant.cli.common import class_list
from pliant.errors import OptionError

MinConfidenceOption = Annotated[
    list[str] | None,
    typer.Option(metavar="P|A=P,B=P", help="The threshold, or one by class. [default: the model's own]"),
]
MinSizeOption = Annotated[
    float | None,
    typer.Option(min=1, metavar="PX", help="The smallest object, as the square root of its box's area."),
]
MaxSizeOption = Annotated[float | None, typer.Option(min=1, metavar="PX", help="The largest object.")]
RotateOption = Annotated[
    float | None,
    typer.Option(min=0, max=180, metavar="DEGREES", help="Also find objects turned this far either way."),
]
LevelsOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Scales to try for each doubling of size. Fewer are faster."),
]
DeviceOption = Annotated[
    str, typer.Option(metavar="cpu|cuda", help="cuda uses a GPU, through the deep extra.")
]
ExactOption = Annotated[bool, typer.Option("--exact", help="Score every position in full. Slower.")]
ContinuousOption = Annotated[
    bool, typer.Option("--continuous", help="Refine each flow between those of the dictionary. Slower.")
]


def size_range(min_size: float | None, max_size: float | None) -> Any:
    """The `size_range` argument that `--min-size` and `--max-size` stand for."""
    if min_size and max_size and min_size > max_size:
        raise OptionError(f"--min-size {min_size:g} is larger than --max-size {max_size:g}")
    return (min_size, max_size) if min_size or max_size else None


def thresholds(values: list[str] | None, known: list[str]) -> float | dict[str, float] | None:
    """`--min-confidence`: a number, or CLASS=P pairs. A number among pairs is for the other classes."""
    text = ",".join(values or ())
    by_class: dict[str, float] = {}
    others = None
    # A known name may hold commas and equals signs.
    names = "".join(f"{re.escape(label)}|" for label in sorted(known, key=len, reverse=True))
    for label, number in re.findall(rf"\s*(?:({names}[^,=]+?)\s*=)?([^,]+)", text):
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not 0 <= value <= 1:
            raise OptionError(f"--min-confidence takes P or CLASS=P, with P from 0 to 1, not {text!r}")
        if label:
            by_class[label] = value
        else:
            others = value
    return (by_class if others is None else dict.fromkeys(known, others) | by_class) if by_class else others


def options(
    known: list[str],
    classes: list[str] | None,
    min_confidence: list[str] | None,
    min_size: float | None,
    max_size: float | None,
    rotate: float | None,
    levels_per_octave: int | None,
    exact: bool,
    continuous: bool,
    device: str,
) -> dict[str, Any]:
    """Keyword arguments of `Detector.detect`, for a model with the `known` classes."""
    return {
        "classes": class_list(classes, known),
        "min_confidence": thresholds(min_confidence, known),
        "size_range": size_range(min_size, max_size),
        "rotate": rotate,
        "levels_per_octave": levels_per_octave,
        "exact": exact,
        "continuous": continuous,
        "device": device,
    }
