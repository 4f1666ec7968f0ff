"""What an image costs the client, the scheduler and a worker, on a loopback cluster.

python benchmarks/cluster.py MODEL FOLDER [--images 1000]
"""

import argparse
import logging
import os
import tempfile
import time
from pathlib import Path

from distributed import Client, Nanny, Scheduler, SpecCluster

import pliant
from pliant.io.images import find_images


def scheduler_seconds(client: Client) -> float:
    """CPU time of the thread that runs the scheduler, which lives in this process."""
    return client.run_on_scheduler(time.thread_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder")
    parser.add_argument("--images", type=int, default=1000)
    arguments = parser.parse_args()
    detector, paths = pliant.load(arguments.model), find_images(arguments.folder)[: arguments.images]
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    scheduler = {"cls": Scheduler, "options": {**loopback, "dashboard": False}}
    workers = {0: {"cls": Nanny, "options": {**loopback, "nthreads": 1, "silence_logs": logging.ERROR}}}

    with (
        tempfile.TemporaryDirectory() as folder,
        SpecCluster(workers, scheduler, silence_logs=logging.ERROR) as cluster,
        Client(cluster.scheduler_address) as client,
    ):

        def clocks() -> list[float]:
            scheduling = scheduler_seconds(client)
            working = sum(client.run(time.process_time).values())
            return [time.monotonic(), working, scheduling, time.process_time() - scheduling]

        def measure(jobs: int | Client, name: str) -> list[float]:
            pliant.detect_batch(detector, paths[:4], jobs=jobs)  # loads the kernels
            before = clocks()
            pliant.detect_batch(detector, paths, Path(folder, name), jobs=jobs)
            return [1000 * (end - start) / len(paths) for start, end in zip(before, clocks(), strict=True)]

        idle_wall, _, idling, local = measure(1, "local.jsonl")
        wall, worker, scheduling, sending = measure(client, "cluster.jsonl")
        scheduling -= idling * wall / idle_wall  # what the scheduler spends with no work at all
        same = Path(folder, "local.jsonl").read_bytes() == Path(folder, "cluster.jsonl").read_bytes()

    print(f"{len(paths)} images, {os.cpu_count()} cores; results equal the local ones: {same}")
    print(
        f"CPU ms an image: local {local:.2f}, "
        f"worker {worker:.2f}, scheduler {scheduling:.2f}, client {sending:.2f}"
    )
    print(
        f"A million images on 100 one-thread workers: {max(worker / 100, scheduling, sending) * 1000:.0f} s"
    )


if __name__ == "__main__":
    main()
