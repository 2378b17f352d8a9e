import faulthandler
import hashlib
import json
import os
import socket
import sqlite3
import sys
import zlib
from contextlib import ExitStack, closing
from importlib import metadata
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest
import requests
from hypothesis import settings
from PIL import Image
from typer.testing import CliRunner

import facespan
from facespan.cli import app
from facespan.models import registry

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail if any test is skipped.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "[FaceRecognizer()-check" in item.name:
            item.add_marker(pytest.mark.slow)  # scikit-learn makes these cases, so mark them here.
    # scikit-learn's tests of NMF also take its MiniBatchNMF as a parameter.
    items[:] = [item for item in items if "MiniBatchNMF" not in item.name]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if hasattr(session.config, "workerinput"):
        return  # The process that started the workers has all their reports.
    if session.config.getoption("--no-skips") and (skipped := reporter.stats.get("skipped")):
        reporter.write_line(
            "\nSkipped: " + ", ".join(report.nodeid for report in skipped), red=True
        )
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _without_the_users_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACESPAN_MODELS", str(folder / "models"))
        patch.setenv("FACESPAN_MODELS_URL", "unused://")
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield


@pytest.fixture(scope="session")
def sface_directory():
    """YuNet and SFace, from the directory that FACESPAN_TEST_MODELS names."""
    if not (directory := os.environ.get("FACESPAN_TEST_MODELS")):
        pytest.skip("needs FACESPAN_TEST_MODELS")
    return Path(directory).absolute()


@pytest.fixture(scope="session")
def dlib_directory():
    """A package's copy of dlib's files, which is all that a user of version 0.2 has."""
    try:
        package = metadata.distribution("face-recognition-models")
    except metadata.PackageNotFoundError:
        pytest.skip("needs the references group")
    return Path(package.locate_file("face_recognition_models/models"))


@pytest.fixture(scope="session")
def models_directory(sface_directory, dlib_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for name, source in (("sface", sface_directory), ("dlib", dlib_directory)):
        for file in registry.MODELS[name].files:
            (directory / file.name).symlink_to(source / file.name)
    return directory


@pytest.fixture
def models(models_directory, monkeypatch):
    """As after `facespan download`."""
    monkeypatch.setenv("FACESPAN_MODELS", str(models_directory))
    return models_directory


@pytest.fixture(params=[pytest.param("built-in", marks=pytest.mark.slow), "models"])
def either(request):
    """Runs a test without the models, whose detector is slow, and with them."""
    if request.param == "models":
        request.getfixturevalue("models")
    return request.param


@pytest.fixture(scope="session")
def orl():
    """`photos[person, number]`, and the usual split: first five enrolled, last five probed."""
    faces = facespan.load_orl()
    faces.images.flags.writeable = False
    first, people = np.arange(400) % 10 < 5, np.arange(400) // 10
    return SimpleNamespace(
        images=faces.images,
        photos=faces.images.reshape(40, 10, 112, 92),
        people=people,
        train=(faces.images[first], people[first]),
        test=(faces.images[~first], people[~first]),
    )


@pytest.fixture
def capped():
    """Ends the run if the test takes two minutes and, on Linux, denies it more than 2 GB."""
    with ExitStack() as stack:
        if sys.platform == "linux":
            import resource

            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            limits = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, limits[1]))
            stack.callback(resource.setrlimit, resource.RLIMIT_AS, limits)
        faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
        stack.callback(faulthandler.cancel_dump_traceback_later)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(app, [*map(str, arguments)], input=stdin)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.exit_code == status, result.output
        rows = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
        return SimpleNamespace(out=result.stdout, err=result.stderr, rows=rows)

    return run


@pytest.fixture
def dataset(tmp_path, orl):
    """Writes ORL people into a folder each, under the given names."""

    def write(names, photos=range(4), folder="people"):
        for person, name in enumerate(names):
            (tmp_path / folder / name).mkdir(parents=True, exist_ok=True)
            for photo in photos:
                Image.fromarray(orl.photos[person, photo]).save(
                    tmp_path / folder / name / f"{photo + 1}.png"
                )
        return tmp_path / folder

    return write


@pytest.fixture(scope="session")
def scene(orl):
    """Pastes (person, photo, x, y, zoom, clockwise angle) onto a grey picture."""

    def paste(*faces, size=(480, 320)):
        picture = Image.new("L", size, 70)
        for person, photo, x, y, zoom, angle in faces:
            face = Image.fromarray(orl.photos[person, photo]).convert("LA")
            face = face.resize((int(92 * zoom), int(112 * zoom)), Image.BICUBIC)
            face = face.rotate(-angle, Image.BICUBIC, expand=True)
            picture.paste(face, (x - face.width // 2, y - face.height // 2), face)
        return picture

    return paste


@pytest.fixture
def portrait(scene):
    """One face in a photo of its own."""
    # The fifth photo of person 1 lies on the grouping threshold, so another takes its place.
    swaps = {(1, 4): 8, (1, 8): 4}
    return lambda person, photo: scene(
        (person, swaps.get((person, photo), photo), 100, 100, 1.2, 0), size=(200, 200)
    )


@pytest.fixture
def pair(either, portrait, tmp_path):
    """A gallery of two people, found in photos."""
    gallery = facespan.Gallery(tmp_path / "g")
    people = ((1, "Ада"), (4, "Bo"))
    gallery.enroll_all(
        (portrait(person, photo), name) for person, name in people for photo in range(4)
    )
    return gallery


@pytest.fixture
def album(models, portrait, tmp_path):
    """Saves portraits of ORL's people as `album/PERSON-PHOTO.jpg`."""
    (tmp_path / "album").mkdir()

    def save(people, photos):
        for person in people:
            for photo in photos:
                portrait(person, photo).save(tmp_path / "album" / f"{person}-{photo}.jpg")
        return tmp_path / "album"

    return save


@pytest.fixture
def library(album, tmp_path):
    """A gallery with a scanned album: five photos of person 1, three of 4, and one of 6."""
    album([1], range(5)), album([4], range(3))
    gallery = facespan.Gallery(tmp_path / "g", min_face=70)
    gallery.scan(album([6], [0]))
    return gallery


@pytest.fixture
def format_1(tmp_path):
    """Writes crops by name as version 0.1 did, without its cache."""

    def write(crops, **settings):
        path = tmp_path / "old.gallery"
        usual = {"cropped": True, "method": "default", "stranger_rate": 0.01}
        usual |= {"false_accept_rate": 0.001, "model": None, "model_hash": None}
        notes, people = [("settings", json.dumps(usual | settings))], [*enumerate(crops, 1)]
        photos = [
            (person, hashlib.sha256(crop.tobytes()).hexdigest(), zlib.compress(crop.tobytes()))
            for person, name in people
            for crop in crops[name]
        ]
        sealed = json.dumps([notes, people, [(row[1], row[0]) for row in sorted(photos)], 0])
        notes.append(("seal", json.dumps(hashlib.sha256(sealed.encode()).hexdigest())))
        with closing(sqlite3.connect(path)) as file, file:
            file.executescript(
                f"""PRAGMA application_id = {int.from_bytes(b"FSPN")}; PRAGMA user_version = 1;
                CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
                CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
                CREATE TABLE photos (id INTEGER PRIMARY KEY, person, digest, crop);
                CREATE TABLE arrays (owner, name, layout, checksum, content);"""
            )
            file.executemany("INSERT INTO notes VALUES (?, ?)", notes)
            file.executemany("INSERT INTO people VALUES (?, ?)", people)
            file.executemany("INSERT INTO photos VALUES (NULL, ?, ?, ?)", photos)
        return path

    return write


@pytest.fixture
def serve(tmp_path):
    """Starts a server on loopback. `call` is a session of requests that has the token."""
    import uvicorn

    from facespan.server.app import create_app
    from facespan.server.service import Service

    stack, token = ExitStack(), "t0ken"

    def start(sample=None, **options):
        service = stack.enter_context(closing(Service(tmp_path / "g", options, sample)))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(create_app(service, token), lifespan="off", log_level="error")
        server = uvicorn.Server(config)
        (thread := Thread(target=server.run, args=[[listener]])).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def call(path, status=200, method=None, headers=(), **content):
            method = method or ("POST" if content.keys() - {"params"} else "GET")
            headers = {"Authorization": f"Bearer {token}", **dict(headers)}
            answer = requests.request(method, f"{url}/api/{path}", headers=headers, **content)
            assert answer.status_code == status, answer.text
            return answer.json() if "json" in answer.headers["content-type"] else answer

        return SimpleNamespace(url=url, link=f"{url}/{token}/", call=call, service=service)

    with stack:
        yield start
