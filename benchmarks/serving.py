"""`pliant serve` beside `detect` on a folder, and its memory over many requests.

python benchmarks/serving.py MODEL FOLDER [REQUESTS]
"""

import http.client
import io
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
from PIL import Image

import pliant
from pliant.io.images import find_images

CLIENTS = 8


def post_all(address, bodies):
    def client(share):
        connection = http.client.HTTPConnection(urlsplit(address).netloc)
        for body in share:
            connection.request("POST", "/detect", body)
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, [bodies[start::CLIENTS] for start in range(CLIENTS)]))


def timed(process, work):
    """Seconds on the clock, and of the process's CPU."""
    wall, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    work()
    return time.perf_counter() - wall, sum(process.cpu_times()[:2]) - cpu


def main(model, folder, requests=10_000):
    photos, detector = find_images(folder), pliant.load(model)
    bodies = [photo.read_bytes() for photo in photos]
    command = [sys.executable, "-m", "pliant", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            address, server = child.stdout.readline().strip(), psutil.Process(child.pid)
            pliant.detect_batch(detector, photos[:CLIENTS])
            post_all(address, bodies[:CLIENTS])
            for _ in range(2):
                batch = timed(psutil.Process(), lambda: pliant.detect_batch(detector, photos, io.StringIO()))
                served = timed(server, lambda: post_all(address, bodies))
                print(
                    f"serve / detect: {batch[0] / served[0]:.0%} by clock, {batch[1] / served[1]:.0%} by CPU"
                )
            small = []
            for number in range(50):  # many sizes, which is what fills caches
                Image.open(photos[0]).resize((48 + number, 48)).save(file := io.BytesIO(), "JPEG")
                small.append(file.getvalue())
            for done in range(1000, int(requests) + 1, 1000):
                post_all(address, small * 20)
                print(f"{done} requests: {server.memory_info().rss / 2**20:.0f} MB", flush=True)
        finally:
            child.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
