"""The one scale at which the network sees an image, chosen so that the objects suit it in size."""

import math
from dataclasses import dataclass

Range = tuple[float, float]

SAME_ZOOM = 1.45  # training varies the zoom by about as much
ZOOM_STEP = 2.5  # one pass finds sizes that differ by more
_MAX_ZOOM = 6.0


@dataclass(frozen=True)
class WorkingScale:
    """An image of size s is enlarged `factor` / s^`power` times. A size is the square root of an area.

    `power` is 1 where objects keep their share of the image, and 0 where they keep their size in pixels.
    `image_sizes` bounds the training images, and `object_sizes` the enlarged objects that the heads know.
    """

    factor: float
    power: int
    image_sizes: Range
    object_sizes: Range
    max_zoom: float = _MAX_ZOOM

    def zoom(self, image_size: tuple[int, int]) -> float:
        return min(self.factor / math.prod(image_size) ** (self.power / 2), self.max_zoom)

    def zooms(
        self, image_size: tuple[int, int], wanted: tuple[float | None, float | None] = (None, None)
    ) -> list[float]:
        """Those to search at, the largest first.

        An image unlike those of training in size may show more of a scene, or the same scene in more pixels,
        so it is searched both ways. Objects of the `wanted` sizes may need further passes.
        """
        size = math.sqrt(math.prod(image_size))
        familiar = min(max(size, self.image_sizes[0]), self.image_sizes[1])
        same_pixels = self.factor / familiar**self.power
        usual = self.zoom(image_size)
        ends = [usual, same_pixels, same_pixels * familiar / size]
        high = max(*ends, self.object_sizes[0] / (wanted[0] or math.inf))
        low = min(*ends, self.object_sizes[1] / min(wanted[1], size) if wanted[1] else math.inf)
        if wanted[0]:  # finer passes would find nothing that a coarser one does not
            high = min(high, max(ZOOM_STEP * self.object_sizes[0] / wanted[0], low))
            usual = min(usual, high)
        zooms = [usual]
        for end in (min(high, self.max_zoom), min(low, self.max_zoom)):
            if (octaves := abs(math.log(end / usual))) > math.log(SAME_ZOOM):
                steps = math.ceil(octaves / math.log(ZOOM_STEP))
                zooms += [usual * (end / usual) ** (step / steps) for step in range(1, steps + 1)]
        return sorted(zooms, reverse=True)
