import json
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from scipy import io, ndimage

import pliant
from pliant.alignment.costs import add_guide, match_costs
from pliant.alignment.levels import data_costs
from pliant.alignment.solvers import SOLVERS
from pliant.cli import main
from pliant.evaluation.keypoints import keypoint_accuracy

POINTS = np.stack(np.meshgrid(np.arange(50, 200, 10), np.arange(40, 150, 10)), axis=-1).reshape(-1, 2)


@pytest.fixture(scope="module")
def scene():
    """180 × 240 pixels of coloured blobs."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(180, 240, 3)), (6, 6, 0))
    return (128 + 110 * np.tanh(60 * noise)).astype(np.uint8)


def bend(points):
    return points + 7 * np.sin(points[..., ::-1] / 40) + [9, -4]


@pytest.fixture(scope="module")
def bent(scene):
    places = bend(np.indices(scene.shape[:2])[::-1].transpose(1, 2, 0)).T[::-1].swapaxes(1, 2)
    return np.dstack(
        [ndimage.map_coordinates(scene[..., c], places, order=1, mode="nearest") for c in range(3)]
    )


@pytest.fixture(scope="module")
def fit(bent, scene):
    return pliant.align(bent, scene)


def error(found, expected):
    return np.linalg.norm(found - expected, axis=-1).mean()


@pytest.mark.parametrize(("l1", "dot"), [(1, 1), (0.3, 0), (0, 1)])
@pytest.mark.parametrize("reach", [1, 9])
def test_costs_follow_the_formula(rng, l1, dot, reach):
    source, target = rng.normal(size=(3, 4, 5)), rng.normal(size=(3 + 2 * reach, 4 + 2 * reach, 5))
    guide, weights = rng.normal(size=(3, 4, 2)).astype("f"), rng.random((3, 4)).round().astype("f")
    costs = match_costs(source, target, float(l1), float(dot))
    add_guide(costs, guide, weights)
    for y, x, row, column in np.ndindex(3, 4, 2 * reach + 1, 2 * reach + 1):
        first, second = source[y, x], target[y + row, x + column]
        pull = weights[y, x] * np.abs(guide[y, x] - [column - reach, row - reach]).sum()
        expected = l1 * np.abs(second - first).sum() - dot * second @ first + pull
        assert costs[y, x, row, column] == pytest.approx(expected, abs=1e-4)


def test_leaving_the_image_is_never_the_cheapest_move(rng):
    inside = np.pad(np.ones((6, 6), bool), 2)
    source, target = 0.1 * rng.normal(size=(6, 6, 8)), rng.normal(size=(10, 10, 8)) * inside[..., None]
    moves = pliant.solve_flow(data_costs(source, target, inside, "l1")[..., :5], 0)
    y, x = np.indices((6, 6))
    assert inside[y + 2 + moves[..., 1], x + 2 + moves[..., 0]].all()


def test_an_image_stays_put_on_itself(scene):
    fit = pliant.align(scene, scene)
    assert np.abs(fit.flow).max() < 1e-3
    assert fit.distance < 1e-5
    assert np.array_equal(fit.warp(), scene)
    assert np.array_equal(fit.transfer_mask(scene[..., 0]), scene[..., 0])


def test_a_known_warp_is_found(fit, bent, scene):
    assert error(fit.transfer(POINTS), bend(POINTS)) < 1.5
    assert fit.flow.shape == (180, 240, 2)
    assert np.allclose(POINTS + fit.flow[POINTS[:, 1], POINTS[:, 0]], fit.transfer(POINTS), atol=1e-3)
    assert error(fit.warp() * 1.0, bent) < error(scene * 1.0, bent) / 4
    terms = fit.terms
    assert fit.energy == pytest.approx(terms.data + terms.smoothness * terms.deformation + terms.constraint)
    assert 0 < fit.distance < pliant.align(scene[::-1], scene).distance


def test_masks_travel_both_ways(fit):
    places = np.indices((180, 240))[::-1].transpose(1, 2, 0)
    in_target, in_source = (np.linalg.norm(p - [120, 90], axis=-1) < 50 for p in (places, bend(places)))
    for found, expected in ((fit.transfer_mask(in_source), in_target), (fit.warp(in_target), in_source)):
        assert found.dtype == bool
        assert (found & expected).sum() / (found | expected).sum() > 0.93
    assert set(np.unique(fit.warp(7 * in_target))) == {0, 7}


@pytest.mark.parametrize(
    "options",
    [{"method": "who"}, {"method": "hog"}, {"data_term": "l1"}, {"data_term": "dot"}, {"features": "colour"}]
    + [{"solver": solver, "method": "who"} for solver in SOLVERS],
    ids=str,
)
def test_every_option_aligns(bent, scene, options):
    assert error(pliant.align(bent, scene, **options).transfer(POINTS), bend(POINTS)) < 4


def test_smoothness_stiffens(fit, bent, scene):
    assert pliant.align(bent, scene, smoothness=1e6).terms.deformation == 0 < fit.terms.deformation


@pytest.mark.parametrize("size", [(480, 360), (130, 300)])
def test_images_of_two_sizes(scene, size):
    fit = pliant.align(scene, Image.fromarray(scene).resize(size))
    assert error(fit.transfer(POINTS), (POINTS + 0.5) * size / [240, 180] - 0.5) < 0.7
    assert fit.warp().shape == scene.shape
    assert fit.transfer_mask(np.ones((180, 240), bool)).shape == size[::-1]


def test_boxes_pick_the_objects_and_surroundings_are_used(scene):
    wide = np.hstack([scene[::-1], scene])
    fit = pliant.align(scene, wide, source_box=(40, 30, 200, 160), target_box=(310, 20, 470, 150))
    assert error(fit.transfer(POINTS), POINTS + np.array([240, 0])) < 1


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 3), (64, 64)])
def test_blank_and_tiny_images_give_finite_results(scene, shape):
    blank = np.zeros(shape, np.uint8)
    for source, target in ((blank, blank), (blank, scene), (scene, blank)):
        fit = pliant.align(source, target)
        assert np.isfinite([fit.energy, fit.distance, fit.flow.sum()]).all()
        assert fit.warp().shape[:2] == source.shape[:2]
        assert fit.transfer_mask(np.ones(source.shape[:2])).shape == target.shape[:2]


def test_missing_points_stay_missing(fit):
    assert np.isnan(fit.transfer([[np.nan, np.nan], [5, 5]])).tolist() == [[True, True], [False, False]]
    assert fit.transfer([]).shape == (0, 2)


def test_bad_input_is_explained(fit, scene):
    for options, cause in [
        ({"source_box": (300, 0, 400, 50)}, "source: the box 300, 0, 400, 50 lies outside the 240×180"),
        ({"target_box": (9, 9, 3, 30)}, "x1 < x2"),
        ({"target_box": (1, 2, 3)}, "four numbers"),
        ({"method": "sift"}, "unknown method"),
        ({"data_term": "l2"}, "unknown data term"),
        ({"smoothness": -1}, "smoothness"),
    ]:
        with pytest.raises(pliant.PliantError, match=cause):
            pliant.align(scene, scene, **options)
    for method in (fit.transfer, fit.warp, fit.transfer_mask):
        with pytest.raises(pliant.PliantError, match="shape"):
            method(np.zeros((4, 3)))


def test_keypoint_accuracy():
    truth = np.array([[0, 0], [100, 0], [0, 50], [np.nan, np.nan]])
    assert keypoint_accuracy(truth + np.array([[6, 8], [0, 11], [0, 0], [0, 0]]), truth) == pytest.approx(
        2 / 3
    )


def test_keypoints_of_real_cars(shared_data):
    images = sorted((shared_data / "pf-willow").glob("car(S)/*.png"))
    points = [io.loadmat(image.with_suffix(".mat"))["pts_coord"].T for image in images]
    found = [pliant.align(images[i - 1], images[i]).transfer(points[i - 1]) for i in range(10)]
    assert np.mean(list(map(keypoint_accuracy, found, points))) > 0.6


def test_the_command(fit, bent, scene, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(bent).save("a.png")
    Image.fromarray(scene).save("b.png")

    def run(line):
        with pytest.raises(SystemExit) as ending:
            main(["align", *line.split()])
        return ending.value.code, *capsys.readouterr()

    code, out, _ = run("a.png b.png -o picture.PNG --flow out.flo --json")
    assert code == 0
    assert json.loads(out)["energy"] == pytest.approx(fit.energy)
    assert Image.open("picture.PNG").width > 800
    written = (tmp_path / "out.flo").read_bytes()
    assert written[:12] == b"PIEH\xf0\0\0\0\xb4\0\0\0"
    assert np.array_equal(np.frombuffer(written[12:], "<f4").reshape(180, 240, 2), fit.flow)
    for line, cause in [
        ("a.png out.flo", "out.flo: not an image"),
        ("a.png b.png -o b.png", "would be overwritten"),
        ("a.png b.png --source-box 1,2", "four numbers"),
    ]:
        code, _, err = run(line)
        assert code == 2
        assert cause in err


def test_a_notebook_shows_the_source_beside_the_warped_target(fit):
    picture = np.array(Image.open(BytesIO(fit._repr_png_())))
    source, warped, _ = np.hsplit(picture, 3)
    np.testing.assert_array_equal([source, warped], [fit.source, fit.warp()])
    assert repr(fit).startswith(f"<Alignment: distance {fit.distance:.3f}")
