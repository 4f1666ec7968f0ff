"""Each stage of the graph against the code that it follows."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from pliant.detection import scanning, suppression
from pliant.detection.class_model import Boxing
from pliant.detection.locating import CANDIDATE
from pliant.detection.models.regions import Regions
from pliant.detection.second_stage import working_view
from pliant.detection.view import View
from pliant.exporting import templates
from pliant.exporting.layers import channels_first
from pliant.exporting.pixels import GraphOctaves
from pliant.exporting.search import zooms
from pliant.exporting.suppression import suppress
from pliant.features.resampling import Octaves
from pliant.numerics import boxes
from pliant.refinement import windows
from pliant.refinement.scale import WorkingScale


def assert_same_rows(table, records):
    """In any order, since scores may tie."""
    expected = np.column_stack([records["box"], records["score"]])
    assert table.shape == expected.shape
    gaps = (np.abs(table[:, None] - expected) / [0.05, 0.05, 0.05, 0.05, 0.002]).max(axis=2)
    assert gaps.min(axis=0, initial=np.inf).max(initial=0) < 1


def in_regions(model):
    def halved(whole):
        (rows, columns), random = whole.shape, np.random.default_rng(0)
        halves = np.array([[0, 0, columns // 2, rows], [columns // 2, 0, columns, rows]])
        flows = random.normal(0, 0.4, (3, rows, columns, 2)).astype(np.float32)
        biases = random.normal(whole.biases.mean() / 2, 0.02, (2, 3)).astype(np.float32)
        return Regions(
            whole.features, whole.root, biases, whole.extent, whole.fine, flows, whole.bases, halves
        )

    return replace(model, components=tuple(map(halved, model.components)))


def rigid(model):
    return replace(model, components=model.cascade.gates, cascade=None, mirror=False, boxing=Boxing())


@pytest.mark.parametrize(
    ("change", "zoom", "size_range"),
    [
        (replace, 1.0, (None, None)),
        (replace, 1.7, (40, None)),
        (replace, 0.8, (None, 70)),
        (rigid, 1.3, (None, None)),
        (in_regions, 1.0, (None, None)),
    ],
)
def test_convolutions_find_what_the_scanner_does(
    trained, outlines, computed, unrounded, change, zoom, size_range
):
    features, models = trained.features, [change(model) for model in trained.models]
    pixels = np.vstack([outlines[8].image, outlines[9].image])
    working, _ = trained.second_stage.propose(working_view(View.of(pixels, features, 0), zoom))
    settings = scanning.ScanSettings(features.levels_per_octave, size_range)
    expected = scanning.find_objects(working, models, [0.0], settings)

    def search(size, *maps):
        cells = templates.projected(features, list(map(channels_first, maps)))
        return templates.find_objects(features, models, cells, size, size.graph.value(zoom), size_range)

    found = computed(search, np.float32(working.image_size), *features.network.maps(working.pixels[None]))
    assert min(map(len, expected)) > 1
    for table, records in zip(found, expected, strict=True):
        assert_same_rows(table, records)


@pytest.mark.parametrize("count", [0, 1, 1500])
@pytest.mark.parametrize("temperature", [0, 0.2])
def test_suppression_and_voting(rng, computed, count, temperature):
    records = np.zeros(count, CANDIDATE)
    records["box"] = boxes.around(rng.uniform(0, 400, (count, 2)), rng.uniform(20, 70, (count, 2)))
    records["score"] = rng.normal(size=count)
    table = np.column_stack([records["box"], records["score"]]).astype(np.float32)
    (kept,) = computed(lambda table: [suppress(table, 0.4, temperature)], table)
    assert_same_rows(kept, suppression.suppress(records, 0.4, temperature))


def test_windows_are_cut_alike(rng, computed):
    """But for rounding: the file's halvings round down, which may cost two levels each."""
    pixels = np.asarray(Image.fromarray(rng.integers(0, 256, (90, 70, 3), np.uint8)).resize((301, 403)))
    seen = boxes.around(rng.uniform(20, 280, (40, 2)), 2 ** rng.uniform(3, 9, (40, 2))).astype(np.float32)
    (crops,) = computed(
        lambda image, seen: [GraphOctaves(image).cut(seen, seen.graph.value([32.0, 24]))], pixels, seen
    )
    for window, crop in zip(seen, crops, strict=True):
        expected = np.empty((24, 32, 3), np.uint8)
        windows.cut(Octaves.of(pixels), window.astype(float), expected)
        halvings = max(int(np.log2(min(boxes.sides(window) / [32, 24]))), 0)
        np.testing.assert_allclose(crop.astype(int), expected, atol=1 + 2 * halvings)


@pytest.mark.parametrize("size_range", [(None, None), (8, None), (200, None), (None, 2000), (30, 90)])
@pytest.mark.parametrize(
    "scale", [WorkingScale(400, 1, (500, 900), (30, 200)), WorkingScale(1.5, 0, (300, 300), (20, 90))]
)
def test_the_zooms_are_the_same(computed, scale, size_range):
    for size in [(1, 1), (120, 90), (640, 480), (4000, 3000)]:
        (found,) = computed(lambda size: [zooms(scale, size, size_range)], np.float32(size))
        np.testing.assert_allclose(sorted(found, reverse=True), scale.zooms(size, size_range), rtol=1e-5)
