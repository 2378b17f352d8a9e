"""Fetching the models from a mirror on loopback. Made-up files stand in for them."""

import bz2
import hashlib
import io
import sys
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

import facespan as fs
from facespan._core.progress import tracker
from facespan.cli.models import offer_model
from facespan.models import registry
from facespan.models.store import is_installed

RESNET = registry.DLIB_RESNET.name


@pytest.fixture
def mirror(monkeypatch, tmp_path, rng):
    files, served, asked = {}, {}, []

    def make_fake(file):
        content = files.setdefault(file.name, rng.bytes(200_000))
        is_compressed = file.url.endswith(".bz2")
        served[f"/m/{file.name}{'.bz2' * is_compressed}"] = (
            bz2.compress(content) if is_compressed else content
        )
        return replace(file, sha256=hashlib.sha256(content).hexdigest())

    monkeypatch.setattr(registry, "YUNET", make_fake(registry.YUNET))
    for name, spec in registry.MODELS.items():
        monkeypatch.setitem(
            registry.MODELS, name, replace(spec, files=(*map(make_fake, spec.files),))
        )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200 if self.path in served else 404)
            self.send_header("Content-Length", len(served.get(self.path, b"")))
            self.end_headers()
            self.wfile.write(served.get(self.path, b""))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("FACESPAN_MODELS_URL", f"http://127.0.0.1:{server.server_port}/m/")
        monkeypatch.setenv("FACESPAN_MODELS", str(tmp_path / "models"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        del files[registry.EDGEFACE.name]  # It is fetched only when it is asked for by name.
        yield SimpleNamespace(files=files, served=served, asked=asked, folder=tmp_path / "models")
        server.shutdown()


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_download_skips_intact_files(cli, mirror):
    assert str(mirror.folder) in cli("download").out
    assert held(mirror.folder) == mirror.files
    (mirror.folder / RESNET).write_bytes(b"damaged")
    assert fs.download() == mirror.folder
    assert held(mirror.folder) == mirror.files and len(mirror.asked) == 5


def test_download_by_name(cli, mirror):
    cli("download", "sface")
    assert is_installed("sface") and len(mirror.asked) == 2
    assert "choose from sface, dlib" in cli("download", "nonsense", status=2).err


@pytest.mark.parametrize("fault", ["other", "cut", "html", "endless", "missing"])
def test_download_rejects_wrong_hash(cli, mirror, fault):
    path = f"/m/{RESNET}.bz2"
    right = mirror.served.pop(path)
    wrong = {"other": bz2.compress(b"x"), "cut": right[:-999], "html": b"<html>"}
    if fault != "missing":
        mirror.served[path] = wrong.get(fault) or bz2.compress(bytes(2**27))
    assert ("404" if fault == "missing" else "SHA-256") in cli("download", status=2).err
    assert RESNET not in held(mirror.folder) and not is_installed("dlib")


def test_download_reports_progress_and_survives_interrupt(mirror):
    def interrupted(chunks, name, total):
        assert total == 4
        for number, chunk in enumerate(chunks):
            if name == RESNET and number == 2:
                raise KeyboardInterrupt
            yield chunk

    token = tracker.set(interrupted)
    with pytest.raises(KeyboardInterrupt):
        fs.download()
    tracker.reset(token)
    assert held(mirror.folder).keys() == {registry.YUNET.name, registry.SFACE.name}
    assert held(fs.download()) == mirror.files


def test_download_is_never_implicit(cli, mirror, dataset):
    cli("enroll", "g", dataset("ab"), "--cropped", stdin="y\n")
    assert mirror.asked == []


@pytest.mark.parametrize(
    "answer, agrees", [("\n", True), ("Y\n", True), ("n\n", False), ("", False)]
)
def test_terminal_prompts_for_download(mirror, monkeypatch, answer, agrees):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", Terminal(answer))
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert offer_model() == agrees == is_installed("sface")
    assert not is_installed("dlib")
    assert "39 MB" in sys.stderr.getvalue()


def test_edgeface_is_fetched_only_by_name_and_after_its_terms(cli, mirror):
    assert "non-commercial" not in cli("download").err
    assert not is_installed("edgeface")
    served = mirror.served.pop(f"/m/{registry.EDGEFACE.name}")
    assert "non-commercial" in cli("download", "edgeface", status=2).err
    mirror.served[f"/m/{registry.EDGEFACE.name}"] = served
    cli("download", "edgeface")
    assert is_installed("edgeface")
