"""Each stage of one class's detection, beside a limit of the machine that is measured in the same run."""

import numpy as np

from pliant.detection.pyramid import Pyramid, whole_level
from pliant.detection.view import View
from pliant.features.gradients import gradient_histograms
from pliant.io.images import read_image
from pliant.numerics.blas import one_blas_thread


def beside_limits(detector, photos, fastest):
    """The limit of a stage that streams is a copy of what it writes; that of scoring is a BLAS product."""

    def streaming(name, function, written):
        seconds, copy = fastest(function, 100), np.empty_like(written)
        ratio = seconds / fastest(lambda: np.copyto(copy, written), 100)
        return (
            f"Stage: {name}",
            f"{1e9 * seconds / written[..., 0].size:.1f} ns a pixel",
            f"{ratio:.0f}× a copy",
        )

    pixels = read_image(photos[0])
    view, component = View.of(pixels, detector.features, 4), detector.models[0].components[0]
    box, cells = (0, 0, *view.size), np.empty((38, 48, 32), np.float32)
    packed = view.source.cut(box, 320, 400)
    yield streaming("decoding", lambda: read_image(photos[0]), pixels)
    yield streaming("resampling", lambda: view.source.cut(box, 320, 400), packed[..., None])
    yield streaming("HOG", lambda: gradient_histograms(packed, 8, cells), packed[..., None])

    square = np.ones((1000, 1000), np.float32)
    with one_blas_thread():
        floats = len(square) ** 3 / fastest(lambda: square @ square, 10)
    windows = Pyramid(view, [whole_level(view, 8)], component.footprint).placements(
        slice(None), component.shape
    )
    weights = component.root.size + len(component.biases) * component.fine.size
    for name, function, products in (
        ("gates", lambda: component.root_scores(windows.root, True), 2 * component.root.size),
        ("fine templates", lambda: component.score(windows, False), weights),
    ):
        rate = products * len(windows.root) / fastest(function, 100)
        yield f"Stage: {name}", f"{rate / 1e9:.0f} billion products/s", f"{rate / floats:.1f}× BLAS on floats"
