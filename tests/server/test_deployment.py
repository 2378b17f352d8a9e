"""The health check, the request log and the shutdown, in a real process."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import requests

import facespan as fs


def test_health_needs_no_token_and_reports_a_corrupt_gallery(serve, tmp_path):
    url = serve().url
    assert requests.get(f"{url}/health").json() == {"status": "ready"}
    (tmp_path / "g").write_bytes(b"damaged")
    response = requests.get(f"{url}/health")
    assert (response.status_code, response.json()) == (503, {"status": "unavailable"})


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
def test_log_has_routes_and_no_secrets(tmp_path):
    fs.Gallery(tmp_path / "g").enroll("Secret Name", fs.Embedding(np.ones(128), "sface"))
    command = [sys.executable, "-m", "facespan", "serve", "g", "--port", "0", "--log", "log"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        link = process.stdout.readline().strip()
        url, token, _ = link.rsplit("/", 2)
        requests.get(f"{link}api/photos", params={"name": "Secret Name"})
        requests.get(f"{url}/{token}x/Secret Name")
        requests.get(f"{link}Secret Name")
        requests.delete(
            f"{url}/api/v1/recognition/subjects/Secret Name", headers={"x-api-key": token}
        )
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    text = (tmp_path / "log").read_text()
    assert "Secret" not in text and token not in text
    assert [(row["route"], row["status"]) for row in map(json.loads, text.splitlines())] == [
        ("/api/photos", 200),
        (None, 401),
        (None, 404),
        ("/api/v1/recognition/subjects/{name:path}", 200),
    ]


def test_log_is_never_appended_to_another_file(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "not a request log" in cli("serve", "g", "--port", 0, "--log", "notes", status=2).err
