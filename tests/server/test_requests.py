"""Parameters, stalled uploads and shutdown, against a real server on loopback."""

import io
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
import requests
from PIL import Image

import facespan as fs
from facespan.server import middleware


def encode_png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def server(serve, orl, tmp_path):
    fs.Gallery(tmp_path / "g", cropped=True).enroll("Ada", orl.photos[0, :2])
    return serve()


def test_rate_holds_for_one_request(server, orl):
    for route, key in (("verify", "false_accept_rate"), ("identify", "stranger_rate")):

        def ask(pixels, route=route, **query):
            query |= {"name": "Ada"} if route == "verify" else {}
            answer = server.call(route, data=encode_png(pixels), params=query)
            return answer if route == "verify" else answer[0]

        photo = next(p for p in orl.photos[:, 2] if 0.02 < ask(p)["stranger_rate"] < 0.4)
        assert ask(photo, **{key: 0.5})["status"] == "match"
        assert ask(photo)["status"] != "match"
    assert "from 0.000001" in server.call("identify?stranger_rate=5", 400, data=b"x")["error"]


def test_every_route_refuses_an_unknown_parameter(server):
    for path, methods in server.call("openapi.json")["paths"].items():
        route = path.removeprefix("/api/").format(photo=1, face=1, camera=1)
        for method in methods:
            assert "'rate'" in server.call(f"{route}?rate=1", 400, method)["error"]


def test_form_fields_are_honored_or_rejected(server, orl):
    files = {"photo": encode_png(orl.photos[0, 0])}
    for query, content, cause in [
        ("name=Ada", {"data": {"false_accept_rate": "0.1"}}, "Unknown form field"),
        ("name=Ada", {"files": files | {"second": b"x"}}, "Unknown form field"),
        ("name=Ada", {"data": {"name": "Bo"}}, "more than once"),
        ("name=Bo&name=Ada", {}, "more than once"),
        ("name=Ada", {"data": {"photo": "a.png"}}, "Expected a file"),
    ]:
        assert cause in server.call(f"verify?{query}", 400, **{"files": files} | content)["error"]
    assert "models" in server.call("download", 400, json={"models": "dlib"})["error"]


@pytest.mark.slow
def test_form_may_hold_more_than_a_thousand_files(server, orl):
    files = [("photo", encode_png(orl.photos[3, 0, ::2, ::2]))] * 1001
    assert server.call("enroll?name=Bo", files=files)["added"] == {"Bo": 1}


def test_malformed_origin_is_rejected(server):
    assert "Other sites" in server.call("people", 403, headers={"Origin": "http://["})["error"]


def test_stalled_uploads_time_out(server, orl, monkeypatch):
    monkeypatch.setattr(middleware, "READ_TIMEOUT_SECONDS", 0.3)
    address = "127.0.0.1", int(server.url.rpartition(":")[2])
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_connection(address, timeout=20))
            for _ in range(middleware.MAX_QUEUED)
        ]
        for index, connection in enumerate(sockets):
            head = f"POST /t0ken/api/{'identify' if index % 2 else 'rename'} HTTP/1.1"
            connection.sendall(f"{head}\r\nHost: x\r\nContent-Length: 9\r\n\r\n{{".encode())
        assert {connection.recv(12) for connection in sockets} == {b"HTTP/1.1 408"}
        assert server.call("identify", data=encode_png(orl.photos[0, 0]))[0]["name"] == "Ada"


SLOW_ENROLMENT = """
import os, runpy, signal, time, facespan

def enroll_after_sigterm(*arguments, enroll=facespan.Gallery.enroll, **options):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(11)
    return enroll(*arguments, **options)

facespan.Gallery.enroll = enroll_after_sigterm
runpy.run_module("facespan", run_name="__main__")
"""


@pytest.mark.slow
def test_sigterm_lets_an_enrollment_finish(tmp_path, orl):
    command = [sys.executable, "-c", SLOW_ENROLMENT, "serve", "g", "--cropped", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ, **pipes) as process:
        link = process.stdout.readline().strip()
        answer = requests.post(f"{link}api/enroll?name=Ada", encode_png(orl.photos[0, 0]))
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert answer.json()["added"] == fs.Gallery(tmp_path / "g").info().people == {"Ada": 1}
    assert process.returncode == 0


def test_originals_and_listings_need_the_token_and_an_id(serve, library, tmp_path):
    server = serve()
    photo, name, *_ = server.call("library/photos")[0]
    original, path = f"library/photos/{photo}/original", tmp_path / "album" / name
    response = server.call(original)
    assert response.content == path.read_bytes()
    assert response.headers["content-disposition"].startswith("attachment")
    for route in (original, "directories", "library/archive", "library/photos"):
        server.call(route, 401, headers={"Authorization": ""})
    for other in (name, "0" * 16):
        server.call(f"library/photos/{other}/original", 400)
    path.write_bytes(b"another file")
    assert "changed" in server.call(original, 400)["error"]
