"""The HTTP API, against a real server on loopback."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import pytest
import requests
from PIL import Image

import facespan as fs
from facespan.library import scanning
from facespan.server import middleware, service
from facespan.storage.database import open_writer

built_in = pytest.mark.parametrize("either", ["built-in"], indirect=True)


def encode_png(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def party(scene):
    return encode_png(
        scene((1, 5, 100, 160, 1.2, 0), (4, 5, 250, 160, 1.2, 0), (20, 0, 400, 160, 1.2, 0))
    )


def opened(server, *headers, stack):
    """A POST whose headers have been sent, and none of its body."""
    connection = socket.create_connection(("127.0.0.1", int(server.url.split(":")[-1])), timeout=20)
    lines = ["POST /api/identify HTTP/1.1", "Host: x", "Authorization: Bearer t0ken", *headers]
    stack.enter_context(connection).sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def scanned(server):
    while (progress := server.call("scan"))["status"] == "running":
        time.sleep(0.05)
    return progress


def test_responses_match_commands(serve, pair, cli, party, portrait):
    Path("party.png").write_bytes(party)
    Path("a.png").write_bytes(ada := encode_png(portrait(1, 5)))
    call, json = serve().call, ("--format", "json")
    expected = cli("identify", "g", "party.png", *json).rows
    assert [row["name"] for row in expected] == ["Ада", "Bo", None]
    assert call("identify", files={"photo": ("party.png", party)}) == expected
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    with ThreadPoolExecutor(8) as clients:
        ask = lambda _: call("identify", data=party, headers=as_curl_sends_it)  # noqa: E731
        assert [*clients.map(ask, range(8))] == [[row | {"path": None} for row in expected]] * 8
    photo = ("a.png", ada)
    verified = cli("verify", "g", "Ада", "a.png", *json).rows
    assert [call("verify", files={"photo": photo}, data={"name": "Ада"})] == verified
    assert not call("verify?name=Bo", data=ada)["match"]
    compared = cli("compare", "a.png", "a.png", *json).rows
    assert [call("compare", files={"first": photo, "second": photo})] == compared
    assert call("photos") == cli("photos", "g", *json).rows
    assert [call("info")] == cli("info", "g", *json).rows


def test_embed(serve, models, cli, party):
    Path("party.png").write_bytes(party)
    rows = serve().call("embed", files={"photo": ("party.png", party)})
    assert rows == cli("embed", "party.png").rows
    assert [len(row["embedding"]) for row in rows] == [128] * 3


@pytest.mark.slow
def test_gallery_is_created_over_http(serve, portrait, party, tmp_path):
    call, gallery = serve().call, fs.Gallery(tmp_path / "g")
    assert call("people") == []
    assert "no gallery" in call("identify", 400, data=party)["error"]
    assert not gallery.path.exists()
    photos = [("photo", (f"{index}.png", encode_png(portrait(1, index)))) for index in range(2)]
    assert call("enroll", files=photos, data={"name": "a/b?"})["added"] == {"a/b?": 2}
    assert "3 faces" in call("enroll?name=Bo", 400, data=party)["error"]
    assert len(call("faces", data=party)) == 3
    call("enroll?name=Bo&face=2", data=party)
    assert [item["name"] for item in call("identify", data=party)][1:] == ["Bo", None]
    assert call("people")[1] == {
        "name": "Bo",
        "photos": 1,
        "first_photo": 3,
        "person_id": 2,
        "metadata": None,
    }
    call("settings", json={"stranger_rate": 0.05})
    assert gallery.info().stranger_rate == 0.05
    assert Image.open(io.BytesIO(call("photos/2").content)).size == (200, 200)
    assert call("remove", json={"photos": [2]}) == {"gone": []}
    call("photos/2", 400)
    assert call("rename", json={"old": "Bo", "new": "a/b?"}) == {"merged": True}
    assert gallery.info().people == {"a/b?": 2}
    assert call("remove", json={"names": ["a/b?"]}) == {"gone": ["a/b?"]}
    assert call("people") == []


@built_in
def test_server_reloads_changed_gallery(serve, pair, cli, party):
    call = serve().call
    assert call("identify", data=party)[1]["name"] == "Bo"
    cli("rename", "g", "Bo", "Bea")
    cli("remove", "g", "Ада")
    assert [item["name"] for item in call("identify", data=party)] == [None, "Bea", None]


def test_gallery_that_was_replaced_by_one_with_the_same_names(orl, tmp_path):
    asking = fs.Gallery(tmp_path / "g")
    for person in (1, 4):
        asking.path.unlink(missing_ok=True)
        fs.Gallery(asking.path, cropped=True).enroll("Ada", orl.photos[person, :3])
        assert asking.verify("Ada", orl.photos[person, 0])


def test_library_routes(serve, album, portrait, tmp_path):
    album([1], range(4))
    folder, server = album([4], range(3)), serve(min_face=70)
    odd = os.fsdecode(b"caf\xe9.jpg") if sys.platform == "linux" else "cafe.jpg"
    (folder / "4-0.jpg").rename(folder / odd)
    call = server.call
    call("scan", 202, json={"folders": [str(tmp_path / "typo")]})
    assert "no such file or folder" in scanned(server)["error"]
    call("scan", 202, json={"folders": [str(folder)]})
    assert (progress := scanned(server))["done"] == progress["result"]["read"] == 7
    first, second = call("groups?faces=3")
    assert (first["size"], len(first["faces"])) == (4, 3)
    assert str(folder / odd) in [face["path"] for face in second["faces"]]
    call("ignore", json={"groups": [second["number"]]})
    assert call("groups?ignored=true") == [second]
    assert call("name", json={"group": first["number"], "name": "Ada"})["named"] == {"Ada": 4}
    wrong, *right = call("find?name=Ada")
    call("reject", json={"faces": [wrong["id"]]})
    assert {face["id"] for face in call("find?name=Ada")} == {face["id"] for face in right}
    assert len(call("find", data=encode_png(portrait(4, 4)))) == 3
    assert len(call("tag", json={})["written"]) == 3
    assert call(f"faces/{wrong['id']}/photo").headers["Photo-Width"] == "200"
    # What has taken a scanned photo's place is not a photo that the gallery knows.
    portrait(9, 0).save(wrong["path"])
    assert "changed" in call(f"faces/{wrong['id']}/photo", 400)["error"]
    call("remove", json={"names": ["Ada"]})
    call(f"faces/{right[0]['id']}", 400), call(f"faces/{right[0]['id']}/photo", 400)


@pytest.mark.parametrize("either", ["models"], indirect=True)
def test_queries_succeed_during_a_stoppable_scan(serve, pair, album, party, monkeypatch):
    reading, go_on, read = Event(), Event(), scanning.FileAnalyzer.__call__

    def slowly(reader, job):
        reading.set(), go_on.wait(30)
        return read(reader, job)

    monkeypatch.setattr(scanning.FileAnalyzer, "__call__", slowly)
    server, folder = serve(), album([6], range(6))
    model = server.service.gallery.model()
    server.call("scan", 202, json={"folders": [str(folder)]})
    assert reading.wait(30)
    with server.service.write_lock:  # As an enrolment holds it.
        assert server.call("identify", data=party)[0]["name"] == "Ада"
    server.call("scan", 409, json={})
    server.service.scans.stop(timeout=0)
    go_on.set()
    assert scanned(server)["status"] == "stopped"
    server.call("scan", 202, json={})
    result = scanned(server)["result"]
    assert (result["unchanged"], result["read"]) == (1, 5)
    assert server.service.gallery.model() is model


@built_in
def test_reader_in_another_thread_does_not_drop_a_writers_lock(pair):
    other = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    )
    with open_writer(pair.path), ThreadPoolExecutor() as thread:
        thread.submit(pair.people).result()
        result = subprocess.run([sys.executable, "-c", other, pair.path], capture_output=True)
    assert b"locked" in result.stderr


def test_every_route_needs_the_token(serve):
    server = serve()
    schema = server.call("openapi.json")
    assert schema["security"] and "t0ken" not in str(schema)
    assert "stranger_rate" in schema["components"]["schemas"]["Identification"]["properties"]
    routes = [(method, path) for path, methods in schema["paths"].items() for method in methods]
    assert len(routes) > 20
    pages = ["/", "/app.js", "/api/status", "/api/openapi.json", "/t0ke/", "/t0kenx/", "/é/"]
    for method, path in routes + [("get", page) for page in pages]:
        for headers in ({}, {"Authorization": "Bearer t0ke"}, {"Authorization": "Bearer é"}):
            assert requests.request(method, server.url + path, headers=headers).status_code == 401
    page = requests.get(server.link.rstrip("/"))
    assert (page.url, page.headers["Cache-Control"]) == (server.link, "no-store")
    assert "Set-Cookie" not in page.headers
    assert requests.get(f"{server.link}%2e%2e/app.py").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_other_sites_are_rejected_even_with_the_token(serve, headers):
    serve().call("people", 403, headers=headers)


def test_large_upload_is_rejected_before_it_is_read(serve):
    server = serve()
    with ExitStack() as stack:
        stated = opened(server, f"Content-Length: {middleware.MAX_UPLOAD + 1}", stack=stack)
        assert b" 413 " in stated.recv(100)
    unstated = (bytes(2**20) for _ in range(65))
    assert "64 MB" in server.call("identify", 413, data=unstated)["error"]


@built_in
def test_full_queue_returns_503(serve, pair, party):
    server = serve()
    with ExitStack() as stack:
        for _ in range(middleware.MAX_QUEUED):
            waiting = opened(server, "Content-Length: 9", "Expect: 100-continue", stack=stack)
            assert b" 100 " in waiting.recv(100)
        assert server.call("identify", 503, data=party) == {"error": "busy"}
    assert len(server.call("people")) == 2
    assert len(server.call("identify", data=party)) == 3
    for camera in range(service.MAX_CAMERAS):
        with server.service.acquire_camera(str(camera)):
            pass
    server.call("cameras/another", 503, data=party)


@built_in
def test_bad_requests_get_a_reason_and_change_nothing(serve, pair, party):
    call, before = serve().call, pair.path.read_bytes()
    for path, content, cause in [
        ("identify", {"data": b""}, "Expected a photo"),
        ("identify", {"data": b"/etc/passwd"}, "not an image"),
        ("identify", {"data": party[:500]}, "truncated"),
        ("identify", {"files": {"image": party}}, "`photo`"),
        ("identify", {"files": [("photo", party)] * 2}, "one file"),
        ("identify", {"data": b"x", "headers": {"Content-Type": "multipart/form-data"}}, "bound"),
        ("verify", {"data": party}, "`name`"),
        ("verify?name=Bob", {"data": party}, "'Bo'"),
        ("compare?method=x", {"files": {"first": party, "second": party}}, "method"),
        ("embed", {"data": party}, "facespan download"),
        ("enroll?name=%00", {"data": party}, "printable"),
        ("enroll?name=Cy&face=4", {"data": party}, "no face 4"),
        ("enroll?name=Cy&face=one", {"data": party}, "`face`"),
        ("preview?page=2", {"data": party}, "no page 2"),
        ("remove", {"json": {"name": "Bo"}}, "takes no `name`"),
        ("remove", {"json": {"photos": [True]}}, "valid `photos`"),
        ("remove", {"json": {"names": ["Bo"], "photos": [99]}}, "99"),
        ("remove", {"json": {"folders": [""]}}, "folders"),
        ("remove", {"json": {}}, "Say which"),
        ("rename", {"json": {"old": "Bo", "new": "\ud800"}}, ""),
        ("settings", {"json": {"stranger_rate": 5}}, "stranger rate"),
        ("name", {"json": {"name": "Bo"}}, "either"),
        ("groups", {}, "pretrained|no library"),
        (f"photos/{10**30}", {}, "valid `photo`"),
        ("faces/1", {}, "no library"),
    ]:
        error = call(path, 400, **content)["error"]
        assert any(item in error for item in cause.split("|")), path
    assert pair.path.read_bytes() == before


def test_preview_is_upright_and_has_no_metadata(serve, scene):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "maker"
    scene(size=(4000, 3000)).save(file := io.BytesIO(), "JPEG", exif=exif, comment="private")
    answer = serve().call("preview", data=file.getvalue())
    assert Image.open(io.BytesIO(answer.content)).size == (1200, 1600)
    assert answer.headers["Photo-Width"] == "3000"
    assert b"maker" not in answer.content and b"private" not in answer.content


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
@pytest.mark.parametrize("command, token", [("serve g", "a/b+c="), ("demo --serve", "")])
@pytest.mark.slow
def test_serve_command(command, token, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text('#!/bin/sh\necho "$1" > opened\n')
    opener.chmod(0o700)
    settings = {"FACESPAN_TOKEN": token, "BROWSER": str(opener), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-m", "facespan", *command.split(), "--port", "0", "--browser"],
        cwd=tmp_path,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            link = process.stdout.readline().strip()
            assert link.startswith("http://127.0.0.1:")
            assert len(requests.get(f"{link}api/people").json()) == (0 if token else 24)
            if not token:
                assert len(link.split("/")[-2]) >= 32
                sample = requests.get(f"{link}api/sample").content
                actual = requests.post(f"{link}api/identify", sample).json()
                assert {item["name"] for item in actual} == {"s2", "s5", "s10", "s12", None}
        finally:
            process.send_signal(signal.SIGINT if token else signal.SIGTERM)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (130 if token else 0)
    assert (tmp_path / "opened").read_text().strip() == link
    assert not [*tmp_path.glob("facespan-demo-*")]


def test_invalid_serve_arguments(cli, monkeypatch):
    Path("notes.txt").write_text("text")
    assert "not a facespan gallery" in cli("serve", "notes.txt", status=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in cli("serve", "g", "--port", taken.getsockname()[1], status=2).err
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "'serve' extra" in cli("serve", "g", status=2).err


@built_in
@pytest.mark.slow
def test_server_restarts_killed_detector(serve, pair, party):
    server = serve()
    with pytest.raises(BrokenExecutor):
        server.service.processes.submit(os._exit, 1).result()
    assert len(server.call("identify", data=party)) == 3


@built_in
def test_first_camera_frame_returns_results(serve, pair, party):
    assert len(serve().call("cameras/door", data=party)) == 3


def test_server_with_a_directory_of_models_cannot_be_disabled(serve, models_directory, portrait):
    call, photo = serve(model=models_directory).call, encode_png(portrait(1, 0))
    call("enroll?name=Ada", data=photo)
    call("settings", 400, json={"method": "built-in"})
    assert call("identify", data=photo)[0]["name"] == "Ada"
    assert not call("compare?method=built-in", files={"first": photo, "second": photo})["networks"]


@built_in
def test_corrupt_gallery_returns_500(serve, pair):
    call = serve().call
    pair.path.write_bytes(pair.path.read_bytes().replace("Ада".encode(), "Аде".encode()))
    assert "damaged" in call("people", 500)["error"]
