"""The crops that `inspect --data` shows."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import pliant
from pliant.report.model_crops import gather_crops


@pytest.fixture(scope="module")
def detector(demo_folder):
    return pliant.load(demo_folder / "fish.pliant")


@pytest.fixture(scope="module")
def scenes(demo_folder):
    return list(pliant.load_dataset(demo_folder / "scenes" / "train")[:6])


def test_every_object_is_filed_once_and_a_forgotten_one_is_the_hardest_background(detector, scenes):
    unlabelled = pliant.Sample(scenes[0].path, [], [])
    empty_water = pliant.Sample(np.full((240, 320, 3), 90, np.uint8), [[20, 20, 150, 80]], ["fish"])
    (crops,) = gather_crops(detector, [unlabelled, empty_water, *scenes[1:]], 1, None)
    objects = sum(len(scene.boxes) for scene in scenes[1:])
    for groups in (crops.components, crops.deformations):
        assert objects <= sum(group.count for group in groups.values()) <= objects + 1
    assert (crops.negatives[0].name, crops.negatives[0].confidence > 0.9) == (scenes[0].path.name, True)
    assert (crops.positives[0].name, crops.positives[0].confidence < 0.1) == (empty_water.name, True)


def test_an_object_and_its_mirror_image_give_the_same_crop(detector, scenes):
    picture, box = Image.open(scenes[0].path), scenes[0].boxes[:1]
    mirrored = [320, 0, 320, 0] + box[:, [2, 1, 0, 3]] * [-1, 1, -1, 1]
    both = [
        pliant.Sample(picture, box, ["fish"]),
        pliant.Sample(ImageOps.mirror(picture), mirrored, ["fish"]),
    ]
    (group,) = gather_crops(detector, both, 1, None)[0].components.values()
    first, second = (np.asarray(crop, float) for crop in group.crops)
    assert np.abs(first - second).mean() < np.abs(first - second[:, ::-1]).mean() / 4


def test_crops_reach_the_page_only_when_asked_for(detector, scenes, tmp_path):
    for data in (None, scenes):
        pliant.write_model_page(detector, tmp_path / "m.html", data=data)
        page = (tmp_path / "m.html").read_text("utf-8")
        assert ('<img src="data:image/webp' in page.partition("Hardest objects")[2]) == bool(data)
        assert str(scenes[0].path.parent) not in page
    with pytest.raises(pliant.PliantError, match="no box of fish"):
        pliant.write_model_page(
            detector, tmp_path / "m.html", data=[pliant.Sample(scenes[0].path, [[0, 0, 9, 9]], ["eel"])]
        )
