import http.client
import io
import json
import threading
import time
import urllib.parse

import numpy as np
import pytest
import requests
from fastapi import Response, UploadFile
from PIL import Image

import filit_jax
from filit_jax.errors import FilitError
from filit_jax.studio.advice import for_page
from filit_jax.studio.drawings import Drawing
from filit_jax.studio.server import DrawQueue, serving
from filit_jax.studio.session import Session
from filit_jax.studio.uploads import Upload
from tests import tiny
from tests.studio.gestures import encoded

DRAWING = {"width": 2, "height": 1, "names": ["sky"], "values": [0], "lengths": [2]}


def ask(studio, method, path, headers, body=b""):
    connection = http.client.HTTPConnection(
        urllib.parse.urlsplit(studio.address).netloc, timeout=60
    )
    connection.request(method, path, body or None, headers)
    answer = connection.getresponse()
    return answer.status, answer.read()


def post(studio, path, **content):
    with requests.Session() as client:
        client.trust_env = False
        return client.post(f"{studio.address}api/{path}", **content)


def test_other_sites_and_hosts_and_large_uploads_are_refused(studio):
    for method, path, headers, status in [
        ("GET", "/api/state", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ("GET", "/", {"Sec-Fetch-Site": "cross-site"}, 200),
        ("GET", "/api/model", {"Host": "example.invalid"}, 403),
        ("GET", "/", {"Host": "localhost.example.invalid"}, 403),
        ("GET", "/api/model", {"Sec-Fetch-Site": "same-site"}, 403),
        ("POST", "/api/cancel", {"Origin": "http://example.invalid"}, 403),
        ("POST", "/api/cancel", {"Origin": "http://127.0.0.1:1"}, 403),
        ("POST", "/api/cancel", {"Origin": "null"}, 403),
        ("POST", "/api/export", {"Content-Length": str(512 * 2**20 + 1)}, 413),
        ("POST", "/api/draw", {"Content-Length": str(17 * 2**20)}, 413),
        ("POST", "/api/export", {"Transfer-Encoding": "chunked"}, 411),
    ]:
        assert ask(studio, method, path, headers)[0] == status, (path, headers)


def test_bad_input_is_explained_and_changes_nothing(studio, base):
    def file(name):
        return {"files": [("files", (name, b"not what it seems"))]}

    outlines = {"name": "x", "outlines": json.dumps([[[[0, 0], [1, 0], [1, 1]]]])}
    for path, content, message in [
        ("draw", {"json": DRAWING | {"lengths": [10**6]}}, "The drawing is damaged"),
        (
            "draw",
            {"json": DRAWING | {"width": 10**6}},
            "width: Input should be less than or equal to 1024",
        ),
        ("export", file("../outside.png"), '"../outside.png" is not a relative'),
        ("export", file("/outside.png"), '"/outside.png" is not a relative'),
        ("photos", file("a.jpg") | {"data": outlines}, "a.jpg: is not an image"),
        ("add", file("p.safetensors"), "p.safetensors: cut short"),
        ("forget", {"json": {"name": "sky"}}, "'sky' is a base class"),
        ("teach", {"json": {"token": "old", "classes": {"a": "a"}}}, "Those files are gone"),
    ]:
        assert post(studio, path, **content).json()["detail"].startswith(message)
    assert studio.session.model is base


def test_a_port_in_use_is_explained(studio):
    port = urllib.parse.urlsplit(studio.address).port
    with (
        pytest.raises(FilitError, match=f"Port {port} cannot be used"),
        serving(studio.session, port),
    ):
        pass


def test_a_request_that_a_newer_one_overtakes_is_dropped():
    queue, gate, statuses = DrawQueue(), threading.Event(), {}

    def request(name, stream):
        statuses[name] = queue.run(stream, lambda: gate.wait() and Response()).status_code

    threads = []
    for name, stream in (("begun", "a"), ("stale", "a"), ("other", "b"), ("newest", "a")):
        noted = dict(queue._newest)
        threads.append(threading.Thread(target=request, args=(name, stream)))
        threads[-1].start()
        while queue._newest == noted or not queue._drawing.locked():
            time.sleep(0.01)
    gate.set()
    for thread in threads:
        thread.join()
    assert statuses == {"begun": 200, "stale": 204, "other": 200, "newest": 200}


def test_a_drawing_goes_by_names():
    labels = np.random.default_rng(0).integers(0, 4, (5, 7))
    drawing = Drawing.of(labels, ["unlabelled", "a", "gone", "B"])
    np.testing.assert_array_equal(
        drawing.rows(["unlabelled", "b", "a"]), np.array([0, 2, 0, 1])[labels]
    )


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("a: in the way. Give it another name, or replace it with --force.", None),
        ("a: in the way. Give it another name.\n`filit check` lists this and 2 errors.", None),
        ("a: in the way. See it, with `filit check --out sheet.png`. Give it another name.", None),
        ("--class: a class has no name.", "The new name: a class has no name."),
        ("my --best photo.jpg: is damaged.", "my --best photo.jpg: is damaged."),
    ],
)
def test_advice_for_the_command_line_is_left_out(message, expected):
    assert for_page(message) == (expected or "a: in the way. Give it another name.")


def test_the_command_opens_outdoors_by_default(tmp_path, monkeypatch):
    opened = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Session, "teach_forever", lambda session: opened.append(session.model))
    tiny.filit("paint", "--port", 0)
    assert opened[0].base_hash == filit_jax.load("outdoors").base_hash


@pytest.mark.parametrize(
    ("stored", "upright"),
    [((300, 400), (100, 75)), ((310, 310), (100, 100)), ((30, 40), (40, 30))],
)
def test_a_jpeg_is_turned_and_shrunk_to_the_longest_side_and_no_further(stored, upright):
    photo = np.zeros((*stored, 3), np.uint8)
    photo[: stored[0] // 2] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # A quarter turn clockwise, which brings the top to the right.
    file = UploadFile(io.BytesIO(encoded(photo, "JPEG", exif=exif)), filename="a.jpg")
    shrunk = Upload([file]).shrunk_photo(100)
    assert shrunk.shape[:2] == upright
    assert shrunk[:, :10].max() < 10 and shrunk[:, -10:].min() > 245
