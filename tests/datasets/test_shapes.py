"""Masks and landmarks."""

import base64
import io
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from scipy import ndimage

from pliant import load_dataset
from pliant.datasets.landmarks import flip_indices
from pliant.datasets.writers import write_voc, write_yolo

NAN = float("nan")
# An L, which its box does not give away.
CORNERS = [[10, 20], [30, 20], [30, 40], [50, 40], [50, 60], [10, 60]]
MASK = np.zeros((80, 100), bool)
MASK[20:60, 10:30] = MASK[40:60, 10:50] = True
FLAT = np.ravel(CORNERS).tolist()
POINTS = [[[15, 30], [NAN, NAN], [40, 50]]]
NAMES = ["left_eye", "nose", "right_eye"]


def runs(pixels):
    changes = np.flatnonzero(np.diff(pixels, prepend=False, append=not pixels[-1]))
    return np.diff(changes, prepend=0).tolist()


def coco(**item):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}],
        "categories": [{"id": 1, "name": "cat", "keypoints": NAMES}],
        "annotations": [{"image_id": 1, "category_id": 1, **item}],
    }


def cvat(shapes):
    return f'<annotations><image name="a.jpg">{shapes}</image></annotations>'


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return base64.b64encode(file.getvalue()).decode()


COMPRESSED = rle.encode(np.asfortranarray(MASK))["counts"].decode()
INSIDE = MASK[20:60, 10:50]
CVAT_RUNS = ", ".join(map(str, runs(INSIDE.ravel())))
VIA = {"name": "polygon", "all_points_x": FLAT[::2], "all_points_y": FLAT[1::2]}
OUTLINES = [
    ("x.json", coco(segmentation=[FLAT])),
    ("x.json", coco(segmentation={"size": [80, 100], "counts": COMPRESSED})),
    ("x.json", coco(segmentation={"size": [80, 100], "counts": runs(MASK.T.ravel())})),
    ("a.txt", "0 " + " ".join(map(str, (np.array(CORNERS) / [100, 80]).flat))),
    ("a.json", {"shapes": [{"label": "cat", "points": CORNERS}]}),
    ("a.json", {"shapes": [{"shape_type": "mask", "points": [[10, 20], [49, 59]], "mask": png(INSIDE)}]}),
    ("x.xml", cvat(f'<polygon label="cat" points="{";".join(f"{x},{y}" for x, y in CORNERS)}"/>')),
    (
        "x.xml",
        cvat(f'<mask left="10" top="20" width="40" height="40" rle="{CVAT_RUNS}"/>'),
    ),
    ("x.json", {"a": {"filename": "a.jpg", "regions": [{"shape_attributes": VIA}]}}),
]


@pytest.mark.parametrize(("name", "content"), OUTLINES, ids=range(len(OUTLINES)))
def test_every_source_gives_the_same_mask(folder, name, content):
    folder.images("a.jpg")
    folder.text(name, content)
    (sample,) = pickle.loads(pickle.dumps(load_dataset(folder.root)))
    assert sample.boxes[0] == pytest.approx([10, 20, 50, 60])
    assert sample.masks.dtype == bool and np.array_equal(sample.masks, [MASK]) and sample.points is None


@pytest.mark.parametrize("outline", OUTLINES[:2], ids=["polygon", "runs"])
@pytest.mark.parametrize(("orientation", "size"), [(6, (100, 80)), (7, (100, 80)), (1, (200, 160))])
def test_masks_and_points_follow_turned_and_resized_photos(folder, outline, orientation, size):
    folder.images("a.jpg", orientation=orientation, size=size)
    item = outline[1]["annotations"][0] | {"keypoints": [15.5, 30.5, 2] * 3}
    (sample,) = load_dataset(folder.text("x.json", coco(**item)))
    expected = {6: np.rot90(MASK, -1), 7: np.rot90(MASK, -1)[::-1], 1: MASK.repeat(2, 0).repeat(2, 1)}
    assert np.array_equal(sample.masks[0], expected[orientation])
    assert sample.points[0, 0].tolist() == {6: [49.5, 15.5], 7: [49.5, 84.5], 1: [31, 61]}[orientation]


@pytest.mark.parametrize(
    ("name", "mode", "values"),
    [
        ("a.png", "L", (1, 2)),
        ("a_mask.png", "P", (3, 9)),
        ("a.tif", "I;16", (300, 40000)),
        ("a.png", "RGB", (9, 200)),
    ],
)
def test_mask_images_need_no_boxes(folder, name, mode, values):
    folder.images("images/a.jpg", "images/b.jpg")
    pixels = np.zeros((80, 100), np.uint16 if mode == "I;16" else np.uint8)
    pixels[MASK], pixels[5:15, 70:90] = values
    picture = Image.fromarray(np.dstack([pixels, 0 * pixels, pixels]) if mode == "RGB" else pixels)
    (picture.convert("P") if mode == "P" else picture).save(folder.path(f"masks/{name}"))
    data = load_dataset(folder.root)
    assert (data[0].boxes.tolist(), data.unannotated) == ([[10, 20, 50, 60], [70, 5, 90, 15]], 1)
    assert np.array_equal(data[0].masks, [pixels == value for value in values])
    folder.voc("images/a.xml", [(71, 6, 90, 15), (11, 21, 50, 60), (1, 1, 5, 5)])
    (sample,) = load_dataset(folder.root)
    assert (sample.labels[0], sample.masks.sum(axis=(1, 2)).tolist()) == ("cat", [200, MASK.sum(), 0])


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_blurred_mask_is_one_object(folder, name):
    folder.images("images/a.jpg")
    Image.fromarray(ndimage.gaussian_filter(MASK * np.uint8(255), 0.6)).save(folder.path(f"masks/{name}"))
    assert np.array_equal(load_dataset(folder.root)[0].masks, [MASK])


CAT = '<box label="cat" xtl="10" ytl="20" xbr="50" ybr="60"/>'
PARTS = "<part name='2' x='40' y='50'/><part name='0' x='15' y='30'/>"
DOTS = [
    {"label": "right_eye", "shape_type": "point", "points": [[40, 50]]},
    {"label": "cat", "shape_type": "rectangle", "points": [[10, 20], [50, 60]]},
    {"label": "left_eye", "shape_type": "point", "points": [[15, 30]]},
]
SKELETON = "".join(
    f'<points label="{name}" outside="{name == "nose":d}" points="{place}"/>'
    for name, place in zip(NAMES, ["15,30", "1,1", "40,50"], strict=True)
)


@pytest.mark.parametrize(
    ("files", "shown", "flips"),
    [
        ({"x.json": coco(bbox=[10, 20, 40, 40], keypoints=[15, 30, 2, 0, 0, 0, 40, 50, 1])},
         [0, 1, 2], [2, 1, 0]),
        ({"a.txt": "0 .3 .5 .4 .5 .15 .375 2 0 0 0 .4 .625 1"}, [0, 1, 2], None),
        ({"a.txt": "0 .3 .5 .4 .5 .15 .375 0 0 .4 .625",
          "x.yaml": "names: [cat]\nkpt_shape: [3, 2]\nflip_idx: [2, 1, 0]"}, [0, 1, 2], [2, 1, 0]),
        ({"x.xml": "<dataset><images><image file='a.jpg'><box left='10' top='20' width='40' height='40'>"
          f"{PARTS}</box></image></images></dataset>"}, [0, 2], None),
        ({"a.json": {"shapes": DOTS}}, [0, 2], [1, 0]),
        ({"x.xml": cvat(f'<skeleton label="cat">{SKELETON}</skeleton>{CAT}')}, [0, 1, 2], [2, 1, 0]),
        ({"x.xml": cvat(f'<points label="eyes" points="15,30;40,50"/>{CAT}')}, [0, 2], None),
    ],
)  # fmt: skip
def test_every_source_gives_the_same_points(folder, files, shown, flips):
    folder.images("a.jpg")
    for name, content in files.items():
        folder.text(name, content)
    data = load_dataset(folder.root)
    assert data[0].boxes[0] == pytest.approx([10, 20, 50, 60])
    np.testing.assert_allclose(data[0].points, np.array(POINTS)[:, shown])
    assert (data.for_training().flip_indices, data[0].masks, data.problems) == (flips, None, [])


@pytest.mark.parametrize(
    ("names", "flips"),
    [
        (["L_Eye", "R_Eye", "tail"], [1, 0, 2]),
        (["earLeft", "LHip", "earRight", "RHip"], [2, 3, 0, 1]),
        (["left", "nose"], None),
        (["tail", "collar"], None),
    ],
)
def test_names_tell_left_from_right(names, flips):
    assert flip_indices(names, []) == flips


@pytest.mark.parametrize("format", ["voc", "yolo"])
def test_written_masks_keep_their_pieces_and_holes(folder, format):
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(80, 100)), 3) > 0
    folder.images("a.jpg")
    box = np.array([[0, 0, 100, 80]])
    if format == "voc":
        write_voc(folder.path("a.xml"), "a.jpg", (100, 80), box, ["cat"], masks=[mask])
    else:
        write_yolo(folder.path("a.txt"), (100, 80), box, [0], masks=[mask])
    assert (load_dataset(folder.root)[0].masks[0] != mask).mean() < 0.01


def test_public_masks_and_landmarks(shared_data):
    horses = load_dataset(shared_data / "horses")
    assert [len(horses.members(name)) for name in ("train", "val", "test")] == [50, 50, 49]
    file = horses[0].path.parents[1] / "masks" / horses[0].path.with_suffix(".png").name
    assert np.array_equal(horses[0].masks, [np.array(Image.open(file)) > 0])
    faces = load_dataset(shared_data / "face-landmarks", "train")
    assert np.concatenate([sample.points for sample in faces]).shape == (18, 68, 2)
    assert faces[0].points[0, :2].tolist() == [[201, 107], [201, 110]]
