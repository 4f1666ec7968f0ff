"""What `align`, `index` and `search` share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pliant.cli import common
from pliant.errors import OptionError

if TYPE_CHECKING:
    from PIL.Image import Image

FeaturesOption = Annotated[
    str | None,
    typer.Option("--features", metavar="F", help="hog (default), colour, or a backbone."),
]


def box_option(purpose: str) -> Any:
    return typer.Option(metavar="X1,Y1,X2,Y2", help=f"{purpose} [default: the whole image]")


def parse_box(text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        x1, y1, x2, y2 = map(float, text.replace(",", " ").split())
    except ValueError:
        raise OptionError(f"a box is four numbers, X1,Y1,X2,Y2, not {text!r}") from None
    return [x1, y1, x2, y2]


def check_picture(path: Path, inputs: Iterable[Path | None]) -> None:
    """Fail before the work if a picture cannot be written to `path`, or would replace an input."""
    if path.exists() and any(image and image.exists() and path.samefile(image) for image in inputs):
        raise OptionError(f"{path}: is one of the input images, and would be overwritten")
    common.check_output(path, ".png", ".jpg", ".jpeg")


def save_picture(picture: "Image", path: Path) -> None:
    from pliant.io import images

    images.save_picture(picture, path)
    common.log.info("Wrote %s", path)
