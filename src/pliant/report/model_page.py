"""What a model has learned, as a page or as one picture."""

from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pliant.datasets.given import Data
from pliant.deformation.flow import spread
from pliant.detection.detector import Detector, check_detector
from pliant.detection.models import Component
from pliant.execution.progress import Progress
from pliant.features.backbones.backbone import Backbone
from pliant.io.writing import PathLike, check_target
from pliant.numerics.arrays import Array
from pliant.report.flow_colours import colour_flow
from pliant.report.html import data_url, write_page
from pliant.report.lettering import legible
from pliant.report.model_crops import ClassCrops, gather_crops
from pliant.report.summary import ESTIMATE_NOTE, class_table, describe, headline

_BASIS_CELLS = 1.5  # a basis has no size of its own; it is shown with this longest move
_PART_OUTLINE = "#f0b429"
_TILE, _GAP, _CAPTION, _TILES_ACROSS = 240, 8, 22, 6


def write_model_page(
    detector: Detector,
    path: PathLike,
    *,
    title: str = "Model",
    data: Data | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Write one HTML page with the templates, the flow bases and each deformation, animated.

    Parameters
    ----------
    detector : Detector
    path : str or Path
        The page, which needs no other file.
    title : str
    data : Dataset, list of Sample, or path, optional
        The training photos. The page then holds the crops that chose each component and deformation,
        their mean image bending, and the hardest objects and backgrounds.
    jobs, progress : optional
        Threads, and a function of (stage, done, total), for searching `data`.

    Examples
    --------
    >>> photos = pliant.load_dataset(demo / "scenes" / "train")[:5]
    >>> pliant.write_model_page(pliant.load(demo / "fish.pliant"), "fish.html", data=photos)
    """
    check_detector(detector)
    check_target(path, "page")
    facts = describe(detector)
    crops = (
        [ClassCrops()] * len(detector.models)
        if data is None
        else gather_crops(detector, data, jobs, progress)
    )
    classes = [
        (model, [_views(component, index, own) for index, component in enumerate(model.components)], own)
        for model, own in zip(detector.models, crops, strict=True)
    ]
    write_page(
        path,
        "model.html",
        title=title,
        headline=headline(facts),
        table=class_table(facts),
        note=ESTIMATE_NOTE,
        classes=classes,
        explanation=detector.models[0].components[0].explanation,
        moving=any(view["flows"] for _, views, _ in classes for view in views),
        webp=partial(data_url, format="webp"),
        with_data=data is not None,
        legend=detector.features.legend,
        # Beside crops, a backbone's coloured cells tell a reader nothing.
        crops_only=data is not None and isinstance(detector.features, Backbone),
    )


def template_sheet(detector: Detector) -> Image.Image:
    """For each component: the root, the fine template, and that template under each deformation."""
    rows: list[list[tuple[str, Image.Image]]] = []
    for model in detector.models:
        for number, component in enumerate(model.components):
            (_, root, _), *others = _templates(component)
            pictures = [(f"{model.label} {number}: root", root), *(other[:2] for other in others)]
            portrait = component.portrait()
            for index, flow in enumerate(portrait.flows):
                deformed = spread([*portrait.templates.values()][-1], flow)
                pictures.append((f"Deformation {index}", detector.features.render(deformed)))
            tiles = [(caption, _tile(pixels)) for caption, pixels in pictures]
            rows += [tiles[start : start + _TILES_ACROSS] for start in range(0, len(tiles), _TILES_ACROSS)]
    heights = [_CAPTION + max(tile.height for _, tile in row) + _GAP for row in rows]
    sheet = Image.new("RGB", (_GAP + max(map(len, rows)) * (_TILE + _GAP), sum(heights)), "white")
    for row, top in zip(rows, np.cumsum([0, *heights]).tolist(), strict=False):
        for column, (caption, tile) in enumerate(row):
            left = _GAP + column * (_TILE + _GAP)
            text, face = legible(" ".join(caption.split())[-30:], 13)
            ImageDraw.Draw(sheet).text((left, top + 4), text, "black", face)
            sheet.paste(tile, (left, top + _CAPTION))
    return sheet


def _tile(pixels: Array) -> Image.Image:
    zoom = _TILE / max(pixels.shape[:2])
    height, width = (max(1, round(side * zoom)) for side in pixels.shape[:2])
    return Image.fromarray(pixels).resize((width, height), Image.Resampling.LANCZOS)


def _templates(component: Component) -> list[tuple[str, Array, tuple[int, ...]]]:
    """The name, the picture, and the rows and columns of all that a component has learned, root first."""
    portrait, pictures = component.portrait(), []
    for name, cells in {"Root": component.root, **portrait.templates}.items():
        pictures.append((name, Image.fromarray(component.features.render(cells)), cells.shape[:2]))
    _, last, (_, columns) = pictures[-1]
    for box in portrait.outlines * last.width // columns - (0, 0, 1, 1):
        ImageDraw.Draw(last).rectangle(box.tolist(), outline=_PART_OUTLINE, width=2)
    return [(name, np.asarray(picture), shape) for name, picture, shape in pictures]


def _views(component: Component, index: int, crops: ClassCrops) -> dict[str, Any]:
    def motion(flow: Array, limit: float) -> dict[str, Any]:
        moves = " ".join(f"{move:.2f}" for move in flow.ravel())
        return {"moves": moves, "url": data_url(Image.fromarray(colour_flow(flow, limit)))}

    _, _, flows, biases, bases = component.portrait()
    return {
        "group": crops.components.get(index),
        "groups": [crops.deformations.get((index, listed)) for listed in range(component.deformation_count)],
        "templates": [
            (name, data_url(Image.fromarray(pixels), "webp"), *shape)
            for name, pixels, shape in _templates(component)
        ],
        "bases": [
            motion(basis * _BASIS_CELLS / _longest(basis), _BASIS_CELLS) for basis in bases if _longest(basis)
        ],
        "flows": [
            {**motion(flow, _longest(flows)), "longest": _longest(flow), "bias": bias - biases.max()}
            for flow, bias in zip(flows, biases, strict=True)
        ],
    }


def _longest(flow: Array) -> float:
    return float(np.linalg.norm(flow, axis=-1).max(initial=0))
