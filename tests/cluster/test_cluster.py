"""A real scheduler and worker processes, on loopback."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import pliant
from pliant.cli import main
from pliant.errors import ClusterError, ImageError
from pliant.execution.parallel import map_work, thread_count
from pliant.training import recipe

distributed = pytest.importorskip("distributed")


def start_scheduler():
    return distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client, and a function that tops its workers up to a number and returns their processes by pid."""
    processes = {}
    with start_scheduler() as scheduler, distributed.Client(scheduler, set_as_default=False) as client:

        def ensure_workers(count):
            command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
            command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
            for _ in range(count - sum(process.poll() is None for process in processes.values())):
                folder = tmp_path_factory.mktemp("worker")
                process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
                processes[process.pid] = process
            client.wait_for_workers(count, timeout=60)
            return processes

        try:
            yield client, ensure_workers
        finally:
            for process in processes.values():
                process.kill()
                process.wait()


@pytest.fixture
def client(cluster):
    cluster[1](2)
    return cluster[0]


def command(*arguments):
    with pytest.raises(SystemExit) as ending:
        main([str(argument) for argument in arguments])
    return ending.value.code


def test_results_come_in_order_and_the_function_travels_once(client, tmp_path):
    def note_arrival(folder):
        with Path(folder, "arrivals").open("a") as file:
            print(os.getpid(), file=file)

    class Cargo:
        def __reduce__(self):
            return note_arrival, (str(tmp_path),)

    def work(cargo, item):
        time.sleep(0.002)
        return item * item, thread_count(4), os.getpid()

    squares, threads, pids = zip(*map_work(partial(work, Cargo()), iter(range(300)), client), strict=True)
    assert list(squares) == [item * item for item in range(300)] and set(threads) == {1}
    assert Counter(map(int, (tmp_path / "arrivals").read_text().split())) == dict.fromkeys(pids, 1)
    assert len(set(pids)) == 2
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if name.startswith("pliant")]


def test_an_error_comes_after_the_results_before_it(client):
    def work(item):
        if item == 50:
            raise ImageError("fifty")
        return item

    results = []
    with pytest.raises(ImageError, match="fifty"):
        results.extend(map_work(work, range(99), client))
    assert results == list(range(50))


def test_commands_give_the_local_results(client, demo_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(demo_folder)  # the workers are somewhere else
    outputs = []
    for where in (["--jobs", 1], ["--scheduler", client.scheduler.address]):
        assert command("detect", "fish.pliant", "scenes/test", "gone.jpg", "--json", *where) == 1
        assert command("evaluate", "fish.pliant", "scenes", "--json", *where) == 0
        out, err = capsys.readouterr()
        outputs.append((out, [line for line in err.splitlines() if line.startswith("warning")]))
    assert outputs[0] == outputs[1]


def test_training_gives_the_local_model(client, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(demo_folder)
    samples = pliant.load_dataset("scenes/train")[:4]
    labels = [["eel", "ray"][index % 2] for index in range(4)]
    data = pliant.Dataset(
        pliant.Sample(sample.path, sample.boxes, [label] * len(sample.boxes))
        for sample, label in zip(samples, labels, strict=True)
    )
    pliant.train(data, jobs=client, features="colour").save(tmp_path / "far.pliant")
    pliant.train(data, jobs=1, features="colour").save(tmp_path / "near.pliant")
    assert (tmp_path / "far.pliant").read_bytes() == (tmp_path / "near.pliant").read_bytes()


def test_distances_equal_the_local_ones(client, demo_folder, monkeypatch):
    monkeypatch.chdir(demo_folder)
    images = sorted(Path("scenes", "test").glob("*.jpg"))[:4]
    assert (pliant.distance_matrix(images, jobs=client) == pliant.distance_matrix(images, jobs=1)).all()


def test_a_file_that_workers_cannot_see_is_an_error_not_a_skip(client, demo_folder, tmp_path):
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs a path that means something else to each process")
    (tmp_path / "a.jpg").write_bytes((demo_folder / "scenes" / "test" / "scene-000.jpg").read_bytes())
    detector = pliant.load(demo_folder / "fish.pliant")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ClusterError, match=r"a\.jpg: .* cannot see"):
        patch.chdir(tmp_path)
        pliant.detect_batch(detector, "/proc/self/cwd/a.jpg", jobs=client)


def test_another_version_on_the_workers_is_refused(client, monkeypatch):
    monkeypatch.setitem(vars(pliant), "__version__", "0.0.0")
    with pytest.raises(ClusterError, match=r"it needs 0\.0\.0"):
        list(map_work(abs, [1], client))


def kill_a_busy_worker(client, processes):
    owed = {address: len(keys) for address, keys in client.has_what().items()}
    owed = {address: count + len(client.processing()[address]) for address, count in owed.items()}
    victim = max(owed, key=owed.get)
    assert owed[victim] > 0
    process = processes[client.run(os.getpid, workers=[victim])[victim]]
    process.kill()
    process.wait()


def test_a_killed_worker_loses_and_doubles_nothing(cluster, demo_folder, tmp_path):
    client, ensure_workers = cluster
    processes = ensure_workers(2)
    detector, scenes, seen = pliant.load(demo_folder / "fish.pliant"), demo_folder / "scenes", []

    def on_result(result):
        seen.append(result.path)
        if len(seen) == 3:
            kill_a_busy_worker(client, processes)

    pliant.detect_batch(detector, scenes, tmp_path / "far.jsonl", jobs=client, on_result=on_result)
    pliant.detect_batch(detector, scenes, tmp_path / "near.jsonl")
    assert len(client.nthreads()) == 1 and len(seen) == len(set(seen)) == 100
    assert (tmp_path / "far.jsonl").read_text() == (tmp_path / "near.jsonl").read_text()


def test_the_default_detector_outlives_a_worker_in_training_and_in_detection(
    cluster, few_scenes, random_mobilenet, tmp_path, monkeypatch
):
    monkeypatch.setattr(recipe, "TWO_STAGES", replace(recipe.TWO_STAGES, rounds=1, crops_a_round=100))
    client, ensure_workers = cluster
    processes, photos = ensure_workers(2), [sample.path for sample in few_scenes]
    data = [
        pliant.Sample(sample.path, sample.boxes, [label] * len(sample.boxes))
        for sample, label in zip(few_scenes[:4], ["eel", "ray"] * 2, strict=True)
    ]

    def kill_in_mid_task():
        while not any(client.processing().values()):
            time.sleep(0.01)
        kill_a_busy_worker(client, processes)

    killer = threading.Thread(target=kill_in_mid_task, daemon=True)

    def progress(stage, done, total):
        if stage == "classes" and killer.ident is None:
            killer.start()

    for name, options in {"far": {"jobs": client, "progress": progress}, "near": {}}.items():
        detector = pliant.train(data, features=random_mobilenet, output=tmp_path / name, **options)
    assert len(client.nthreads()) == 1 and detector.second_stage
    assert (tmp_path / "far").read_bytes() == (tmp_path / "near").read_bytes()

    ensure_workers(2)
    far = pliant.detect_files(detector, photos, min_confidence=0, jobs=client)
    results = [next(far)]
    kill_a_busy_worker(client, processes)
    for result, near in zip([*results, *far], detector.detect(photos, min_confidence=0), strict=True):
        assert result.detections.to_records() == near.to_records() != []


def test_an_unreachable_scheduler_is_named(demo_folder, monkeypatch, capsys):
    monkeypatch.setattr("pliant.execution.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert (
            command("detect", demo_folder / "fish.pliant", demo_folder / "scenes", "--scheduler", address)
            == 2
        )
    error = capsys.readouterr().err
    assert error.startswith(f"error: {address}: cannot reach") and len(error.splitlines()) == 1


def test_a_scheduler_without_workers_is_named(monkeypatch):
    monkeypatch.setattr("pliant.execution.cluster.WORKER_WAIT_SECONDS", 0.1)
    with start_scheduler() as scheduler, distributed.Client(scheduler, set_as_default=False) as client:
        with pytest.raises(ClusterError, match="no workers"):
            list(map_work(abs, [1], client))
        client.close()
        with pytest.raises(ClusterError, match="lost the connection"):
            list(map_work(abs, [1], client))
