"""Self-contained pages from the Jinja templates in `pages/`."""

import base64
import io
from typing import Any

import jinja2
from PIL import Image

from pliant.evaluation.results import percent
from pliant.io.writing import PathLike, write_file


def write_page(path: PathLike, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pliant.report", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    page = environment.get_template(template).render(values)
    with write_file(path, "page") as draft:
        draft.write_text(page, "utf-8", "replace")


def data_url(picture: Image.Image, format: str = "png") -> str:
    """A picture as the value of a `src` attribute."""
    file = io.BytesIO()
    picture.save(file, format, quality=85)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"
