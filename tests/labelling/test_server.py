"""Who is answered, and what is served."""

import io
import threading
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from PIL import Image

import pliant
from pliant.labelling.folder import PhotoFolder
from pliant.labelling.loop import Loop
from pliant.labelling.web.server import PageServer


@pytest.fixture
def served(tmp_path, put, monkeypatch):
    put({"in/a.jpg": None, "in/broken.jpg": "no picture", "in/notes.md": "private", "secret.jpg": None})
    (tmp_path / "in/link.jpg").symlink_to(tmp_path / "secret.jpg")
    exif = Image.Exif()
    exif[274] = 6
    Image.linear_gradient("L").resize((3200, 1600)).save(tmp_path / "in/turned.jpg", exif=exif)
    monkeypatch.setattr(Loop, "__enter__", lambda loop: loop)  # no model
    server = PageServer(Loop(PhotoFolder(tmp_path / "in")))
    thread = threading.Thread(target=server.run)
    thread.start()
    address = urlsplit(server.address)
    with httpx.Client(base_url=f"http://{address.netloc}/{address.query[6:]}/", trust_env=False) as client:
        client.address, client.root = server.address, f"http://{address.netloc}"
        client.ids = {photo.name: photo.id for photo in server.loop.folder.photos.values()}
        yield client
    server.stop()
    thread.join()


def test_only_its_own_page_with_the_token_is_answered(served):
    assert served.address.startswith("http://127.0.0.1:")
    page = served.get(served.address)
    assert page.status_code == 200 and "default-src 'self'" in page.headers["content-security-policy"]
    for path in ("/", "/?token=wrong", "/?token=é", "/api/status", "/wrong/api/status", "/main.js"):
        assert served.get(served.root + path).status_code == 403
    for headers in ({"Host": "other.example"}, {"Origin": "http://other.example"}, {"Origin": "null"}):
        assert served.post("api/classes", json={"name": "cat"}, headers=headers).status_code == 403
    assert served.post("api/classes", json={"name": "dog"}, headers={"Origin": served.root}).is_success
    assert served.get("api/status").json()["classes"] == ["dog"]


def test_nothing_but_the_folders_photos_is_served(served):
    for path in ("notes.md", "%2e%2e/server.py", "api/photos/..%2Fsecret.jpg/picture?kind=full"):
        assert served.get(path).status_code == 404
    for name, cause in (("link.jpg", "outside the folder"), ("broken.jpg", "not an image")):
        for part in ("picture?kind=full", "labels"):
            assert cause in served.get(f"api/photos/{served.ids[name]}/{part}").json()["detail"]
    states = {photo["name"]: photo["state"] for photo in served.get("api/status").json()["photos"]}
    assert [name for name, state in states.items() if state == "unreadable"] == ["broken.jpg", "link.jpg"]


def test_pictures_are_upright(served):
    for kind, height in (("thumbnail", 400), ("screen", 1600), ("full", 3200)):
        reply = served.get(f"api/photos/{served.ids['turned.jpg']}/picture?kind={kind}")
        pixels = np.asarray(Image.open(io.BytesIO(reply.content)))
        assert pixels.shape == (height, height // 2, 3)
        assert pixels[:, 0].min() > 240 and pixels[:, -1].max() < 15


def test_an_edit_may_be_sent_twice_but_a_bad_one_changes_nothing(served, tmp_path):
    path = f"api/photos/{served.ids['a.jpg']}/labels"
    edit = {"state": "reviewed", "version": served.get(path).json()["version"], "writer": "first"}
    good = edit | {"boxes": [{"corners": [1, 2, 30, 40], "label": "cat"}]}
    assert [served.put(path, json=good).status_code for _ in range(2)] == [200, 200]
    assert served.put(path, json=good | {"writer": "second"}).status_code == 409
    for corners, label in (
        ([9, 9, 1, 1], "cat"),
        ([1, 2, 3], "cat"),
        ([500, 0, 600, 9], "cat"),
        ([1, 1, 9, 9], ""),
    ):
        assert served.put(path, json=edit | {"boxes": [{"corners": corners, "label": label}]}).is_client_error
    assert pliant.load_dataset(tmp_path / "in")[0].boxes.tolist() == [[1, 2, 30, 40]]


def test_a_port_in_use_is_named(served, tmp_path):
    port = urlsplit(served.address).port
    with pytest.raises(pliant.PliantError, match=f"port {port}"):
        PageServer(Loop(PhotoFolder(tmp_path)), port)
