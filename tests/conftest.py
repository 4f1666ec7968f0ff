import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("PLIANT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("real data is absent: set PLIANT_TEST_DATA")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """What `pliant demo` writes: fish.pliant, scenes/train, scenes/test and pictures. Do not change it."""
    from pliant.demo import run_demo

    folder = tmp_path_factory.mktemp("demo")
    run_demo(folder)
    return folder
