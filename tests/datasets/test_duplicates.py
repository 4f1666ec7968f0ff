import io

import numpy as np
import pytest
from PIL import Image

from pliant.datasets.duplicates import content_digest, fingerprint, group_near_duplicates
from pliant.io.images import find_images, read_image, read_reduced


def scene(rng):
    return np.array(Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8)).resize((320, 240)))


def groups_of(images):
    return group_near_duplicates([fingerprint(image) for image in images]).tolist()


def test_copies_and_frames_share_a_group(rng):
    originals = [scene(rng) for _ in range(150)]
    copies = []
    for image in originals[:10]:
        Image.fromarray(image).resize((131, 98)).save(file := io.BytesIO(), "JPEG", quality=50)
        copies += [read_image(Image.open(file)), image[1:, 2:], (image * 0.93).astype(np.uint8)]
    assert groups_of(originals + copies) == [*range(150), *np.repeat(range(10), 3)]


def test_a_fixed_camera_does_not_make_one_group(rng):
    def shots(side):
        for n in range(30):
            shot = board.copy()
            shot[n // 6 * 45 :, n % 6 * 50 :][:side, :side] = 255
            yield shot

    board = scene(rng) // 2
    assert groups_of(shots(25)) == list(range(30))
    assert np.bincount(groups_of(shots(4))).max() <= 6


@pytest.mark.parametrize("step", [1, 4, 25])
def test_a_pan_is_one_group_in_any_order(rng, step):
    def pan():
        wide = np.array(Image.fromarray(rng.integers(0, 256, (16, 60, 3), np.uint8)).resize((900, 240)))
        return [wide[at // 20 :, at:][:200, :260] for at in step * rng.permutation(24)]

    assert groups_of(pan()) == [0] * 24
    assert groups_of([*pan(), *pan(), scene(rng)]) == [0] * 24 + [1] * 24 + [2]


def test_a_still_video_is_one_group(rng):
    still = scene(rng) // 2 + 60
    assert groups_of([still + rng.integers(0, 9, still.shape, np.uint8) for _ in range(20)]) == [0] * 20


def test_one_object_moved_on_a_plain_ground_is_not_a_pan():
    shots = np.full((12, 240, 320, 3), 200, np.uint8)
    for number, shot in enumerate(shots):
        shot[20 + number // 4 * 60 :, 20 + number % 4 * 70 :][:50, :50] = 30
    assert groups_of(shots) == list(range(12))


def test_few_images(rng):
    assert groups_of([]) == []
    assert groups_of([scene(rng)]) == [0]
    assert groups_of([scene(rng)] * 12) == [0] * 12


def test_chess_boards_stay_apart(shared_data):
    groups = groups_of(read_reduced(path, 8)[0] for path in find_images(shared_data / "chess"))
    assert len(set(groups)) > 60 and np.bincount(groups).max() < 15


def test_the_digest_never_changes(tmp_path):
    (tmp_path / "a").write_bytes(b"abc")
    assert content_digest(tmp_path / "a") == "ba7816bf8f01cfea"  # The SHA-256 test vector.
