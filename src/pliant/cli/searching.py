"""The options that say where and how hard to look for objects."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from pliant.cli.common import ClassesOption, class_list
from pliant.errors import OptionError

MinSizeOption = Annotated[
    float | None,
    typer.Option(min=1, metavar="PX", help="The smallest object, as the square root of its box's area."),
]
MaxSizeOption = Annotated[float | None, typer.Option(min=1, metavar="PX", help="The largest object.")]
RotateOption = Annotated[
    float | None,
    typer.Option(min=0, max=180, metavar="DEGREES", help="Also find objects turned this far either way."),
]
DeviceOption = Annotated[
    str, typer.Option(metavar="cpu|cuda", help="cuda uses a GPU, through the deep extra.")
]


@dataclass(kw_only=True)
class SearchOptions:
    """What `detect`, `evaluate` and `serve` share. Each field is one of their options."""

    classes: ClassesOption = None
    min_confidence: Annotated[
        list[str] | None,
        typer.Option(metavar="P|A=P,B=P", help="The threshold, or one by class. [default: the model's own]"),
    ] = None
    min_size: MinSizeOption = None
    max_size: MaxSizeOption = None
    rotate: RotateOption = None
    levels_per_octave: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Scales to try for each doubling of size. Fewer are faster."),
    ] = None
    exact: Annotated[bool, typer.Option("--exact", help="Score every position in full. Slower.")] = False
    continuous: Annotated[
        bool, typer.Option("--continuous", help="Refine each flow between those of the dictionary. Slower.")
    ] = False
    device: DeviceOption = "cpu"

    def for_model(self, known: list[str]) -> dict[str, Any]:
        """Keyword arguments of `Detector.detect`, for a model with the `known` classes."""
        options: dict[str, Any] = vars(self) | {
            "classes": class_list(self.classes, known),
            "min_confidence": thresholds(self.min_confidence, known),
        }
        options["size_range"] = size_range(options.pop("min_size"), options.pop("max_size"))
        return options


def with_search_options(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as Typer must see it: with the fields of `SearchOptions` in place of its `search`."""
    fields, parameters = inspect.signature(SearchOptions).parameters, []
    for parameter in inspect.signature(command).parameters.values():
        parameters += list(fields.values()) if parameter.name == "search" else [parameter]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        search = SearchOptions(**{name: given.pop(name) for name in fields})
        command(search=search, **given)

    vars(run)["__signature__"] = inspect.Signature(parameters)
    return run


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
