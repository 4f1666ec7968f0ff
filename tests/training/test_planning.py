"""Defaults that follow from the boxes."""

import numpy as np
import pytest

from pliant.numerics import boxes
from pliant.training.options import Options
from pliant.training.planning import _component_count


@pytest.mark.parametrize("spread", [1.0, 1.5, 1.9, 2.2, 4.0])
def test_a_class_gets_one_template_only_if_that_fits_most_of_its_boxes(spread):
    aspects = np.geomspace(spread**-0.5, spread**0.5, 200)
    shapes = boxes.around(np.zeros(2), np.column_stack([aspects**0.5, aspects**-0.5]))
    overlaps = boxes.iou(shapes, np.array([[-0.5, -0.5, 0.5, 0.5]]))
    assert (_component_count(np.log(aspects), Options()) == 1) == (np.quantile(overlaps, 0.2) > 0.8)
