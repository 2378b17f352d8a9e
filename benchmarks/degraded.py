"""The stranger rate on degraded photos, and the detection of mislabeled ones."""

from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from common import (
    METHODS,
    cache_encodings,
    create_method_finder,
    find_subjects,
    list_held_out,
    print_table,
)
from everyday import draw_galleries, identify_faces
from joblib import Parallel, delayed, parallel_config
from PIL import Image, ImageEnhance, ImageFilter

import facespan
from facespan.fitting.degradations import occlusion
from facespan.gallery import identification
from training import degradations
from training.datasets import list_photos, select_subject

GALLERIES, STRANGERS = 16, 60


def create_blur(pixels):
    return lambda image, box, rng: image.filter(ImageFilter.GaussianBlur(pixels))


KINDS = {
    "Clean": lambda image, box, rng: image,
    "Blurred by 3 px": create_blur(3),
    **{
        kind.__name__.removeprefix("add_").replace("_", " ").capitalize() + mark: kind
        for kinds, mark in (
            ((occlusion.add_mask, occlusion.add_sunglasses), ""),
            ([degradations.ghost], " †"),
            (degradations.HELD_OUT, " ‡"),
        )
        for kind in kinds
    },
}


@cache
def select_people(data, name):
    """Of LFW, 70 reported people with four photos each, and 100 more with one. All of Faces94."""
    if name != "lfw":
        paths, names, _ = list_photos(data, name)
        kept = np.concatenate([np.flatnonzero(names == name)[::2] for name in np.unique(names)])
        return paths[kept], names[kept]
    paths, names = list_held_out(data, name)
    known, counts = np.unique(names, return_counts=True)
    chosen = [(item, 4) for item in known[counts >= 4][:70]] + [
        (item, 1) for item in known[counts == 1][:100]
    ]
    kept = np.concatenate([np.flatnonzero(names == item)[:count] for item, count in chosen])
    return paths[kept], names[kept]


@cache
def _find_box(path):
    center = np.divide(Image.open(path).size, 2)
    return select_subject(create_method_finder("sface", min_face=70).find_faces(path), center).box


def _find_degraded_face(path, kind, method):
    image = KINDS[kind](Image.open(path).convert("RGB"), _find_box(path), np.random.default_rng(7))
    return select_subject(create_method_finder(method).find_faces(image), np.divide(image.size, 2))


@lru_cache(maxsize=12)
def list_degraded_faces(data, name, kind, method):
    """All are degraded in exactly the same way, which is the worst case."""
    return np.array(
        [_find_degraded_face(path, kind, method) for path in select_people(data, name)[0]]
    )


def _run_trial(method, enrolled, names, probes, truth, strangers):
    """Lists of outcomes: strangers named, enrolled people named, false claims and pairs passed."""
    options, strangers = METHODS[method], [face for face in strangers if face]
    pairs = [(face, name) for face, name in zip(enrolled, names, strict=True) if face]
    with TemporaryDirectory() as directory, suppress(facespan.InputError):
        gallery = facespan.Gallery(Path(directory) / "g", **options)
        # The last photo is the degraded one, where there is only one, so its person is claimed.
        claimed = (pairs[-1][1],) if pairs[-1:] else ()
        added = gallery.enroll_all(pairs).added
        return (
            [*map(bool, identify_faces(gallery, strangers)[0])],
            [*(identify_faces(gallery, probes)[0] == truth)],
            [
                gallery.verify(name, face).match
                for name in claimed
                if name in added
                for face in strangers
            ],
            [facespan.compare(pairs[-1][0], face, **options).match for face in strangers],
        )
    return [], [False] * len(probes), [], []  # Nobody could be enrolled.


@cache_encodings()
def _measure_case(*arguments):
    outcomes = [_run_trial(*trial) for trial in _generate_trials(*arguments)]
    shares = [
        100 * np.mean(np.concatenate(item)) if any(map(len, item)) else None
        for item in zip(*outcomes, strict=True)
    ]
    return [
        "–" if share is None else f"{share:.{digits}f}"
        for share, digits in zip(shares, (1, 0, 2, 2), strict=True)
    ]


def _generate_trials(data, name, method, kind, degraded=slice(None)):
    """`degraded` picks the enrolled photos that are degraded. All probes are."""
    names, clean, altered = (
        select_people(data, name)[1],
        *(list_degraded_faces(data, name, item, method) for item in ("Clean", kind)),
    )
    for enrolled, probes, strangers in draw_galleries(names, 5, 3, GALLERIES, STRANGERS):
        faces = clean[enrolled]
        faces[degraded] = altered[enrolled][degraded]
        yield method, faces, names[enrolled], altered[probes], names[probes], altered[strangers]


def measure_degraded(data):
    cases = {kind: ("sface", kind) for kind in KINDS} | {
        "One photo of 15 blurred by 3 px": ("sface", "Blurred by 3 px", slice(-1, None)),
        "Masked probes, clean gallery": ("sface", "Mask", slice(0)),
        "Built-in: clean": ("built-in", "Clean"),
        "Built-in: blurred by 3 px": ("built-in", "Blurred by 3 px"),
    }
    header = ["Strangers named", "Enrolled named", "False claims passed", "False pairs passed"]
    for name in ("lfw", "faces94"):
        results = Parallel(-1)(delayed(_measure_case)(data, name, *case) for case in cases.values())
        rows = ([title, *cells] for title, cells in zip(cases, results, strict=True))
        print_table(f"Degraded photos of {name}, %", ["Photos", *header], rows)


@cache_encodings()
def measure_mislabeling(data):
    names = list_held_out(data, "lfw")[1]

    def list_notes(method, faces, labels):
        with TemporaryDirectory() as directory:
            pairs = [(face, label) for face, label in zip(faces, labels, strict=True) if face]
            return (
                facespan.Gallery(Path(directory) / "g", **METHODS[method]).enroll_all(pairs).notes
            )

    def measure_row(method, photo_count):
        faces, flagged, caught = (
            find_subjects(data, "lfw", method),
            [],
            {"own": [], "stranger": []},
        )
        for enrolled, probes, strangers in draw_galleries(names, 12, photo_count, 20):
            messages = " ".join(
                note.split(", but")[0]
                for note in list_notes(method, faces[enrolled], names[enrolled])
            )
            flagged += [repr(str(name)) in messages for name in np.unique(names[enrolled])]
            for kind, stray in (("own", probes[-1]), ("stranger", strangers[0])):
                if faces[stray]:
                    outcomes = list_notes(
                        method, faces[[*enrolled, stray]], [*names[enrolled], names[enrolled[0]]]
                    )
                    caught[kind].append(
                        any(note.startswith(faces[stray].path) for note in outcomes)
                    )
        return (
            method,
            photo_count,
            *(f"{np.mean(shares):.1%}" for shares in (*caught.values(), flagged)),
        )

    header = [
        "",
        "Photos each",
        "Caught: of someone enrolled",
        "Caught: of a stranger",
        "Clean people flagged",
    ]
    print_table(
        "One misfiled photo among 12 people of LFW",
        header,
        (measure_row("sface", photo_count) for photo_count in (2, 3, 6)),
    )


def _write_clip(path, photos, kind):
    """Each photo drifts, turns and flickers for three seconds, with a cut to the next."""
    import av

    rng = np.random.default_rng(0)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 5, {"crf": "26"})
        stream.codec_context.width = stream.codec_context.height = 250
        for photo in photos:
            image = KINDS[kind](Image.open(photo), (71, 78, 179, 186), np.random.default_rng(7))
            for _ in range(15):
                moved = image.rotate(
                    rng.uniform(-8, 8), Image.BICUBIC, translate=(*rng.uniform(-12, 12, 2),)
                )
                lit = ImageEnhance.Brightness(moved).enhance(rng.uniform(0.8, 1.15))
                container.mux(stream.encode(av.VideoFrame.from_image(lit)))
        container.mux(stream.encode())


def _measure_tracks(data, kind, method):
    paths, names = select_people(data, "lfw")
    strangers, known = np.flatnonzero(np.arange(len(names)) >= 280), np.arange(280).reshape(70, 4)
    wrong, right, searched, encode_photo = [], [], {}, identification.encode_photo

    def encode_once(finder, encoder, pixels):
        """Seven galleries watch the same strangers."""
        if (key := hash(pixels.tobytes())) not in searched:
            searched[key] = encode_photo(finder, encoder, pixels)
        return searched[key]

    with (
        TemporaryDirectory() as directory,
        patch.object(identification, "encode_photo", encode_once),
        parallel_config(n_jobs=1),
    ):
        _write_clip(outside := Path(directory) / "strangers.mp4", paths[strangers], kind)
        for number, group in enumerate(np.split(known, 7)):
            gallery = facespan.Gallery(Path(directory) / f"{number}", **METHODS[method])
            faces = {
                index: _find_degraded_face(paths[index], kind, method)
                for index in group[:, :3].ravel()
            }
            gallery.enroll_all((face, names[index]) for index, face in faces.items() if face)
            _write_clip(inside := Path(directory) / "known.mp4", paths[group[:, 3]], kind)
            seen = {result.name for result in facespan.identify_video(gallery, inside)}
            right += [name in seen for name in names[group[:, 3]]]
            wrong += [
                bool(result.name)
                for result in facespan.identify_video(gallery, outside)
                if result.box
            ]
    return kind, method, len(wrong), f"{np.mean(wrong):.1%}", f"{np.mean(right):.0%}"


def measure_video_tracks(data):
    jobs = [(kind, "sface") for kind in ("Clean", "Mask")]
    rows = Parallel(-1)(delayed(_measure_tracks)(data, *job) for job in jobs)
    header = ["Photos and video", "", "Strangers' tracks", "Named", "Enrolled people named"]
    print_table(
        "Video: ten people enrolled, and 100 strangers in view for three seconds each",
        header,
        rows,
    )


SUITES = [measure_degraded, measure_mislabeling, measure_video_tracks]
