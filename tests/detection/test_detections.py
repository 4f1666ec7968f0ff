import json
from dataclasses import replace

import numpy as np
import pytest
import supervision
from PIL import Image
from pycocotools import mask as coco_mask
from scipy.ndimage import map_coordinates

import pliant
from pliant.report import lettering


def make(boxes, size=(60, 40), **fields):
    count = len(boxes)
    zeros, labels = np.zeros(count, int), np.array(["<b>", "eel"] * count)[:count]
    boxes = np.array(boxes, float).reshape(-1, 4)
    values = np.linspace(0.9, 0.6, count)
    return pliant.Detections(
        boxes, labels, values, values, zeros, zeros > 0, zeros, zeros * 1.0, size, **fields
    )


def test_masks_are_the_grids_interpolated_over_their_boxes(rng):
    corners = rng.random((20, 2)) * [30, 20]
    boxes = [
        *np.hstack([corners, corners + 8 + rng.random((20, 2)) * [22, 12]]),
        [0, 0, 60, 40],
        [5, 5, 5, 5],
    ]
    found = make(boxes, mask_grids=rng.random((22, 5, 7)))
    ys, xs = np.indices((40, 60)) + 0.5
    for (x1, y1, x2, y2), grid, mask in zip(boxes[:-1], found.mask_grids, found.masks, strict=False):
        places = [(ys - y1) / (y2 - y1) * 5 - 0.5, (xs - x1) / (x2 - x1) * 7 - 0.5]
        values = map_coordinates(grid, places, order=1, mode="nearest")
        expected = (values >= 0.5) & (xs >= x1) & (xs < x2) & (ys >= y1) & (ys < y2)
        assert not ((mask != expected) & (np.abs(values - 0.5) > 1e-4)).any()
    assert not found.masks[-1].any() and np.array_equal(found[3:5].masks, found.masks[3:5])
    assert [record["mask_area"] for record in found.to_records()] == found.masks.sum(axis=(1, 2)).tolist()
    for some in (found, replace(found, mask_grids=np.ones((22, 2, 2)))):
        expected = [coco_mask.encode(np.asfortranarray(mask))["counts"].decode() for mask in some.masks]
        assert [rle["counts"] for rle in some.rles()] == expected


def test_records_and_supervision():
    extras = {"mask_grids": np.ones((2, 3, 3)), "points": np.ones((2, 1, 2)), "track_ids": np.array([4, -1])}
    found = make([[1, 2, 11, 22], [5, 5, 9, 9]], classes=("eel", "ray", "<b>"), **extras)
    first, second = json.loads(json.dumps(found.to_records()))
    assert (first["x2"], first["track_id"], first["mask_area"], second["track_id"]) == (11, 4, 200, None)
    theirs = found.to_supervision()
    assert theirs.class_id.tolist() == [2, 0] and theirs.area.tolist() == [200, 16]
    assert supervision.LabelAnnotator().annotate(np.zeros((40, 60, 3), np.uint8), theirs).any()
    assert len(found[:0].to_supervision()) == 0 and make([]).to_records() == []
    assert make([]).masks is None and make([]).points is None


def test_what_a_prompt_and_a_notebook_show():
    found = make([[1, 2, 11, 22]] * 3)
    assert repr(found) == "<Detections: 2 <b>, 1 eel in 60×40>"
    assert "<td>&lt;b&gt;</td><td>0.90</td><td>1</td>" in found._repr_html_()
    assert "<b>" not in found._repr_html_() and "nothing" in make([])._repr_html_()


def test_masks_points_and_ids_are_drawn():
    black, plain = np.zeros((200, 200, 3), np.uint8), make([[20, 40, 180, 180]], (200, 200))
    grids, points = np.array([[[1.0, 0.0]]]), np.array([[[140.0, 100.0], [np.nan, np.nan]]])
    picture = np.asarray(pliant.draw(black, replace(plain, mask_grids=grids, points=points)))
    assert picture[100, 50].any() and picture[100, 140].any() and not picture[140, 140].any()
    assert pliant.draw(black, replace(plain, track_ids=np.array([3]))) != pliant.draw(black, plain)
    with pytest.raises(pliant.PliantError, match="not list"):
        pliant.draw(black, [plain])


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("labels", ["魚鳥", "กข", "कख", "고기", "жш", "اب", "🐟🐦"])
def test_labels_of_any_script_can_be_told_apart(labels, installed, monkeypatch):
    if not installed:
        monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    lettering._font_with.cache_clear()
    found, photo = make([[10, 30, 90, 60]], (200, 80)), Image.new("RGB", (200, 80))
    first, second = (pliant.draw(photo, replace(found, labels=np.array([c])), classes=[c]) for c in labels)
    assert first != second
