"""The picture of an alignment."""

import numpy as np
from PIL import Image

from pliant.alignment.fit import Alignment
from pliant.report.contact_sheet import tile
from pliant.report.flow_colours import colour_flow

_PANEL = 400
_KEY = 48


def draw_alignment(fit: Alignment) -> Image.Image:
    """Source, target, the target warped onto the source, and the flow in colour with its key."""
    size, target_size = np.array(fit.source.shape[1::-1]), np.array(fit.target.shape[1::-1])
    panel = np.rint(_PANEL * size / size.max()).clip(1).astype(int)
    points = (np.stack(np.meshgrid(*map(np.arange, panel)), axis=-1) + 0.5) * size / panel - 0.5
    # A mere difference of image sizes would drown every other move, so it is left out.
    moves = (fit.transfer(points) + 0.5) * size / target_size - 0.5 - points
    limit = max(float(np.linalg.norm(moves, axis=-1).max()), 1.0)
    flow = Image.fromarray(colour_flow(moves, limit))
    wheel = np.stack(np.meshgrid(*[np.linspace(-1, 1, _KEY)] * 2), axis=-1)
    disc = Image.fromarray(np.linalg.norm(wheel, axis=-1) <= 1)

    pictures = [
        (Image.fromarray(fit.source), "source"),
        (Image.fromarray(fit.target), "target"),
        (Image.fromarray(fit.warp()), "target, warped onto the source"),
        (flow, f"flow, up to {limit:.0f} px"),
    ]
    frame = (
        np.maximum(panel, np.rint(_PANEL * target_size / target_size.max())).clip(_PANEL * 0.6).astype(int)
    )
    sheet = tile(pictures, (int(frame[0]), int(frame[1])), 2)
    sheet.paste(
        Image.fromarray(colour_flow(wheel, 1)), (sheet.width - _KEY - 12, sheet.height - _KEY - 34), disc
    )
    return sheet
