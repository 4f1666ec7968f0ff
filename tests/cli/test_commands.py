import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pliant
from pliant.cli import terminal
from pliant.cli.common import guarded
from pliant.demo import make_scene, write_scenes
from pliant.demo.running import CONTENTS


def test_help_needs_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "pliant", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "numba", "PIL", "rich", "matplotlib"}
    assert all(name in ran.stdout for name in ("train", "detect", "evaluate", "inspect", "demo"))


def test_version(run):
    assert run("--version").out == f"pliant {pliant.__version__}\n"


def test_a_closed_pipe_ends_quietly(model, photos):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pliant", "detect", model, photos]
    ran = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, "")


def test_ctrl_c_ends_quietly(run, monkeypatch):
    def interrupted(path):
        raise KeyboardInterrupt

    monkeypatch.setattr("pliant.detection.detector.load", interrupted)
    ran = run("inspect", "any.pliant")
    assert (ran.code, ran.err) == (130, "Interrupted.\n")


@pytest.mark.parametrize("home", ["home", "file/home"])
def test_a_read_only_install_works_with_or_without_a_home(tmp_path, home):
    # Permissions do not bind root, but a file in the place of a folder does.
    package = shutil.copytree(
        Path(pliant.__file__).parent,
        tmp_path / "pliant",
        ignore=shutil.ignore_patterns("__pycache__", "bundled"),
    )
    for blocker in [tmp_path / "file", *(file.parent / "__pycache__" for file in package.rglob("*.py"))]:
        blocker.touch()
    environment = {"HOME": str(tmp_path / home), "PYTHONPATH": str(tmp_path)}
    program = "import numpy, pliant; print(pliant.__file__, pliant.hog(numpy.zeros((40, 40))).shape)"
    shown = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert shown.strip() == f"{package / '__init__.py'} (3, 3, 32)"
    assert any(tmp_path.rglob("*.nbi")) == (home == "home")


def test_compilation_is_announced_once_and_only_when_it_happens(capsys):
    import numba

    def double(value):
        return 2 * value

    double.__module__ = "pliant"
    compiled = numba.njit(double)
    command = guarded(lambda: (compiled(1), compiled(1.0)), uses_kernels=True)
    command()
    assert capsys.readouterr().err.count("Compiling") == 1
    command()
    assert capsys.readouterr().err == ""


def test_progress_without_a_terminal_is_an_occasional_plain_line(capsys, monkeypatch):
    now = [0]
    monkeypatch.setattr(terminal, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    with terminal.progress_display() as progress:
        for now[0] in range(11):
            progress("Mining", now[0], 100)
    assert capsys.readouterr().err == "Mining: 5/100, 1:35 left\nMining: 10/100, 1:30 left\n"


def test_progress_on_a_terminal_shows_names_as_they_are(monkeypatch):
    screen = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress_display() as progress:
        progress("Mining [/red]", 3, 10)
    assert "Mining [/red]" in screen.getvalue() and "3/10" in screen.getvalue()


def test_the_demo_learns_its_fish(run, demo_folder, model):
    assert all((demo_folder / name).exists() for name in CONTENTS)
    result = json.loads(run("evaluate", model, demo_folder / "scenes", "--json").out)
    assert result["split"] == "test" and result["held_out"] and result["mean_ap"] > 0.85


def test_scenes_follow_their_seed():
    first, again, other = (make_scene(np.random.default_rng(seed))[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_demo_leaves_other_files_alone(run):
    Path("report.html").write_text("mine")
    assert run("demo", "-o", ".").code == 2 and Path("report.html").read_text() == "mine"


def test_train_skips_a_bad_file_and_saves_a_model(run):
    data = write_scenes("photos", 10, seed=7)
    data[3].path.write_bytes(b"")
    ran = run("train", "photos", "-o", "m.pliant", "--method", "roots", "--features", "hog")
    assert ran.code == 0 and "scene-003.jpg" in ran.err
    detector = pliant.load("m.pliant")
    assert (detector.classes, detector.method, detector.features.name) == (["fish"], "roots", "hog")
    assert f"{detector.models[0].size_range[0]:.0f} px" in ran.out and "recall" in ran.out
    assert sorted(path.name for path in Path().iterdir()) == ["m.pliant", "photos"]

    for output in ("--json", "--report=r.html"):
        ran = run("evaluate", "m.pliant", "photos", output)
        assert "9 of 9 images were seen in training" in ran.err and "held-out images" not in ran.out
        assert '"held_out": false' in ran.out or "Not a held-out score" in ran.out
    assert "Not a held-out score" in Path("r.html").read_text()
    assert run("inspect", "m.pliant", "-o", "m.html").code == 0


def test_inspect_describes_and_draws(run, model):
    facts = json.loads(run("inspect", model, "--json", "-o", "m.png").out)
    assert facts["classes"]["fish"]["components"][0]["deformations"] > 1
    assert Path("m.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["inspect", "notes.txt"], "notes.txt: is damaged"),
        (["inspect", "gone.pliant"], "gone.pliant"),
        (["inspect", "m.pliant", "-o", "m.pliant"], "must end in .html"),
        (["train", "gone", "-o", "m.pliant"], "gone"),
        (["train", ".", "-o", "notes.txt"], "notes.txt: exists and is not a pliant model"),
        (["train", ".", "-o", "notes.txt/m.pliant"], "cannot write"),
        (["evaluate", "m.pliant", ".", "--report", "notes.txt"], "must end in .html"),
    ],
)
def test_bad_input_gives_one_message(run, arguments, cause):
    Path("notes.txt").write_text("mine")
    ran = run(*arguments)
    assert (ran.code, ran.out, len(ran.err.splitlines())) == (2, "", 1) and cause in ran.err
    assert Path("notes.txt").read_text() == "mine"


def test_an_index_replaces_no_other_file(run, model):
    write_scenes("photos", 2, seed=7)
    for name, content in (("labels.csv", b"mine"), ("kept.pliant", Path(model).read_bytes())):
        Path(name).write_bytes(content)
        assert run("index", "photos", "-o", name).code == 2 and Path(name).read_bytes() == content


def test_drawings_are_neither_labelled_nor_trained_on(run, model):
    data = write_scenes("photos", 2, seed=7)
    run("detect", model, "photos", "--draw", "drawn")
    assert run("detect", model, "drawn", "--labels", "drawn").code == 0
    assert not list(Path("drawn").glob("*.xml"))
    with pytest.raises(pliant.PliantError, match="no readable image"):
        pliant.train(
            [pliant.Sample(Path("drawn", one.path.name), one.boxes) for one in data], features="colour"
        )
