"""The whole file against `detect`."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import pliant
from pliant.cli import main
from pliant.detection import second_stage
from pliant.detection.models import METHODS
from pliant.errors import OptionError, StorageError
from pliant.features import get_features


@pytest.fixture(scope="module")
def file(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    trained.save(folder / "model.pliant")
    with pytest.raises(SystemExit) as ending:
        main(["export", str(folder / "model.pliant"), "-o", str(folder / "model.onnx")])
    assert not ending.value.code
    return folder / "model.onnx"


@pytest.fixture(scope="module")
def run(file):
    return opened(file)


def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [slot.name for slot in session.get_outputs()]
    return lambda pixels: dict(zip(names, session.run(None, {"image": pixels}), strict=True))


def assert_same(outputs, found):
    assert len(outputs["boxes"]) == len(found) > 0
    assert (np.diff(outputs["confidences"]) <= 0).all()
    labels = np.array(found.classes)[outputs["classes"]]
    gaps = np.abs(found.boxes[:, None] - outputs["boxes"]).max(axis=2) + 1e6 * (
        found.labels[:, None] != labels
    )
    partners = gaps.argmin(axis=1)
    assert gaps.min(axis=1).max() < 0.5
    np.testing.assert_allclose(outputs["confidences"][partners], found.confidences, atol=0.01)
    assert ("masks" in outputs, "points" in outputs) == (found.masks is not None, found.points is not None)
    if "masks" in outputs:
        assert 0 <= np.sum(outputs["masks"][partners] != found.masks) < 0.01 * found.masks.sum()
    if "points" in outputs:
        np.testing.assert_allclose(outputs["points"][partners], found.points, atol=0.5)


def test_it_finds_what_detect_does(trained, run, outlines, unrounded):
    for sample in outlines[6:]:
        assert_same(run(sample.image), trained.detect(sample.image))


def test_several_zooms_tiles_rivals_and_weak_boxes(trained, outlines, unrounded, tmp_path, monkeypatch):
    pixels = np.vstack([np.hstack([sample.image for sample in outlines[at : at + 2]]) for at in (6, 8, 10)])
    models = [
        replace(
            model,
            calibration=replace(model.calibration, rivals=(rival,)),
            suppression=replace(model.suppression, nesting=0.2),
        )
        for model, rival in zip(trained.models, trained.classes[::-1], strict=True)
    ]
    # The scanner runs the network again on an image in tiles, so the templates are given no say.
    for name, value in {
        "TILE": 256,
        "TILE_MARGIN": 32,
        "TEMPLATE_WEIGHT": 0,
        "MIN_TEMPLATE_PROPOSAL": 99,
    }.items():
        monkeypatch.setattr(second_stage, name, value)
    scale = replace(trained.second_stage.scale, factor=1.3, power=0)
    stage = replace(trained.second_stage, scale=scale)
    detector = replace(trained, models=tuple(models), second_stage=stage, shapes=())
    assert len(scale.zooms(pixels.shape[1::-1])) > 1
    pliant.export(detector, tmp_path / "weak.onnx", min_confidence=0.02)
    assert_same(opened(tmp_path / "weak.onnx")(pixels), detector.detect(pixels, min_confidence=0.02))


def test_classes_with_heads_and_shapes_of_their_own(trained, outlines, unrounded, tmp_path):
    """As after adding a class to a trained detector."""
    (heads,), (shapes,) = trained.second_stage.heads, trained.shapes
    stage = replace(trained.second_stage, heads=tuple(heads.with_labels([label]) for label in heads.labels))
    with_points = replace(shapes, classes=(replace(shapes.classes[0], masks=None, flip=None),))
    with_mask = replace(shapes.classes[1], points=None, flip=np.empty(0, int))
    parts = with_points, replace(shapes, classes=(with_mask,), point_count=0)
    detector = replace(trained, second_stage=stage, shapes=parts)
    pliant.export(detector, tmp_path / "parts.onnx")
    assert_same(opened(tmp_path / "parts.onnx")(outlines[7].image), detector.detect(outlines[7].image))


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (700, 1), (33, 47), (130, 230)])
def test_any_size_and_nothing_to_find(trained, run, shape):
    pixels = np.full((*shape, 3), 100, np.uint8)
    outputs, count = run(pixels), len(trained.detect(pixels))
    assert {name: (value.shape, value.dtype) for name, value in outputs.items()} == {
        "boxes": ((count, 4), np.float32),
        "confidences": ((count,), np.float32),
        "classes": ((count,), np.int64),
        "masks": ((count, *shape), bool),
        "points": ((count, 3, 2), np.float32),
    }


def test_it_is_one_file_of_standard_operators(file):
    model = onnx.load(file, load_external_data=False)
    onnx.checker.check_model(model, full_check=True)
    assert [opset.domain for opset in model.opset_import] == [""]
    assert {prop.key: json.loads(prop.value) for prop in model.metadata_props}["names"] == ["sail", "wedge"]
    assert {path.name for path in file.parent.iterdir()} == {"model.pliant", "model.onnx"}


def test_it_replaces_only_its_own_files(trained, file, tmp_path):
    (tmp_path / "theirs.onnx").write_bytes(b"another network")
    with pytest.raises(StorageError, match="exists"):
        pliant.export(trained, tmp_path / "theirs.onnx")
    assert (tmp_path / "theirs.onnx").read_bytes() == b"another network"
    (tmp_path / "ours.onnx").write_bytes(file.read_bytes())
    pliant.export(replace(trained, shapes=()), tmp_path / "ours.onnx")
    assert len(onnx.load(tmp_path / "ours.onnx").graph.output) == 3


def test_refusals_give_the_reason(trained, tmp_path):
    model = trained.models[0]
    parts, _ = METHODS["dpm"].model.grow(model.cascade.gates[0], None, None)
    for reason, changes in {
        "hog": {"features": get_features("hog")},
        "second stage": {"second_stage": None},
        "rotate": {"rotate": 30.0},
        "dpm": {"method": "dpm", "models": (replace(model, components=(parts,)),)},
        "masks or points": {"shapes": (replace(trained.shapes[0], weights=None),)},
    }.items():
        with pytest.raises(OptionError, match=reason):
            pliant.export(replace(trained, **changes), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
