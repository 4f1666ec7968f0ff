"""What a notebook shows of results that lie below this layer."""

from pliant.alignment.fit import Alignment
from pliant.io.images import encode_picture
from pliant.report.alignment import draw_alignment


def alignment_png(fit: Alignment) -> bytes:
    return encode_picture(draw_alignment(fit), ".png")
