"""Generated backgrounds that every class is also mined on.

A small set shows few colours and, if its objects fill the frame, hardly any background. Without these
scenes, a flat area of an unseen colour or any busy patch could score like an object.
"""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from pliant.numerics.arrays import Pixels

STOCK_SIZE = 256, 192


@cache
def stock_scene(number: int) -> Pixels:
    """One of the eight purest colours, flat, or a heap of irregular shapes of all sizes."""
    random = np.random.default_rng(number)
    picture = Image.new("RGB", STOCK_SIZE, tuple(255 * (number >> bit & 1) for bit in range(3)))
    if number < 8:
        return np.asarray(picture)
    pen, (width, height) = ImageDraw.Draw(picture), STOCK_SIZE
    vividness, finest = random.uniform(10, 60), random.uniform(6, 30)
    for radius in np.sort(finest / np.sqrt(random.uniform(0.001, 1, int(60_000 / finest**2))))[::-1]:
        turns = np.sort(random.uniform(0, 2 * np.pi, random.integers(3, 12)))
        outline = np.column_stack([np.cos(turns), np.sin(turns)]) * random.uniform(0.5, 1.5, (len(turns), 1))
        points = outline * radius * random.uniform(0.4, 1.6, 2) + random.random(2) * STOCK_SIZE
        shade = np.clip(random.uniform(20, 235) + random.normal(0, vividness, 3), 0, 255)
        pen.polygon(points.ravel().tolist(), tuple(map(int, shade)))
    grain = random.normal(0, 3, (height, width, 1))
    return np.clip(np.asarray(picture.filter(ImageFilter.GaussianBlur(0.7))) + grain, 0, 255).astype(np.uint8)
