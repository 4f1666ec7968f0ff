import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from pliant.errors import ImageError
from pliant.io.images import image_size, read_image

ENCODINGS = {
    "radiometric": lambda picture: np.rint(7400 + picture * 1.96).astype(np.uint16),
    "low counts": lambda picture: np.rint(picture * 0.4 + 100).astype(np.uint16),
    "signed": lambda picture: (picture * 5.0 - 900).astype(np.int16),
    "signed bytes": lambda picture: (picture - 128.0).astype(np.int8),
    "wide": lambda picture: (picture * 3.0 + 2e9).astype(np.int32),
    "celsius": lambda picture: (picture / 17 + 19.5).astype(np.float32),
    "reflectance": lambda picture: picture / 4000,
    "half": lambda picture: (picture / 17 - 5).astype(np.float16),
}


@pytest.fixture
def picture(rng):
    """A smooth RGB picture that reaches black and white."""
    return np.array(Image.fromarray(rng.choice(np.uint8([0, 90, 170, 255]), (6, 8, 3))).resize((80, 60)))


def close(found, picture, levels=3):
    expected = np.dstack([picture] * 3) if picture.ndim == 2 else picture
    return found.shape == expected.shape and np.abs(found - expected.astype(int)).max() <= levels


def write_png(path, values):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"byteorder": ">"}, {"byteorder": ">", "compression": "zlib"}]
)
def test_deep_tiffs_and_arrays_read_as_their_8_bit_copy(tmp_path, picture, encoding, options):
    for original, kind in ((picture, "rgb"), (picture[..., 0], "minisblack")):
        deep = ENCODINGS[encoding](original)
        tifffile.imwrite(tmp_path / "a.tif", deep, photometric=kind, **options)
        assert close(read_image(tmp_path / "a.tif"), original)
        assert close(read_image(deep), original)


@pytest.mark.parametrize("encoding", ["radiometric", "celsius"])
def test_separate_planes(tmp_path, picture, encoding):
    planes = np.moveaxis(ENCODINGS[encoding](picture), 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    assert close(read_image(tmp_path / "a.tif"), picture)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_deep_pngs(tmp_path, picture, channels):
    original = picture if channels > 2 else picture[..., 0]
    alpha = [np.full(picture.shape[:2], 65535)] * (channels in (2, 4))
    write_png(tmp_path / "a.png", np.dstack([ENCODINGS["radiometric"](original), *alpha]))
    assert close(read_image(tmp_path / "a.png"), original)
    with Image.open(tmp_path / "a.png") as opened:
        assert close(read_image(opened), original)


def test_deep_ppm(tmp_path, picture):
    data = ENCODINGS["radiometric"](picture).astype(">u2").tobytes()
    (tmp_path / "a.ppm").write_bytes(b"P6 80 60 65535\n" + data)
    assert close(read_image(tmp_path / "a.ppm"), picture)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("encoding", [None, "radiometric", "celsius"])
def test_turned_tiffs(tmp_path, picture, orientation, encoding):
    for original, kind in ((picture, "rgb"), (picture[..., 0], "minisblack")):
        values = ENCODINGS[encoding](original) if encoding else original
        tifffile.imwrite(tmp_path / "a.tif", values, photometric=kind, extratags=[(274, "H", 1, orientation)])
        tagged = Image.fromarray(original)
        tagged.getexif()[274] = orientation
        upright = ImageOps.exif_transpose(tagged)
        assert close(read_image(tmp_path / "a.tif"), np.asarray(upright))
        assert image_size(tmp_path / "a.tif") == upright.size


@pytest.mark.parametrize("absent", [0, -9999, 65535, np.nan, -np.inf, -3.4e38])
def test_no_data_and_stuck_pixels_do_not_set_the_range(picture, absent):
    deep = ENCODINGS["radiometric"](picture).astype(np.float32)
    deep[:10], deep[10, 5], deep[10, 40], deep[10, 60] = absent, 16383, 8600, 6900
    assert close(read_image(deep)[11:], picture[11:])


def test_small_hot_objects_keep_their_detail(rng):
    scene = rng.integers(0, 120, (200, 200))
    scene[50:56, 50:53], scene[50:56, 53:56] = 200, 255
    assert close(read_image((scene * 3 + 29000).astype(np.uint16)), scene)


def test_a_dim_8_bit_picture_in_a_wider_type_stays_dim(picture):
    dim = picture // 4 + 30
    for same in (dim / 255, dim.astype(np.float32), dim.astype(int), dim.astype(np.uint16) * 257):
        assert np.array_equal(read_image(same), dim)


def test_the_fixed_rule_of_older_models(picture):
    deep = ENCODINGS["radiometric"](picture)
    assert np.array_equal(read_image(deep, "fixed"), np.rint(deep / 257))
    assert close(read_image(ENCODINGS["signed"](picture), "fixed"), picture)


def test_many_bands_and_damage_are_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((9, 9, 7), "f4"), photometric=1, planarconfig="contig")
    with pytest.raises(ImageError, match=r"a\.tif: has 7 bands"):
        read_image(tmp_path / "a.tif")
    tifffile.imwrite(tmp_path / "a.tif", np.ones((90, 90, 3), "f4"), photometric="rgb", compression="zlib")
    whole = (tmp_path / "a.tif").read_bytes()
    for end in (6, 20, 100, len(whole) - 20):
        (tmp_path / "a.tif").write_bytes(whole[:end])
        with pytest.raises(ImageError, match=r"a\.tif"):
            read_image(tmp_path / "a.tif")
