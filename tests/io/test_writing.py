from pathlib import Path

import pytest
from PIL import Image

from pliant.errors import StorageError
from pliant.io.images import save_picture
from pliant.io.storage import save_archive
from pliant.io.writing import atomic, write_file
from pliant.report.html import write_page


def write_flow(path):
    with write_file(path, "flow") as draft:
        draft.write_bytes(b"PIEH")


WRITERS = {
    "model": lambda path: save_archive(path, "model", 1, {}),
    "basis": lambda path: save_archive(path, "basis", 1, {}),
    "picture": lambda path: save_picture(Image.new("RGB", (8, 8)), path),
    "page": lambda path: write_page(path, "base.html", title="A page"),
    "flow": write_flow,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_is_replaced_only_by_one_of_its_own_kind(tmp_path, kind):
    path = tmp_path / "output.png"
    path.touch()
    WRITERS[kind](path)
    WRITERS[kind](path)
    before = path.read_bytes()
    for other in WRITERS.keys() - {kind}:
        with pytest.raises(StorageError, match=f"exists and is not a pliant {other}"):
            WRITERS[other](path)
    assert path.read_bytes() == before

    path.write_bytes(b"PIEH, and somebody's work")
    with pytest.raises(StorageError, match="exists"):
        WRITERS[kind](path)
    assert path.read_bytes() == b"PIEH, and somebody's work"


def test_a_file_that_is_open_on_windows_is_named_and_kept(tmp_path, monkeypatch):
    def refuse(draft, target):
        raise PermissionError(13, "Access is denied")

    WRITERS["model"](tmp_path / "a.pliant")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(StorageError, match=r"a\.pliant: .*close any program"):
        WRITERS["model"](tmp_path / "a.pliant")
    assert [path.name for path in tmp_path.iterdir()] == ["a.pliant"]


def test_a_private_file_stays_private(tmp_path):
    (file := tmp_path / "labels.txt").touch(0o600)
    with atomic(file) as draft:
        draft.write_text("new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)
