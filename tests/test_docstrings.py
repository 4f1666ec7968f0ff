"""Every public name has a docstring with an example, and the examples run."""

import doctest

import numpy as np
import pytest

import pliant


@pytest.mark.parametrize("name", sorted(pliant.__all__))
def test_the_examples_of(name, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    known = {"pliant": pliant, "np": np, "demo": demo_folder}
    docstrings = doctest.DocTestFinder().find(getattr(pliant, name), name, globs=known)
    assert any(docstring.examples for docstring in docstrings), f"pliant.{name} has no example"
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not sum(runner.run(docstring).failed for docstring in docstrings)
