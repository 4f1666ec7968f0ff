import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from pliant.deformation.dictionary import Basis, cluster_flows
from pliant.deformation.flow import spread, warp
from pliant.deformation.matching import match_blocks
from pliant.deformation.shared import SharedBasis


def test_warp_is_bilinear_sampling_and_spread_is_its_transpose(rng):
    cells, template = rng.normal(size=(2, 6, 7, 5)).astype(np.float32)
    flow = rng.uniform(-3, 3, (6, 7, 2))
    rows, columns = np.indices((6, 7))
    where = [rows + flow[..., 1], columns + flow[..., 0]]
    expected = np.stack(
        [map_coordinates(cells[..., c], where, order=1, mode="nearest") for c in range(5)], -1
    )
    np.testing.assert_allclose(warp(cells, flow), expected, atol=1e-5)
    assert np.isclose(np.vdot(template, warp(cells, flow)), np.vdot(spread(template, flow), cells), atol=1e-4)


def test_block_matching_equals_brute_force(rng):
    template, example = rng.normal(size=(2, 7, 8, 4))
    padded_template, padded_example = (np.pad(a, ((4, 4), (4, 4), (0, 0))) for a in (template, example))
    flow = match_blocks(template, example[None])[0]
    for y, x in np.ndindex(7, 8):
        block = padded_template[y + 2 : y + 7, x + 2 : x + 7]
        scores = {
            (dx - 2, dy - 2): np.vdot(block, padded_example[y + dy : y + dy + 5, x + dx : x + dx + 5])
            for dy, dx in np.ndindex(5, 5)
        }
        assert tuple(flow[y, x]) == max(scores, key=scores.get)


def test_known_warps_are_recovered_by_the_dictionary(rng):
    template = gaussian_filter(rng.normal(size=(16, 20, 16)), (0.5, 0.5, 0)).astype(np.float32)
    rows, columns = np.indices((16, 20))
    shear, bend = (rows - 7.5) / 5, ((columns - 9.5) / 9.5) ** 2 * 2 - 1
    truths = [np.stack(pair, -1) for s in (1, -1) for pair in ((s * shear, 0 * shear), (0 * bend, s * bend))]
    examples = np.stack(
        [spread(template, truths[i % 4]) + rng.normal(0, 0.3, template.shape) for i in range(60)]
    )
    flows = match_blocks(template, examples)
    dictionary, entries = cluster_flows(flows, Basis.of(flows, 5), 4, seed=0)
    for kind, truth in enumerate(truths):
        assert len(set(entries[kind::4])) == 1
        assert np.abs(dictionary[entries[kind]] - truth).mean() < 0.2


def test_identical_flows_give_one_entry():
    flows = np.ones((5, 4, 4, 2))
    dictionary, entries = cluster_flows(flows, Basis.of(flows, 5), 10, seed=0)
    np.testing.assert_allclose(dictionary, flows[:1])
    assert not entries.any()


def test_a_shared_basis_carries_a_deformation_to_another_shape(rng, tmp_path):
    def shears(rows, columns):
        shear = np.zeros((rows, columns, 2))
        shear[..., 0] = ((np.arange(rows) + 0.5) / rows - 0.5)[:, None] * columns
        return rng.normal(0, 0.1, (20, 1, 1, 1)) * shear

    SharedBasis.pool([shears(10, 20), shears(22, 12)], ["a", "b"]).save(tmp_path / "ab.basis")
    basis, flows = SharedBasis.load(tmp_path / "ab.basis").on((14, 14), 1), shears(14, 14)
    assert np.abs(basis.flows(basis.coefficients(flows)) - flows).mean() < 0.05 * np.abs(flows).mean()
