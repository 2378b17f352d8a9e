"""Data, timing and tables for the benchmarks."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import numpy as np
from PIL import Image

import facespan
from facespan._core.pixels import resize_image
from facespan.builtin.encoder import BuiltinEncoder
from facespan.detection.batches import map_photos
from facespan.detection.subjects import find_central_face
from facespan.models.store import open_model
from facespan.recognition.embedding_encoder import EmbeddingEncoder
from facespan.recognition.factory import create_finder
from training.datasets import list_split, parse_light_directions

COMMAND = [str(Path(sys.executable).with_name("facespan"))]


@cache
def load_dataset(data, name):
    """Images, people numbered from 0, and paths."""
    dataset = facespan.load_faces(data / name)
    return dataset.images, np.unique(dataset.labels, return_inverse=True)[1], dataset.paths


def compute_light_angles(paths):
    return np.degrees(np.arccos(np.cos(np.radians(parse_light_directions(paths))).prod(axis=1)))


def resize_images(images, shape):
    return np.stack([resize_image(image, shape) for image in images])


def generate_people(images, people, photos, seed=0):
    """Blends of three real faces, jittered from photo to photo. For timing, never for accuracy."""
    rng = np.random.default_rng(seed)
    made = np.empty((people, photos, *images.shape[1:]), np.uint8)
    for person in made:
        face = np.tensordot(rng.dirichlet([3, 3, 3]), images[rng.choice(len(images), 3)], 1)
        face += resize_image(rng.normal(0, 14, (16, 13)).astype("f"), face.shape)
        for photo in person:
            moved = np.roll(face, rng.integers(-2, 3, 2), (0, 1))
            photo[:] = (moved + rng.normal(0, 4, face.shape)).clip(0, 255)
    return made.reshape(-1, *images.shape[1:]), np.arange(people).repeat(photos)


METHODS = {"sface": {"model": "sface"}, "built-in": {"method": "built-in"}}
"""Options for `Gallery` and `compare`."""


def create_method_finder(method, **options):
    return create_finder(None if method == "built-in" else open_model(method), **options)


def list_held_out(data, dataset):
    return list_split(data, dataset, held_out=True)


def get_center(path):
    return np.divide(Image.open(path).size, 2)


@cache
def find_subjects(data, dataset, method):
    """The face at the centre of each held-out photo, or None where none is found."""
    finder, paths = create_method_finder(method), [*list_held_out(data, dataset)[0]]
    results = map_photos(partial(find_central_face, finder), paths, finder)
    return np.array(
        [
            None if isinstance(face, facespan.InputError) else replace(face, path=str(path))
            for path, face in zip(paths, results, strict=True)
        ]
    )


@contextmanager
def cache_encodings():
    """Encode each face once, however many galleries meet it. Never use this for timing."""
    probes = {}

    def memoize(encode):
        def encode_once(encoder, faces, as_probes=True):
            pixels = (face.crop if face.chip is None else face.chip for face in faces)
            keys = [(encoder.name, hash(array.tobytes())) for array in pixels]
            for key, face in zip(keys, faces, strict=True):
                if key not in probes:
                    probes[key] = replace(encode(encoder, [face])[0], face=None)
            return [replace(probes[key], face=face) for key, face in zip(keys, faces, strict=True)]

        return encode_once

    with (
        patch.object(BuiltinEncoder, "encode", memoize(BuiltinEncoder.encode)),
        patch.object(EmbeddingEncoder, "encode", memoize(EmbeddingEncoder.encode)),
    ):
        yield


def time_call(function, repeats=3):
    """The shortest time of several, and the last result."""
    times = []
    for _ in range(repeats):
        started = perf_counter()
        result = function()
        times.append(perf_counter() - started)
    return min(times), result


def time_command(*arguments, repeats=3):
    """Seconds that a whole process takes."""
    command = [*map(str, arguments)]
    return time_call(lambda: subprocess.run(command, capture_output=True, check=True), repeats)[0]


def time_interleaved(commands, repeats):
    """The median seconds of each whole process, and its last output. The commands take turns."""
    seconds, outputs = np.empty((repeats, len(commands))), [b""] * len(commands)
    for repeat, index in np.ndindex(seconds.shape):
        execute = partial(
            subprocess.run, [*map(str, commands[index])], capture_output=True, check=True
        )
        seconds[repeat, index], process = time_call(execute, 1)
        outputs[index] = process.stdout
    return np.median(seconds, axis=0), outputs


def print_table(title, header, rows):
    """Print Markdown, row by row as the rows come."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float | np.floating) else cell for cell in row)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def measure_error(model, task):
    enrolled, labels, probes, truth = task
    return 100 * np.mean(model.fit(enrolled, labels).predict(probes) != truth)


def split_first_k(images, people, k):
    ((train, test),) = facespan.protocols.first_k(people, k)
    return images[train], people[train], images[test], people[test]
