import numpy as np
import pytest

from pliant.alignment.voting import _elect


@pytest.mark.parametrize("scale", [(0.3, 0.35), (1, 1), (2.4, 2)])
def test_a_third_of_the_matches_outvote_random_ones(rng, scale):
    starts, ends = rng.uniform(-0.5, 0.5, (2, 900, 2))
    ends[:300] = starts[:300] * scale + (0.3, -0.1) + rng.normal(0, 0.01, (300, 2))
    found_scale, found_shift = _elect(starts, ends, rng.dirichlet(np.full(900, 5)))
    np.testing.assert_allclose(found_scale, scale, rtol=0.05)
    np.testing.assert_allclose(found_shift, (0.3, -0.1), atol=0.02)
