"""A model file whose header lacks a field, or has one of the wrong type."""

import copy
import json
import zipfile
from pathlib import Path

import pytest

import pliant

FOLDER = Path(__file__).parent / "version_1"


def fields(node, route=()):
    """The route to every named field, through the first item of each list."""
    if isinstance(node, list) and node:
        yield from fields(node[0], (*route, 0))
    elif isinstance(node, dict) and "__array__" not in node:
        for name, value in node.items():
            yield (*route, name)
            yield from fields(value, (*route, name))


@pytest.mark.parametrize("method", ["roots", "dictionary", "unshared", "dpm"])
@pytest.mark.parametrize("damage", ["missing", "wrong type"])
def test_every_damaged_field_is_named(tmp_path, method, damage):
    pliant.load(FOLDER / f"{method}.pliant").save(tmp_path / "whole.pliant")
    with zipfile.ZipFile(tmp_path / "whole.pliant") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["header.json"])
    routes = [route for route in fields(header["content"]) if route[:-1] != ("features",)]
    assert len(routes) > 30
    for *route, name in routes:
        if (name, damage) == ("depth_rule", "missing"):
            continue  # as in format 1
        damaged = copy.deepcopy(header)
        owner = damaged["content"]
        for step in route:
            owner = owner[step]
        if damage == "missing":
            del owner[name]
        else:
            owner[name] = 7 if isinstance(owner[name], str) else "seven"
        with zipfile.ZipFile(tmp_path / "damaged.pliant", "w") as archive:
            for member, data in (members | {"header.json": json.dumps(damaged)}).items():
                archive.writestr(member, data)
        with pytest.raises(pliant.PliantError, match=rf"damaged\.pliant: .*`{name}`"):
            pliant.load(tmp_path / "damaged.pliant")


@pytest.mark.parametrize("path", [None, 3, b"model.pliant", ["model.pliant"]])
def test_load_wants_a_path(path):
    with pytest.raises(pliant.PliantError, match=type(path).__name__):
        pliant.load(path)


def test_other_wrong_types_are_named_too(demo_folder):
    with pytest.raises(pliant.PliantError, match="int"):
        pliant.load_index(3)
    with pytest.raises(pliant.PliantError, match="progress"):
        pliant.evaluate(pliant.load(demo_folder / "fish.pliant"), demo_folder / "scenes" / "test", progress=3)
