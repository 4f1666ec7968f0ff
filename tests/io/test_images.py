import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from pliant.errors import ImageError
from pliant.io import images
from pliant.io.images import find_images, image_size, read_image, read_reduced, upright_boxes

ORIENTATIONS = range(1, 9)


def save(path, pixels, orientation, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif, **options)
    return path


@pytest.fixture
def pixels(rng):
    return rng.integers(0, 256, (20, 30, 3), dtype=np.uint8)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_orientation_agrees_with_pillow(tmp_path, pixels, orientation, suffix, monkeypatch):
    monkeypatch.setattr(images, "_STRIP_PIXELS", 220)
    path = save(tmp_path / f"a.{suffix}", pixels, orientation)
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert expected.shape == ((30, 20, 3) if orientation > 4 else (20, 30, 3))
    assert np.array_equal(read_image(path), expected)
    assert image_size(path) == expected.shape[1::-1]
    with path.open("rb") as file:
        assert np.array_equal(read_image(Image.open(file)), expected)


@pytest.mark.parametrize("orientation", [0, 9, 65535])
def test_invalid_orientation_means_upright(tmp_path, pixels, orientation):
    assert np.array_equal(read_image(save(tmp_path / "a.png", pixels, orientation)), pixels)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_boxes_turn_with_the_pixels(tmp_path, orientation):
    stored = np.zeros((20, 30, 3), np.uint8)
    stored[2:7, 4:15] = 255
    path = save(tmp_path / "a.png", stored, orientation)
    ys, xs = np.nonzero(read_image(path)[..., 0])
    turned = upright_boxes(np.array([[4.0, 2, 15, 7]]), image_size(path), orientation)
    assert turned.tolist() == [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]


@pytest.mark.parametrize("size", [(256, 192), (253, 190), (252, 187)])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_reduced_coordinates_scale_exactly(tmp_path, orientation, size):
    def centroid(image):
        weights = np.maximum(image[..., 0] - 4.0, 0)
        return (np.indices(weights.shape) + 0.5).reshape(2, -1) @ weights.ravel() / weights.sum()

    ys, xs = np.indices(size[::-1])
    blob = (255 * np.exp(-((xs - 90) ** 2 + (ys - 70) ** 2) / 500)).astype(np.uint8)
    path = save(tmp_path / "a.jpg", blob, orientation, quality=98)
    full = read_image(path)
    for factor in (1.9, 3, 5, 20):
        small, full_size, reduction = read_reduced(path, factor)
        assert full_size == full.shape[1::-1]
        assert reduction <= factor
        if orientation == 1 or size == (256, 192):
            assert reduction == {1.9: 1, 3: 2, 5: 4, 20: 8}[factor]
        assert small.shape[:2] == tuple(-(-side // reduction) for side in full.shape[:2])
        assert centroid(small) * reduction == pytest.approx(centroid(full), abs=0.15)


def test_only_jpeg_files_are_reduced(tmp_path, pixels):
    assert read_reduced(save(tmp_path / "a.png", pixels, 1), 4)[2] == 1
    assert read_reduced(pixels, 4)[1:] == ((30, 20), 1)
    with Image.open(save(tmp_path / "a.jpg", pixels, 1)) as picture:
        assert read_reduced(picture, 4)[2] == 1
        assert picture.size == (30, 20)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("LA", "png"), ("P", "gif"), ("RGBA", "png"), ("CMYK", "jpg"), ("1", "bmp")],
)
def test_modes_become_rgb(tmp_path, mode, suffix):
    grey = np.repeat([0, 255], 16).astype(np.uint8) * np.ones((16, 1), np.uint8)
    Image.fromarray(grey).convert(mode).save(path := tmp_path / f"a.{suffix}")
    result = read_image(path)
    assert result.dtype == np.uint8 and result.flags.writeable and result.flags.c_contiguous
    assert np.abs(result - np.dstack([grey] * 3).astype(int)).max() <= 2


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_deep_images_are_scaled_not_clipped(tmp_path, pixels, suffix, white):
    deep = np.rint(pixels[..., 0] / 255 * white).astype(np.uint16)
    Image.fromarray(deep).save(path := tmp_path / f"a.{suffix}")
    assert np.array_equal(read_image(path)[..., 1], pixels[..., 0])


def test_transparency_is_white():
    rgba = np.array([[[10, 20, 30, 255], [10, 20, 30, 0]]], np.uint8)
    assert read_image(rgba).tolist() == [[[10, 20, 30], [255, 255, 255]]]


def test_arrays(pixels):
    assert read_image(pixels) is pixels
    for same in (pixels / 255, pixels.astype(np.float32), pixels.astype(int), pixels.astype(np.uint16) * 257):
        assert np.array_equal(read_image(same), pixels)
    assert read_image(pixels[:, ::-1]).flags.c_contiguous
    assert np.array_equal(read_image(pixels[..., :1]), pixels[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.full((4, 4), np.nan), "NaN"),
        (np.zeros((3, 40, 50)), "shape"),
        (np.zeros(5), "shape"),
        (np.zeros((0, 4, 3)), "no pixels"),
        (np.full((4, 4), "a"), "numbers"),
        (np.broadcast_to(np.uint8(0), (10_000, 10_000)), "limit"),
        (None, "not NoneType"),
    ],
)
def test_bad_arrays(image, cause):
    with pytest.raises(ImageError, match=cause):
        read_image(image)


def test_bad_files_are_named(tmp_path, rng):
    whole = save(tmp_path / "whole.jpg", rng.integers(0, 256, (99, 99, 3), dtype=np.uint8), 1).read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.jpg").write_text("hello")
    for name, cause in [("cut.jpg", "truncated"), ("text.jpg", "not an image"), ("gone.jpg", "no such file")]:
        with pytest.raises(ImageError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)


def test_size_and_limit_need_no_decoding(tmp_path, pixels, monkeypatch):
    path = save(tmp_path / "a.png", pixels, 6)
    monkeypatch.delattr(ImageFile.ImageFile, "load")
    monkeypatch.delattr(Image.Image, "load")
    assert image_size(path) == (20, 30)
    monkeypatch.setattr(images, "MAX_PIXELS", 500)
    with pytest.raises(ImageError, match="30×20 is over the limit"):
        read_image(path)


def test_find_images(tmp_path):
    for name in ["b.JPG", "a.png", "._a.png", "notes.txt", "sub/c.Jpeg", ".cache/d.jpg", "__MACOSX/e.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert [path.name for path in find_images(tmp_path)] == ["a.png", "b.JPG", "c.Jpeg"]


def test_heic_is_upright_or_names_its_extra():
    path = Path(__file__).with_name("turned.heic")  # 96×64 with a red top left quarter, and orientation 6
    pixels = read_image(path)
    assert image_size(path) == (64, 96) and pixels[20, 50, 0] > 200 and pixels[20, 10, 0] < 30
    code = (
        f"import sys; sys.modules['pi_heif'] = None; import {images.__name__} as m; m.read_image(sys.argv[1])"
    )
    assert (
        "`heic` extra"
        in subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stderr
    )
