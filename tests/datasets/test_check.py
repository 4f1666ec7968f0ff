import json
import shutil

import pytest
from PIL import Image

from pliant.cli import main


@pytest.fixture
def check(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["check", *map(str, arguments)])
        return ending.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def messy(folder):
    folder.labelled("train/a", "train/b", "train/c", "train/cut", "test/copy", "test/resaved")
    folder.images("train/new.jpg")
    shutil.copy(folder.path("train/a.jpg"), folder.path("test/copy.jpg"))
    with Image.open(folder.path("train/b.jpg")) as picture:
        picture.save(folder.path("test/resaved.jpg"), quality=60)
    folder.path("train/cut.jpg").write_bytes(folder.path("train/cut.jpg").read_bytes()[:-300])
    folder.voc("train/b.xml", [(1, 1, 80, 20)] * 2)
    folder.voc("train/c.xml", label="Cat")
    return folder.root


def test_json_report(check, messy):
    code, out, _ = check(messy, "--json")
    report = json.loads(out.replace(f"{messy}/", ""))
    assert code == 0
    assert report["splits"]["train"] == {"images": 3, "boxes": 4, "backgrounds": 0}
    assert report["classes"]["cat"] == {
        "boxes": 5,
        "ignored": 0,
        "images": 4,
        "size": [40] * 3,
        "aspect": [1, 1, 4],
    }
    assert report["unannotated"] == ["train/new.jpg"]
    assert report["duplicates"] == [
        {"files": ["test/copy.jpg", "train/a.jpg"], "identical": True},
        {"files": ["test/resaved.jpg", "train/b.jpg"], "identical": False},
    ]
    assert [leak["splits"] for leak in report["shared_between_splits"]] == [["test", "train"]] * 2
    causes = {problem["file"]: problem["cause"] for problem in report["problems"]}
    assert len(causes) == 3
    assert "truncated" in causes["train/cut.jpg"]
    assert "2 times" in causes["train/b.jpg"]
    assert "was 'cat' meant" in causes["train/c.jpg"]


def test_text_report(check, messy):
    assert "test and train: test/copy.jpg, train/a.jpg" in check(messy)[1]
    assert "Problems: none" in check(messy, "--split", "test")[1]


def test_nothing_usable_lists_every_problem_and_exits_2(check, folder):
    for n in range(30):
        folder.voc(f"{n}.xml")
    code, out, err = check(folder.root)
    assert (code, out.count("is missing")) == (2, 30)
    assert "no annotated image" in err
