"""Live input. The streams come from servers on loopback; no physical camera is used."""

import gc
import io
import socket
import ssl
import subprocess
import sys
import tracemalloc
from contextlib import closing, suppress
from fractions import Fraction
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from select import select
from socketserver import StreamRequestHandler
from threading import Event, Thread
from time import sleep
from types import SimpleNamespace

import numpy as np
import pytest

import facespan as fs
from facespan.gallery import live
from facespan.io import feeds

built_in = pytest.mark.parametrize("either", ["built-in"], indirect=True)
ADA, BO, STRANGER = 1, 4, 20


@pytest.fixture
def frame(scene):
    def make(*people, x=0):
        faces = ((person, 4, 70 + 130 * index + x, 80, 1, 0) for index, person in enumerate(people))
        return np.asarray(scene(*faces, size=(320, 160)).convert("RGB"))

    return make


@pytest.fixture
def av():
    return pytest.importorskip("av")


@pytest.fixture
def listen():
    servers = []

    def start(handler, tls=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return f"127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown(), server.server_close()


def list_names(results):
    return [result.name or result.status for result in results]


def encode(av, target, frames, form, codec="mpeg4", options=None):
    with av.open(target, "w", form, options=options or {}) as container:
        stream = container.add_stream(codec, 15, {"g": "5"}, bit_rate=2_000_000)
        stream.codec_context.width, stream.codec_context.height = 320, 160
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number, pixels in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(pixels)
            picture.pts, picture.time_base = number, Fraction(1, 15)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def throttle_frames(frames):
    for frame in frames:
        yield frame
        sleep(1 / 15)


def test_each_arrival_is_reported_once(pair, frame):
    shots = (
        [[ADA]] * 20 + [[ADA, STRANGER]] * 24 + [[]] * 8 + [[ADA]] * 8 + [[BO]] * 50 + [[ADA]] * 3
    )
    results = [*fs.identify_stream(pair, [frame(*people) for people in shots])]
    assert list_names(results) == ["Ада", "unknown", "Bo", "Ада"]
    np.testing.assert_allclose([r.start for r in results], [0, 1.33, 4, 7.33], atol=0.27)
    assert results[0].end < 1 <= results[1].end - results[1].start < 1.3
    assert len({result.track for result in results}) == 4


@built_in
def test_results_are_yielded_lazily(pair, frame):
    taken, bo = count(), frame(BO)
    assert next(fs.identify_stream(pair, (bo for _ in taken), live=False)).name == "Bo"
    assert next(taken) == 1


@built_in
def test_fast_generator_drops_no_person(pair, frame):
    shots = [frame(ADA)] * 5 + [frame(STRANGER)] * 4 + [frame(BO)]
    assert sorted(list_names(fs.identify_stream(pair, iter(shots)))) == ["Bo", "unknown", "Ада"]
    assert list_names(fs.identify_stream(pair, iter([frame(BO)]))) == ["Bo"]
    assert list_names(fs.identify_stream(pair, [None])) == []


@built_in
def test_live_frames_are_dropped_while_a_search_runs(pair, frame, monkeypatch):
    go_on, searched, look_at = Event(), [], live.encode_photo

    def stuck(*arguments):
        searched.append(go_on.wait(20))
        return look_at(*arguments)

    def camera():
        reused = frame(ADA).copy()
        yield from throttle_frames([reused] * 12)
        reused[:] = frame(BO)
        yield reused
        go_on.set()

    monkeypatch.setattr(live, "encode_photo", stuck)
    assert list_names(fs.identify_stream(pair, camera())) == ["Ада", "Bo"]
    assert searched == [True, True]


@built_in
@pytest.mark.slow
def test_repeated_frames_do_not_raise_the_false_match_rate(pair, frame, monkeypatch, rng):
    """Strangers' scores fall off exponentially, and stray from look to look."""
    model = pair.model()
    seen = live.encode_photo(model.finder, model.encoder, frame(STRANGER))
    threshold, looks = model.decider.threshold, 40
    pace = np.log(20) / (model.decider.get_threshold(1 / 20) - threshold)
    scores = threshold - 1 + rng.exponential(1 / pace, (150, 1)) + rng.normal(0, 0.5, (150, looks))
    item = iter(scores.ravel())
    monkeypatch.setattr(live, "encode_photo", lambda *_: seen)
    monkeypatch.setattr(
        type(model.scorer), "score_clients", lambda *_: np.array([[next(item), -9]])
    )
    monkeypatch.setattr(
        "facespan.recognition.tracking._link_tracks", lambda _, t, e: dict(enumerate(t))
    )
    monkeypatch.setattr(pair, "warm_up", lambda: None)
    monkeypatch.setattr(pair, "model", lambda: model)
    frames = [frame(STRANGER)] * looks
    named = ["Ада" in list_names(fs.identify_stream(pair, frames, frame_rate=2)) for _ in scores]
    at_first_chance = (scores.cumsum(axis=1) / np.arange(1, looks + 1) >= threshold).any(axis=1)
    assert 0 < np.mean(named) <= np.mean(scores >= threshold) < at_first_chance.mean()


@built_in
@pytest.mark.slow
def test_memory_does_not_grow(pair, frame, monkeypatch):
    model, sizes = pair.model(), []
    seen = live.encode_photo(model.finder, model.encoder, stranger := frame(STRANGER))
    monkeypatch.setattr(live, "encode_photo", lambda *_: seen)
    frames = (stranger for _ in count())
    results = fs.identify_stream(pair, frames, live=False, frame_rate=0.1)  # Each is an arrival.
    tracemalloc.start()
    for _ in range(2):
        assert sum(1 for _ in islice(results, 150)) == 150
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 30_000


@built_in
def test_stream_reloads_changed_gallery(pair, frame):
    def frames():
        yield from [frame(BO)] * 5
        fs.Gallery(pair.path).remove("Bo")
        yield from [frame(BO)] * 5

    assert list_names(fs.identify_stream(pair, frames(), live=False)) == ["Bo", "unknown"]


@built_in
def test_boxes_follow_faces_between_searches(pair, frame, monkeypatch):
    monkeypatch.setattr(live, "SEARCH_STEP", 1000)
    watcher = fs.Watcher(pair)
    while not (first := watcher.see(frame(ADA, BO))):
        sleep(0.02)
    for x in (20, 45):
        moved = watcher.see(frame(ADA, BO, x=x))
        assert list_names(moved) == ["Ада", "Bo"]
        shifts = np.subtract([item.box for item in moved], [item.box for item in first])
        np.testing.assert_allclose(shifts, [[x, 0, x, 0]] * 2, atol=4)
    assert list_names(watcher.see(frame(ADA, x=45))) == ["Ада"]


@built_in
@pytest.mark.slow
def test_mjpeg_stream_reconnects(pair, frame, av, listen, caplog):
    shots, passwords = iter([[ADA], None, [BO]]), []

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            passwords.append(self.headers["Authorization"])
            if (people := next(shots, None)) is None:
                self.send_error(503)
                return
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=ffmpeg")
            self.end_headers()
            with suppress(OSError):
                encode(av, self.wfile, throttle_frames([frame(*people)] * 20), "mpjpeg", "mjpeg")

    address = listen(Camera)
    feed = fs.Feed(f"http://me:secret@{address}/door?key=secret")
    with closing(fs.identify_stream(pair, feed)) as results:
        actual = [*islice(results, 2)]
    assert list_names(actual) == ["Ада", "Bo"]
    assert actual[0].path == f"http://{address}"
    assert caplog.text.count("trying again") == 1 and "secret" not in caplog.text


@built_in
@pytest.mark.slow
def test_rtsp_stream(pair, frame, av, listen):
    description = (
        "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=door\r\nt=0 0\r\n"
        "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"
    )

    class Camera(StreamRequestHandler):
        def handle(self):
            while request := [*iter(lambda: self.rfile.readline().decode().strip(), "")]:
                body = description * request[0].startswith("DESCRIBE")
                echoed = [line for line in request if line.startswith(("CSeq", "Transport"))]
                lines = ["RTSP/1.0 200 OK", *echoed, "Session: 1", f"Content-Length: {len(body)}"]
                self.wfile.write("\r\n".join([*lines, "", body]).encode())
                if request[0].startswith("PLAY"):
                    with suppress(OSError):
                        self.play()
                    return

        def play(self):
            def write(packet):
                channel = bytes([200 <= packet[1] <= 204])  # RTCP has a channel of its own.
                self.wfile.write(b"$" + channel + len(packet).to_bytes(2) + packet)

            with av.open(SimpleNamespace(write=write), "w", "rtp", {"packetsize": "1400"}) as out:
                stream = out.add_stream("libx264", 15, {"tune": "zerolatency", "g": "5"})
                stream.codec_context.width, stream.codec_context.height = 320, 160
                for pixels in throttle_frames([frame(BO)] * 60):
                    out.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))

    with closing(fs.identify_stream(pair, fs.Feed(f"rtsp://{listen(Camera)}/door"))) as results:
        assert next(results).name == "Bo"


@built_in
@pytest.mark.parametrize("name, form", [("clip.m3u8", "hls"), ("clip.mkv", "matroska")])
@pytest.mark.slow
def test_recording_at_a_url_is_played_once(name, form, cli, pair, frame, av, listen, tmp_path):
    encode(av, str(tmp_path / name), [frame(ADA)] * 15 + [frame(BO)] * 15, form, "libx264")
    address = listen(partial(SimpleHTTPRequestHandler, directory=tmp_path))
    rows = cli("identify", "g", "--stream", f"http://{address}/{name}", "--format", "json").rows
    assert [row["name"] for row in rows] == ["Ада", "Bo"]
    assert rows[1]["start"] >= 0.9


@built_in
def test_playlist_cannot_read_files(cli, pair, frame, av, listen, tmp_path):
    encode(av, str(tmp_path / "private.ts"), [frame(ADA)] * 10, "mpegts")
    playlist = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", "#EXTINF:1,", f"file:{tmp_path}/private.ts"]
    (tmp_path / "a.m3u8").write_text("\n".join([*playlist, "#EXT-X-ENDLIST\n"]))
    address = listen(partial(SimpleHTTPRequestHandler, directory=tmp_path))
    assert not cli("identify", "g", "--stream", f"http://{address}/a.m3u8", status=2).out


@built_in
@pytest.mark.parametrize(
    "platform, device, form",
    [
        ("linux", "/dev/video1", "v4l2"),
        ("darwin", "1:none", "avfoundation"),
        ("win32", "video=b", "dshow"),
    ],
)
@pytest.mark.slow
def test_camera(platform, device, form, cli, pair, frame, av, monkeypatch):
    encode(av, file := io.BytesIO(), [frame(BO)] * 3, "matroska")
    asked, real = [], av.open

    def fake(name, format, options):
        asked.append((name, format))
        return real(io.BytesIO(file.getvalue()))

    kinds = {"microphone": "audio", "a": "video", "b": "video"}
    kinds |= {"Capture screen 0": "video"} if platform == "darwin" else {}
    devices = [
        SimpleNamespace(name=name, description=name, media_types=[kind])
        for name, kind in kinds.items()
    ]
    monkeypatch.setattr(av, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(av, "open", fake)
    monkeypatch.setattr(feeds, "sys", SimpleNamespace(platform=platform))
    assert "  Bo  " in cli("identify", "g", "--camera", 1).out
    if platform != "linux":
        assert "2 were found" in cli("identify", "g", "--camera", 2, status=2).err
    assert asked == [(device, form)]


@built_in
def test_invalid_sources_raise(cli, pair, av, monkeypatch):
    monkeypatch.setattr(feeds, "_OPEN_TIMEOUT", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"rtsp://me:secret@127.0.0.1:{silent.getsockname()[1]}/"
        error = cli("identify", "g", "--stream", url, status=2).err
    assert "does not answer" in error and "secret" not in error
    assert "URL" in cli("identify", "g", "--stream", "file:///etc/passwd", status=2).err
    assert "or else" in cli("identify", "g", "a.jpg", "--camera", 0, status=2).err
    assert "or else" in cli("identify", "g", status=2).err
    if sys.platform == "linux":
        assert "camera 99: cannot be read" in cli("identify", "g", "--camera", 99, status=2).err
    with pytest.raises(fs.InputError, match="Feed"):
        fs.identify_stream(pair, "rtsp://127.0.0.1/")


@built_in
@pytest.mark.parametrize(
    "url, expected",
    [
        ("rtsp://127.0.0.1:9/user=admin_password=secret_channel=1", "rtsp://127.0.0.1:9"),
        ("rtmp://127.0.0.1:9/live/secret", "rtmp://127.0.0.1:9"),
        ("http://127.0.0.1:9/video?user=me@home&password=secret", "http://…"),
        ("http://me:a@secret@[::1]:9/", "http://[::1]:9"),
        ("rtsp://secret:12/34@127.0.0.1/", "rtsp://…"),
    ],
)
def test_url_credentials_are_redacted(url, expected, cli, pair, av):
    assert fs.Feed(url).name == expected
    for arguments in (["identify", "g", url], ["verify", "g", "Bo", url], ["enroll", "g", url]):
        output = cli(*arguments, status=2)
        assert "secret" not in output.out + output.err


@pytest.fixture
def tls(tmp_path):
    """A server's context, whose self-signed certificate is `certificate.pem`."""
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem "
        "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    return context


class TunnelHandler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        with socket.create_connection(("127.0.0.1", self.path.rpartition(":")[2])) as upstream:
            self.send_response(200)
            self.end_headers()
            peers = {self.connection: upstream, upstream: self.connection}
            with suppress(OSError):
                while content := (source := select([*peers], [], [])[0][0]).recv(2**16):
                    peers[source].sendall(content)


@pytest.mark.slow
@pytest.mark.parametrize("has_proxy", [False, True])
@pytest.mark.parametrize("name, form", [("clip.m3u8", "hls"), ("clip.mkv", "matroska")])
def test_https(name, form, has_proxy, frame, av, listen, tls, tmp_path, monkeypatch):
    encode(av, str(tmp_path / name), [frame(ADA)] * 5, form, "libx264")
    port = listen(partial(SimpleHTTPRequestHandler, directory=tmp_path), tls).partition(":")[2]
    for variable in ("SSL_CERT_FILE", "http_proxy", "no_proxy"):
        monkeypatch.delenv(variable, raising=False)
    if has_proxy:
        monkeypatch.setenv("http_proxy", f"http://{listen(TunnelHandler)}")
    feed = fs.Feed(f"https://localhost:{port}/{name}")
    with pytest.raises(fs.InputError, match="cannot be read"):
        next(iter(feed))
    monkeypatch.setattr("certifi.where", lambda: str(tmp_path / "certificate.pem"))
    assert next(iter(feed)).shape == (160, 320, 3)


@pytest.mark.slow
def test_hls_with_subtitles(frame, av, listen, tmp_path):
    encode(av, str(tmp_path / "video.m3u8"), [frame(ADA)] * 5, "hls", "libx264")
    files = {
        "a.vtt": "WEBVTT\n\n00:00.000 --> 00:01.000\nHello\n",
        "text.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.vtt\n#EXT-X-ENDLIST\n",
        "main.m3u8": '#EXTM3U\n#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="s",NAME="en",URI="text.m3u8"\n'
        '#EXT-X-STREAM-INF:BANDWIDTH=1000,SUBTITLES="s"\nvideo.m3u8\n',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    address = listen(partial(SimpleHTTPRequestHandler, directory=tmp_path))
    assert next(iter(fs.Feed(f"http://{address}/main.m3u8"))).shape == (160, 320, 3)
