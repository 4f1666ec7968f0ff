import pickle

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import pliant
from pliant.alignment.costs import match_costs
from pliant.alignment.solvers import minimise_flow
from pliant.evaluation.retrieval import retrieval_ap
from pliant.features import get_features
from pliant.features.hog import Hog
from pliant.retrieval import crops, exemplar
from pliant.retrieval.distances import DISTANCES
from pliant.retrieval.pairs import align_pairs, aligned_cosines

FACING = np.arange(12) % 2


@pytest.fixture(scope="module")
def matrices(animals):
    return pliant.distance_matrices(animals, jobs=1)


def test_ap_equals_scikit_learns(rng):
    distances, labels = rng.integers(0, 9, (30, 30)), np.append(rng.integers(0, 3, 29), 7)
    others = ~np.eye(30, dtype=bool)
    each = [
        average_precision_score(labels[others[i]] == labels[i], -distances[i, others[i]]) for i in range(29)
    ]
    assert retrieval_ap(distances, labels) == pytest.approx(np.mean(each))


def test_pairs_follow_the_formulas(rng):
    # One row of cells is a chain, where messages are exact.
    sources, targets = rng.normal(size=(2, 1, 6, 4)).astype("f"), rng.normal(size=(3, 5, 10, 4)).astype("f")
    pairs = align_pairs(sources, targets, 0.05, l1=1)
    cosines = aligned_cosines(sources, targets, pairs.flows)
    for i, j in np.ndindex(2, 3):
        costs, flow = match_costs(sources[i], targets[j], 1.0, 1.0)[..., :5], pairs.flows[i, j, 0]
        deformation = np.abs(np.diff(flow, axis=0)).sum()
        energy = costs[0, np.arange(6), flow[:, 1] + 2, flow[:, 0] + 2].sum() + 0.05 * deformation
        assert (6 * pairs.energies[i, j], 6 * pairs.deformations[i, j]) == pytest.approx(
            (energy, deformation)
        )
        assert energy == pytest.approx(minimise_flow(costs, 0.05).energy, abs=0.1)
        moved = targets[j, 2 + flow[:, 1], 2 + np.arange(6) + flow[:, 0]]
        expected = np.vdot(moved, sources[i]) / np.linalg.norm(moved) / np.linalg.norm(sources[i])
        assert cosines[i, j] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", DISTANCES)
def test_every_distance_tells_left_from_right(matrices, name):
    assert matrices[name].shape == (12, 12)
    assert (matrices[name].argmin(axis=1) == np.arange(12)).all()
    assert retrieval_ap(matrices[name], FACING) > 0.8


def test_hog_is_the_plain_cosine(animals, matrices):
    hog = get_features("hog")
    cells = np.array([hog.sample(hog.prepare(one), (-30, -30, 150, 150), 18, 18) for one in animals])
    rows = cells[:, 3:15, 3:15].reshape(12, -1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert np.allclose(matrices["hog"], 1 - rows @ rows.T, atol=1e-4)
    assert (matrices["rigid"] <= matrices["hog"] + 1e-5).all()
    assert (matrices["hog-aligned+deformation"] >= matrices["hog-aligned"]).all()


def test_the_default_is_symmetric_and_depends_on_the_pair_alone(animals, matrices):
    assert np.array_equal(matrices["pose"], matrices["pose"].T)
    assert np.allclose(pliant.distance_matrix(animals[3:6]), matrices["pose"][3:6, 3:6], atol=1e-6)
    assert retrieval_ap(matrices["pose"], FACING) == 1


def test_alignment_forgives_a_loose_box(animals):
    found = pliant.distance_matrices([animals[0]] * 2, [None, (10, -10, 130, 110)])
    assert found["pose"][0, 1] < 0.6 * found["pose-unaligned"][0, 1]
    assert found["hog-aligned"][0, 1] < 0.3 * found["hog"][0, 1]
    assert found["rigid"][0, 1] < 0.01


def test_threads_and_pickling_change_nothing(animals, matrices, monkeypatch):
    threaded = pliant.distance_matrices(animals, jobs=3)

    def as_on_a_cluster(function, items, jobs):
        function = pickle.loads(pickle.dumps(function))
        return (function(pickle.loads(pickle.dumps(item))) for item in items)

    monkeypatch.setattr(crops, "map_work", as_on_a_cluster)
    monkeypatch.setattr(exemplar, "map_work", as_on_a_cluster)
    for name, matrix in pliant.distance_matrices(animals).items():
        assert np.array_equal(matrix, matrices[name])
        assert np.array_equal(threaded[name], matrices[name])


def test_each_image_is_prepared_once(folder):
    prepared = []

    class Counting(Hog):
        def prepare(self, pixels, keep=True):
            prepared.append(pixels)
            return super().prepare(pixels)

    images = [folder / "00.png", folder / "01.png", str(folder / "00.png")]
    found = pliant.distance_matrix(images, [None, None, (0, 0, 120, 120)], features=Counting())
    assert len(prepared) == 2
    assert found[0, 2] < 1e-5 < found[0, 1]


def test_blank_and_tiny_images_give_finite_distances(animals):
    images = [np.zeros((1, 1)), np.full((50, 3), 255), np.zeros((64, 64)), animals[0]]
    for features in ("hog", "colour"):
        assert np.isfinite(list(pliant.distance_matrices(images, features=features).values())).all()
    assert pliant.distance_matrix(images[:1]).tolist() == [[0]]


def test_bad_input_is_explained(animals, folder):
    (folder / "bad.jpg").write_text("no")
    for arguments, options, cause in [
        (([],), {}, "gallery is empty"),
        ((folder,), {}, "a list"),
        (([folder / "bad.jpg"],), {}, "bad.jpg: not an image"),
        ((animals, [None]), {}, "12 images need as many boxes"),
        ((animals[:2], [None, (200, 0, 300, 9)]), {}, "image 1: the box 200, 0, 300, 9 lies outside"),
        ((animals[:1], [(0, 0, np.nan, 9)]), {}, "finite"),
        ((animals,), {"distance": "sift"}, "choose from pose"),
        ((animals * 2000,), {}, "limit"),
    ]:
        with pytest.raises(pliant.PliantError, match=cause):
            pliant.distance_matrix(*arguments, **options)


def test_viewpoints_of_real_toy_cars(shared_data):
    images = sorted((shared_data / "eth80-cars").glob("*/*.png"))
    assert retrieval_ap(pliant.distance_matrix(images), [image.parent.name for image in images]) > 0.93
