"""The whole `identify` command beside OpenCV's YuNet and SFace, and one embedding."""

import io
import sys
from pathlib import Path
from shutil import copy
from tempfile import TemporaryDirectory

import numpy as np
from common import (
    COMMAND,
    create_method_finder,
    find_subjects,
    list_held_out,
    print_table,
    time_call,
    time_interleaved,
)
from everyday import draw_galleries
from peer import embed_subject, load_networks
from PIL import Image
from scenes import create_gallery_and_probes, generate_clutter, paste, write_video

from facespan import Gallery
from facespan.detection.yunet import YuNetDetector

PEER = [sys.executable, Path(__file__).with_name("peer.py")]
REPEATS = 3


def time_embeddings(data):
    chips = [face.chip for face in find_subjects(data, "lfw", "sface")[::30] if face]
    network, recognizer = create_method_finder("sface").aligner, load_networks()[1]
    reversed_chips = [chip[..., ::-1].copy() for chip in chips]
    slow, expected = time_call(
        lambda: [recognizer.feature(chip)[0].copy() for chip in reversed_chips]
    )
    fast, actual = time_call(lambda: [network.run(chip).embedding for chip in chips])
    lengths = np.linalg.norm([expected, actual], axis=2).prod(axis=0)
    row = *(1000 * time / len(chips) for time in (slow, fast)), slow / fast
    header = ["OpenCV, ms", "facespan, ms", "Speed-up", "Mean cosine"]
    cosine = np.mean(np.vecdot(expected, actual) / lengths)
    print_table("One embedding, on one core", header, [(*row, cosine)])


def write_group_photos(paths, directory, count, face_count):
    """12 megapixels and 3 MB each, with a sensor's noise. Faces are 60 to 400 pixels wide."""
    rng, columns = np.random.default_rng(face_count), np.ceil(np.sqrt(face_count * 4 / 3))
    cell = np.array([4000, 3000]) / [columns, np.ceil(face_count / columns)]
    noise = rng.normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for number in range(count):
        scene = generate_clutter((4000, 3000), rng)
        for index, path in enumerate(rng.choice(paths, face_count, replace=False)):
            Image.open(path).crop((45, 35, 205, 215)).save(head := io.BytesIO(), "BMP")
            center = (np.array(divmod(index, columns))[::-1] + 0.5) * cell
            paste(scene, head, center, 60 / 95 * rng.uniform(1, 6.7**0.5) ** 2, rng.normal(0, 8))
        pixels = (np.asarray(scene) + noise).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(directory / f"{number}.jpg", quality=92)


def _time_inputs(title, galleries, known, directory, shorter_side):
    """The peer searches for the same smallest face, at our threshold."""
    paths, (pixels, fraction) = sorted(directory.iterdir()), YuNetDetector.default_min_face
    zoom = YuNetDetector.window / max(pixels, fraction * shorter_side)
    commands = [[*COMMAND, "identify", path, directory, "--format", "csv"] for path in galleries]
    seconds, outputs = time_interleaved([[*PEER, known, zoom, 0.8, *paths], *commands], REPEATS)
    row_count = outputs[1].count(b",match,") + outputs[1].count(b",unknown,")
    return title, outputs[0].count(b"\n"), row_count, *seconds, *(seconds[0] / seconds[1:])


def time_identify_command(data):
    paths, names = list_held_out(data, "lfw")

    def time_all(root):
        enrolled = next(draw_galleries(names, 30, 3, 1))[0]
        galleries = [root / model for model in ("sface", "edgeface")]
        for path in galleries:
            Gallery(path, model=path.name).enroll_all(
                zip(paths[enrolled], names[enrolled], strict=True)
            )
        np.save(known := root / "known.npy", [*map(embed_subject, paths[enrolled])])

        def make_directory(name, photos=()):
            (root / name).mkdir()
            for number, photo in enumerate(photos):
                copy(photo, root / name / f"{number}.jpg")
            return root / name

        yield _time_inputs(
            "1,000 of LFW", galleries, known, make_directory("lfw", paths[:1000]), 250
        )
        write_group_photos(paths, directory := make_directory("large"), 60, 6)
        yield _time_inputs("60 of 12 megapixels, 6 faces each", galleries, known, directory, 3000)
        crops = make_directory("cfp", list_held_out(data, "cfp")[0][:700])
        yield _time_inputs("700 tight crops of CFP", galleries, known, crops, 250)
        probes = create_gallery_and_probes(data, root / "faces94", "sface")[1]
        write_video(probes, (directory := make_directory("video")) / "clip.mp4", 60)
        yield _time_inputs("A minute of 720p video", galleries, known, directory, 720)
        yield _time_inputs(
            "One photo of LFW", galleries, known, make_directory("1", paths[:1]), 250
        )

    header = ["Input", "OpenCV's faces", "facespan's rows", "OpenCV, s", "sface, s", "edgeface, s"]
    with TemporaryDirectory() as name:
        print_table(
            "Whole commands",
            [*header, "Speed-up, sface", "Speed-up, edgeface"],
            time_all(Path(name)),
        )


SUITES = [time_embeddings, time_identify_command]
