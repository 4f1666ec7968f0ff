"""Work from several threads, run together."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pliant.features.backbones.batches import Batches


def queued_behind_one(batches, run, kinds):
    """The futures of items 1, 2, … of these kinds, which all arrive while item 0 is running."""
    started, released = threading.Event(), threading.Event()

    def hold(items):
        started.set()
        released.wait()
        return items

    with ThreadPoolExecutor(1 + len(kinds)) as pool:
        pool.submit(batches.result, hold, "first", 0)
        started.wait()
        futures = [pool.submit(batches.result, run, kind, item) for item, kind in enumerate(kinds, 1)]
        while len(batches._waiting) < len(kinds):
            time.sleep(0.001)
        released.set()
    return futures


def test_each_thread_gets_its_own_result_from_batches_of_one_kind():
    kinds, seen = ["wide"] * 11 + ["tall"] * 2, []

    def run(items):
        seen.append([kinds[item - 1] for item in items])
        return np.square(items)

    assert [one.result() for one in queued_behind_one(Batches(), run, kinds)] == [n * n for n in range(1, 14)]
    assert sorted(seen) == [["tall"] * 2, ["wide"], ["wide"] * 2, ["wide"] * 8]


def test_an_error_reaches_its_whole_batch_and_no_other():
    def run(items):
        if 1 in items:
            raise MemoryError
        return items

    *failed, last = queued_behind_one(Batches(), run, "aab")
    assert [type(one.exception()) for one in failed] == [MemoryError] * 2 and last.result() == 3


@pytest.mark.parametrize("kind", ["dinov2", "resnet"])
def test_a_network_gives_each_image_of_a_batch_its_own_cells(kind, device, save_tiny, tmp_path):
    from pliant.features.backbones.networks import load_network
    from pliant.features.backbones.weights import Weights

    network, random = (
        load_network(Weights.named(save_tiny(tmp_path / kind, kind)), device),
        np.random.default_rng(0),
    )
    images = list(random.integers(0, 1 << 24, (4, 64, 96), np.uint32))
    matrix = random.normal(size=(sum(network.widths), 5)).astype(np.float32)
    alone = np.stack([network.cells(one, matrix, False) for one in images])
    together = network._cells(images, matrix, False)
    assert np.linalg.norm(together - alone) < 0.01 * np.linalg.norm(alone - alone[::-1])
