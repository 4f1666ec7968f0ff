import io
import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import anyio
import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pliant
from pliant.serving import create_app, schema, serve, uploads


@pytest.fixture(scope="module")
def detector(demo_folder):
    return pliant.load(demo_folder / "fish.pliant")


@pytest.fixture(scope="module")
def photo(demo_folder):
    return demo_folder / "scenes" / "train" / "scene-000.jpg"


@pytest.fixture
def client(detector):
    with TestClient(create_app(detector, max_upload_mb=1)) as client:
        yield client


@pytest.fixture(scope="module")
def address(demo_folder):
    command = [sys.executable, "-m", "pliant", "serve", demo_folder / "fish.pliant", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)


def test_the_answer_is_the_json_of_detect(client, detector, photo):
    pliant.detect_batch(detector, photo, line := io.StringIO())
    expected = json.loads(line.getvalue())
    raw = client.post("/detect", content=photo.read_bytes())
    form = client.post("/detect", files={"any": ("ä.jpg", photo.read_bytes())})
    assert raw.json() == expected | {"image": "upload"} and form.json() == expected | {"image": "ä.jpg"}
    assert schema.Answer.model_validate(raw.json()).model_dump(mode="json", exclude_none=True) == raw.json()
    assert expected["detections"]
    assert client.post("/detect?min_confidence=1", content=photo.read_bytes()).json()["detections"] == []
    assert client.get("/health").json() == {"status": "ok", "classes": ["fish"]}
    assert set(client.get("/openapi.json").json()["paths"]) == {"/detect", "/health"}


def test_bad_requests_are_refused_with_the_cause(client, photo):
    Image.new("RGB", (9, 9)).save(postscript := io.BytesIO(), "EPS")
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    for request, code, cause in [
        ({"content": b""}, 400, "not an image"),
        ({"content": str(photo)}, 400, "not an image"),
        ({"content": photo.read_bytes()[:3000]}, 400, "truncated"),
        ({"content": postscript.getvalue()}, 400, "not an image"),
        ({"content": huge.getvalue()}, 400, "megapixels"),
        ({"content": bytes(2**20 + 1)}, 413, "1 MB"),
        ({"content": iter([bytes(2**19)] * 3)}, 413, "1 MB"),
        ({"files": {"a": b"1", "b": b"2"}}, 400, "files"),
        ({"files": {"a": b"1"}, "data": {"min_confidence": "0.2"}}, 400, "in the address"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}}, 400, ""),
        ({"content": photo.read_bytes(), "params": {"classes": "eel"}}, 400, "no class 'eel'"),
    ]:
        answer = client.post("/detect", **request)
        assert answer.status_code == code and cause in answer.json()["detail"]
    assert client.post("/detect", content=photo.read_bytes()).status_code == 200


def test_an_upload_that_takes_too_long(client, monkeypatch):
    monkeypatch.setattr(uploads, "UPLOAD_SECONDS", 0)
    monkeypatch.setattr("starlette.requests.Request.body", lambda self: anyio.sleep_forever())
    assert client.post("/detect", content=b"x").status_code == 408


def test_a_full_queue_refuses_at_once_and_recovers(detector, photo):
    class Held:
        classes, release = detector.classes, threading.Event()

        def detect(self, image, **options):
            assert self.release.wait(60)
            return detector.detect(np.zeros((9, 9), np.uint8))

    with TestClient(create_app(Held(), jobs=1, max_queue=1)) as client, ThreadPoolExecutor(3) as pool:
        answers = as_completed([pool.submit(client.post, "/detect", content=b"x") for _ in range(3)])
        assert next(answers).result().status_code == 503 and client.get("/health").status_code == 200
        Held.release.set()
        assert [answer.result().status_code for answer in answers] == [200, 200]
        assert client.post("/detect", content=b"x").status_code == 200


def test_it_is_on_loopback_and_answers_no_other_name(address):
    assert address.startswith("http://127.0.0.1:")
    with httpx.Client(base_url=address, trust_env=False) as client:
        assert client.get("health").status_code == 200
        assert client.get("health", headers={"host": "other.invalid"}).status_code == 400


def test_a_port_in_use_is_named(detector):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(pliant.PliantError, match="cannot listen"),
    ):
        serve(create_app(detector), port=taken.getsockname()[1])


def test_the_page_shows_what_is_found(address, detector, photo):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        expect(page.locator("#classes")).to_contain_text("fish")
        page.set_input_files(
            "input", {"name": "<b>.jpg", "mimeType": "image/jpeg", "buffer": photo.read_bytes()}
        )
        expect(page.get_by_role("status")).to_have_text(
            f"<b>.jpg: {len(detector.detect(photo))} fish", timeout=30_000
        )
        expect(page.locator("img")).to_have_js_property("naturalWidth", 320)
        page.set_input_files("input", {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"hello"})
        expect(page.get_by_role("status")).to_contain_text("notes.txt: not an image")
