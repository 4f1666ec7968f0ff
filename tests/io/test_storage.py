import numpy as np
import pytest

from pliant.errors import StorageError
from pliant.io.storage import load_archive, save_archive
from pliant.io.writing import atomic


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_damage_is_an_error_or_harmless(rng, tmp_path):
    path, values = tmp_path / "file", rng.random(50)
    save_archive(path, "model", 1, {"values": [values]})
    whole = path.read_bytes()
    for at in range(0, len(whole), 3):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(load_archive(path, "model", 1, dict)["values"][0], values)
            except StorageError as error:
                assert str(path) in str(error)


def test_newer_versions_and_other_kinds_are_named(tmp_path):
    save_archive(tmp_path / "file", "model", 2, {})
    with pytest.raises(StorageError, match="upgrade pliant"):
        load_archive(tmp_path / "file", "model", 1, dict)
    with pytest.raises(StorageError, match="is a pliant model, not a pliant index"):
        load_archive(tmp_path / "file", "index", 2, dict)


def test_objects_are_never_pickled(tmp_path):
    with pytest.raises(ValueError, match="pickle"):
        save_archive(tmp_path / "file", "model", 1, {"values": np.array([{}])})
    assert not list(tmp_path.iterdir())
