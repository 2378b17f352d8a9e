"""The HTTP API beside Python and the command, and live input."""

import http.client
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from time import perf_counter, sleep

import av
import numpy as np
from common import (
    COMMAND,
    METHODS,
    cache_encodings,
    create_method_finder,
    list_held_out,
    print_table,
)
from PIL import Image
from scenes import create_gallery_and_probes, generate_clutter, paste

import facespan
from facespan.gallery import identification, live
from training.datasets import select_subject

RATE = 15
HEADERS = {"Authorization": "Bearer benchmark"}


@contextmanager
def start_server(gallery):
    command = [*COMMAND, "serve", gallery.path, "--port", "0"]
    settings = os.environ | {"FACESPAN_TOKEN": "benchmark"}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split("/")[2]
        finally:
            process.send_signal(signal.SIGTERM)


def post(connection, path, body):
    connection.request("POST", f"/api/{path}", body, HEADERS)
    return json.loads(connection.getresponse().read())


def time_once(function, *arguments):
    started = perf_counter()
    function(*arguments)
    return perf_counter() - started


def _create_lfw_gallery(data, path, method, photos=300):
    paths, names = list_held_out(data, "lfw")
    gallery = facespan.Gallery(path, **METHODS[method])
    gallery.enroll_all(zip(paths[:photos], names[:photos], strict=True))
    return gallery, [*paths[photos:]]


def _measure_http(data, method, directory):
    gallery, paths = _create_lfw_gallery(data, directory / method, method)
    photos = [path.read_bytes() for path in paths[:600]]
    with start_server(gallery) as address:
        connection = http.client.HTTPConnection(address)
        both = [
            (time_once(gallery.identify, photo), time_once(post, connection, "identify", photo))
            for photo in photos[:110]
        ]
        python_ms, http_ms = 1000 * np.mean(both[10:], axis=0)

        def run_client(batch):
            connection = http.client.HTTPConnection(address)
            return [post(connection, "identify", photo) for photo in batch]

        with ThreadPoolExecutor(8) as clients:
            [*clients.map(run_client, [photos[:2]] * 8)]
            started = perf_counter()
            answers = [
                *clients.map(
                    run_client, (photos[index : index + 75] for index in range(0, 600, 75))
                )
            ]
            served = 600 / (perf_counter() - started)

    command = [*COMMAND, "identify", gallery.path, "--format", "json", *paths[:600]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        times, lines = zip(*((perf_counter(), line) for line in process.stdout), strict=True)
    commanded = 599 / (times[-1] - times[0])  # From its first row, so its start does not count.
    rows = [row for batch in answers for photo in batch for row in photo]
    is_same = rows == [json.loads(line) | {"path": None} for line in lines]
    return method, python_ms, http_ms, commanded, served, f"{served / commanded:.0%}", is_same


def time_http(data):
    with TemporaryDirectory() as directory:
        header = ["", "Python, ms", "HTTP, ms", "The command, photos/s", "Eight clients, photos/s"]
        rows = [_measure_http(data, "sface", Path(directory))]
        print_table("`identify` over HTTP, on LFW", [*header, "Share", "Same answers"], rows)


def _generate_visits(probes):
    """Every two seconds, two other people take the places in a picture of 640×480 and drift."""
    by_name = {}
    for entry in probes:
        by_name.setdefault(entry.name, []).append(entry.path)
    backdrop, names, frames = generate_clutter((640, 480), np.random.default_rng(0)), [*by_name], []
    for pair in zip(names[::2], names[1::2], strict=True):
        for step in range(2 * RATE):
            scene = backdrop.copy()
            for column, name in enumerate(pair):
                path = by_name[name][step // 3 % len(by_name[name])]
                paste(scene, path, (140 + 300 * column + 2 * step, 240), 1.2, 0)
            frames.append(np.asarray(scene))
    return frames, {name: index // 2 * 2 * RATE for index, name in enumerate(names)}


@contextmanager
def _serve_camera(frames):
    """An MJPEG stream on loopback. Yields its URL, and the time at which each frame was sent."""
    sent = []

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=ffmpeg")
            self.end_headers()
            with suppress(OSError), av.open(self.wfile, "w", "mpjpeg") as container:
                stream, started = container.add_stream("mjpeg", RATE, bit_rate=8_000_000), None
                stream.codec_context.pix_fmt = "yuvj420p"
                for number, pixels in enumerate(frames):
                    frame, started = av.VideoFrame.from_ndarray(pixels), started or perf_counter()
                    frame.pts, frame.time_base = number, Fraction(1, RATE)
                    sleep(max(0, started + number / RATE - perf_counter()))
                    sent.append(perf_counter())
                    container.mux(stream.encode(frame))

    with HTTPServer(("127.0.0.1", 0), Camera) as listener:
        Thread(target=listener.handle_request, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/", sent


def _measure_live(data, method, directory):
    gallery, probes = create_gallery_and_probes(data, directory / method, method)
    frames, arrivals = _generate_visits(probes)
    gallery.warm_up()
    recorded = len(frames) / time_once(lambda: [*facespan.identify_stream(gallery, frames)])
    watcher, started, boxed = facespan.Watcher(gallery), perf_counter(), []
    for number, frame in enumerate(frames):
        sleep(max(0, started + number / RATE - perf_counter()))
        boxed.append(len(watcher.see(frame)))
    followed = len(frames) / (perf_counter() - started + 1 / RATE)

    delays = {}
    with _serve_camera(frames + frames[-1:] * 2 * RATE) as (url, sent):
        command = [*COMMAND, "identify", gallery.path, "--stream", url, "--format", "json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            for line in process.stdout:
                if line.startswith(b"{") and (name := json.loads(line)["name"]):
                    delays.setdefault(name, perf_counter() - sent[arrivals[name]])
                if b"trying again" in line:
                    process.terminate()
    named, boxes = f"{len(delays)} of {len(arrivals)}", f"{np.mean(boxed) / 2:.0%}"
    return (
        method,
        recorded,
        followed,
        boxes,
        named,
        np.median([*delays.values()]),
        max(delays.values()),
    )


def time_live(data):
    header = ["", "A recording, frames/s", "`Watcher`, frames/s", "Faces with a box"]
    header += ["Named from a stream", "Median delay, s", "Longest delay, s"]
    with TemporaryDirectory() as directory:
        rows = [_measure_live(data, "sface", Path(directory))]
        print_table("640×480 at 15 frames a second, with two faces", header, rows)


def _generate_frames(path, finder, encoder, rng, count=12):
    """One photo as a shaky camera sees it: moved, turned, scaled, and with noise."""
    for _ in range(count):
        moved = Image.open(path).rotate(
            rng.normal(0, 4), Image.BICUBIC, translate=tuple(rng.normal(0, 3, 2))
        )
        side = int(250 * rng.uniform(0.6, 1))
        pixels = np.asarray(moved.resize((side, side), Image.BILINEAR)) * rng.uniform(0.8, 1.1)
        pixels = (pixels + rng.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)
        face = select_subject(
            finder.find_faces(Image.fromarray(pixels).resize((250, 250), Image.BILINEAR))
        )
        yield identification.EncodedPhoto([encoder.encode([face] if face else [])])


def _measure_visitors(data, method):
    paths, names = list_held_out(data, "lfw")
    _, starts, counts = np.unique(names, return_index=True, return_counts=True)
    known, rng = starts[counts >= 4][:60].reshape(6, 10), np.random.default_rng(0)
    strangers = starts[counts < 4][:70]
    finder, wrong, right, blank = create_method_finder(method), [], [], np.zeros((8, 8), np.uint8)
    with TemporaryDirectory() as directory, cache_encodings():
        galleries = []
        for number, group in enumerate(known):
            gallery = facespan.Gallery(Path(directory) / f"{number}", **METHODS[method])
            faces = (
                (select_subject(finder.find_faces(paths[index + k])), names[index])
                for index in group
                for k in range(3)
            )
            gallery.enroll_all(face for face in faces if face[0])
            gallery.warm_up = lambda: None
            galleries.append(gallery)
        encoder = galleries[0].model().encoder

        def identify_visit(gallery, frames):
            """Return the names from single frames, and from a stream of forty of them."""
            model, order = gallery.model(), iter(rng.choice(len(frames), 40))
            alone = [
                identification.identify_encoded(model.decider, None, seen)[0].name
                for seen in frames
            ]
            live.encode_photo = lambda *_: frames[next(order)]
            return alone, {
                r.name for r in facespan.identify_stream(gallery, [blank] * 40, frame_rate=4)
            }

        for index in strangers:
            frames = [*_generate_frames(paths[index], finder, encoder, rng)]
            for alone, streamed in (identify_visit(gallery, frames) for gallery in galleries):
                wrong.append((np.mean([*map(bool, alone)]), any(alone), any(streamed)))
        for gallery, group in zip(galleries, known, strict=True):
            for index in group:
                alone, streamed = identify_visit(
                    gallery, [*_generate_frames(paths[index + 3], finder, encoder, rng)]
                )
                right.append((alone.count(names[index]) / len(alone), names[index] in streamed))
    live.encode_photo = identification.encode_photo
    shares = (*np.mean(wrong, axis=0), *np.mean(right, axis=0))
    return method, len(wrong), *(f"{share:.1%}" for share in shares)


def measure_live_strangers(data):
    header = ["", "Strangers' visits", "Named from one frame", "From any frame", "Live"]
    header += ["Enrolled people named from one frame", "Live"]
    rows = [_measure_visitors(data, "sface")]
    print_table("Ten people enrolled, and forty frames of each visitor", header, rows)


SUITES = [time_http, time_live, measure_live_strangers]
