"""The page of an evaluation: figures, curves and the worst mistakes."""

import numpy as np
from PIL import Image

from pliant.errors import ImageError, OptionError
from pliant.evaluation.results import PROTOCOLS, Curve, Evaluation, Mistake
from pliant.execution.parallel import map_work
from pliant.io.images import read_reduced
from pliant.io.writing import PathLike
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import around, centres, clip, sides
from pliant.report.drawing import draw_box
from pliant.report.html import data_url, write_page

COLOURS = {"false": "#ff6b6b", "miss": "#ffb000", "label": "#3ddc84"}
_THUMBNAIL = np.array([400, 300])
_CONTEXT = 1.8  # a thumbnail's side, in sides of its box
_CURVE_POINTS = 600


def write_report(
    result: Evaluation, path: PathLike, *, title: str = "Evaluation", jobs: int | None = None
) -> None:
    """Write an evaluation as one HTML page: its table, its curves, and crops of its worst mistakes.

    Parameters
    ----------
    result : Evaluation
        From `evaluate`.
    path : str or Path
        The page needs no other file. It replaces only an earlier page of pliant's.
    title : str
    jobs : int, optional
        Threads that read the images.

    Examples
    --------
    >>> result = pliant.evaluate(pliant.load(demo / "fish.pliant"), demo / "scenes/test")
    >>> pliant.write_report(result, "report.html")
    """
    if not isinstance(result, Evaluation):
        raise OptionError(f"expected the result of pliant.evaluate, not {type(result).__name__}")
    cards = [(mistake, COLOURS["false"]) for mistake in result.false_positives]
    cards += [(mistake, COLOURS["miss"]) for mistake in result.misses]
    pictures = list(map_work(lambda card: (card[0], _thumbnail(*card)), cards, jobs))
    scored = [score for score in result.classes.values() if score.objects]
    write_page(
        path,
        "evaluation.html",
        title=title,
        result=result,
        protocol=PROTOCOLS[result.protocol],
        table=result.table(),
        plots=[(score, _line(score.curve), _dots(score.curve, score.threshold)) for score in scored],
        false_positives=pictures[: len(result.false_positives)],
        misses=pictures[len(result.false_positives) :],
        colours=COLOURS,
    )


def _line(curve: Curve) -> Array:
    """(N, 2) recall and precision at the curve's corners: each hit, and the detection before it."""
    hits = np.flatnonzero(np.diff(curve.recall, prepend=0))
    hits = hits[:: 1 + len(hits) // _CURVE_POINTS].tolist() + hits[-1:].tolist()
    corners = sorted({*hits, *(hit - 1 for hit in hits if hit)})
    points = np.column_stack([curve.recall[corners], curve.precision[corners]])
    return np.vstack([points[:1] * [0, 1], points])


def _dots(curve: Curve, threshold: float) -> list[tuple[float, float, float]]:
    """Confidence, recall and precision at some thresholds, the one in use last."""
    dots = []
    for confidence in (*(tenth / 10 for tenth in range(1, 10) if tenth / 10 != threshold), threshold):
        if kept := int(np.sum(curve.confidences >= confidence)):
            dots.append((confidence, float(curve.recall[kept - 1]), float(curve.precision[kept - 1])))
    return dots


def _thumbnail(mistake: Mistake, colour: str) -> str | None:
    zoom = min(4, *(_THUMBNAIL / np.maximum(sides(mistake.box) * _CONTEXT, 1)))
    try:
        pixels, size, reduction = read_reduced(mistake.image, 1 / zoom)
    except ImageError:
        return None
    # Slide the view into the image, and cut off what still sticks out.
    extent = np.minimum(_THUMBNAIL / zoom, size)
    view = clip(around(np.clip(centres(mistake.box), extent / 2, size - extent / 2), extent), *size)
    zoom = min(_THUMBNAIL / extent)
    width, height = np.maximum(np.rint(extent * zoom), 1).astype(int).tolist()
    picture = Image.fromarray(pixels).resize((width, height), box=tuple(view / reduction))
    for box, outline in (*((label, COLOURS["label"]) for label in mistake.labelled), (mistake.box, colour)):
        draw_box(picture, (box - np.tile(view[:2], 2)) * zoom, outline, thinnest=4)
    return data_url(picture, "jpeg")
