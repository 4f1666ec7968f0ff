import io
import zipfile
from pathlib import Path

import numpy as np

from pliant.deformation.shared import SharedBasis


def test_a_basis_of_version_1_opens_whole():
    path = Path(__file__).with_name("version-1.basis")  # from pliant 0.1; never regenerate it
    with zipfile.ZipFile(path) as archive:
        saved = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if ".npy" in name]
    mean, axes = sorted(saved, key=np.ndim)
    shared = SharedBasis.load(path)
    assert shared.classes == ("fish",)
    np.testing.assert_array_equal(shared.basis.mean, mean)
    np.testing.assert_array_equal(shared.basis.axes, axes)
    assert shared.on((6, 10), 5).axes.shape == (5, 6, 10, 2)
