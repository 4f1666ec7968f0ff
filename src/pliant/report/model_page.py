"""What a model has learned, as a page or as one picture."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pliant.detection.detector import Detector
from pliant.detection.models import Component, Dictionary, Parts, Unshared
from pliant.io.storage import PathLike
from pliant.numerics.arrays import Array
from pliant.report.drawing import font
from pliant.report.flow_colours import colour_flow
from pliant.report.html import data_url, write_page
from pliant.report.summary import ESTIMATE_NOTE, class_table, describe, headline

_BASIS_CELLS = 1.5  # a basis has no size of its own; it is shown with this longest move
_PART_OUTLINE = "#f0b429"
_TILE, _GAP, _CAPTION, _TILES_ACROSS = 240, 8, 22, 6


def write_model_page(detector: Detector, path: PathLike, *, title: str = "Model") -> None:
    """Write one HTML page with the templates, the flow bases and each deformation, animated."""
    facts = describe(detector)
    classes = [(model, [_views(one) for one in model.components]) for model in detector.models]
    write_page(
        path,
        "model.html",
        title=title,
        headline=headline(facts),
        table=class_table(facts),
        note=ESTIMATE_NOTE,
        classes=classes,
        method=detector.method,
        legend=detector.features.legend,
    )


def template_sheet(detector: Detector) -> Image.Image:
    """For each component: the root, the fine template, and that template under each deformation."""
    rows: list[list[tuple[str, Image.Image]]] = []
    for model in detector.models:
        for number, component in enumerate(model.components):
            (_, root, _), *others = _templates(component)
            pictures = [(f"{model.label} {number}: root", root), *(other[:2] for other in others)]
            if isinstance(component, Dictionary):
                deformed = enumerate(map(detector.features.render, component.deformed()))
                pictures += [(f"Deformation {index}", pixels) for index, pixels in deformed]
            tiles = [(caption, _tile(pixels)) for caption, pixels in pictures]
            rows += [tiles[start : start + _TILES_ACROSS] for start in range(0, len(tiles), _TILES_ACROSS)]
    heights = [_CAPTION + max(tile.height for _, tile in row) + _GAP for row in rows]
    sheet = Image.new("RGB", (_GAP + max(map(len, rows)) * (_TILE + _GAP), sum(heights)), "white")
    for row, top in zip(rows, np.cumsum([0, *heights]).tolist(), strict=False):
        for column, (caption, tile) in enumerate(row):
            left = _GAP + column * (_TILE + _GAP)
            ImageDraw.Draw(sheet).text((left, top + 4), " ".join(caption.split())[-30:], "black", font(13))
            sheet.paste(tile, (left, top + _CAPTION))
    return sheet


def _tile(pixels: Array) -> Image.Image:
    zoom = _TILE / max(pixels.shape[:2])
    height, width = (max(1, round(side * zoom)) for side in pixels.shape[:2])
    return Image.fromarray(pixels).resize((width, height), Image.Resampling.LANCZOS)


def _templates(component: Component) -> list[tuple[str, Array, tuple[int, ...]]]:
    """The name, the picture, and the rows and columns of all that a component has learned, root first."""
    templates = [("Root", component.root)]
    if isinstance(component, Dictionary):
        templates.append(("Fine template", component.fine))
    elif isinstance(component, Unshared):
        templates += [(f"Fine template {index}", one) for index, one in enumerate(component.fine)]
    pictures = [(name, component.features.render(one), one.shape[:2]) for name, one in templates]
    return pictures + ([("Parts", *_outlined_parts(component))] if isinstance(component, Parts) else [])


def _outlined_parts(component: Parts) -> tuple[Array, tuple[int, ...]]:
    rows, columns = (side * component.features.fine_ratio for side in component.shape)
    at_rest = np.zeros((rows, columns, component.root.shape[2]), np.float32)
    corners = np.hstack([component.anchors, component.anchors + component.parts.shape[2:0:-1]])
    for part, (left, top, right, bottom) in zip(component.parts, corners, strict=True):
        at_rest[top:bottom, left:right] += part
    picture = Image.fromarray(component.features.render(at_rest))
    for box in corners * picture.width // columns - (0, 0, 1, 1):
        ImageDraw.Draw(picture).rectangle(box.tolist(), outline=_PART_OUTLINE, width=2)
    return np.asarray(picture), (rows, columns)


def _views(component: Component) -> dict[str, Any]:
    def motion(flow: Array, limit: float) -> dict[str, Any]:
        moves = " ".join(f"{move:.2f}" for move in flow.ravel())
        return {"moves": moves, "url": data_url(Image.fromarray(colour_flow(flow, limit)))}

    views: dict[str, Any] = {"bases": [], "flows": []}
    views["templates"] = [
        (name, data_url(Image.fromarray(pixels), "webp"), *shape)
        for name, pixels, shape in _templates(component)
    ]
    if isinstance(component, Dictionary):
        bases = [basis * _BASIS_CELLS / _longest(basis) for basis in component.bases if _longest(basis)]
        views["bases"] = [motion(basis, _BASIS_CELLS) for basis in bases]
        views["flows"] = [
            {**motion(flow, _longest(component.flows)), "longest": _longest(flow), "bias": bias}
            for flow, bias in zip(component.flows, component.biases - component.biases.max(), strict=True)
        ]
    return views


def _longest(flow: Array) -> float:
    return float(np.linalg.norm(flow, axis=-1).max(initial=0))
