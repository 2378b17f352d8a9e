"""Sorting a library: its groups beside DBSCAN's, and what a large one costs."""

import os
import shutil
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import (
    COMMAND,
    get_center,
    list_held_out,
    print_table,
    time_call,
    time_command,
    time_interleaved,
)
from everyday import embed_with_peer
from large_galleries import measure_peak_megabytes
from sklearn.cluster import DBSCAN
from sklearn.metrics.cluster import contingency_matrix
from speed import write_group_photos

from facespan import Gallery
from facespan._core.files import get_stamp
from facespan._core.probes import to_unit_length
from facespan.library.change_detection import MAX_FILES
from facespan.library.snapshot import LibrarySnapshot
from facespan.models.store import Model
from facespan.recognition.calibration.model import load_calibration
from facespan.storage.index import File, IndexedFace, open_index
from training.datasets import select_subject

PHOTOS, ALONE = 1000, 250
_LINKS_PER_FILE = 1000


def compute_bcubed(names, groups):
    """Precision and recall, averaged over faces."""
    counts = contingency_matrix(names, groups, sparse=True).tocoo()
    totals = np.ravel(counts.sum(axis=0))[counts.col], np.ravel(counts.sum(axis=1))[counts.row]
    return tuple(float((counts.data**2 / total).sum() / len(names)) for total in totals)


def compute_error(precision, recall):
    return 1 - 2 * precision * recall / (precision + recall)


def sample_people(names, seed):
    """Whole people, so that a quarter of the photos show someone who appears once."""
    rng, (known, counts) = np.random.default_rng(seed), np.unique(names, return_counts=True)
    several = rng.permutation(np.flatnonzero(counts > 1))
    several = several[np.cumsum(counts[several]) <= PHOTOS - ALONE]
    alone = rng.permutation(np.flatnonzero(counts == 1))[: counts[several].sum() // 3]
    return np.flatnonzero(np.isin(names, known[[*several, *alone]]))


def copy_photos(paths, directory):
    """Returns the copies, whose names are distinct."""
    directory.mkdir(exist_ok=True)
    return [shutil.copy(path, directory / "-".join(path.parts[-3:])) for path in paths]


def label_subjects(gallery, paths):
    """The group of each photo's subject and its identity vector.

    One that is in no group, or was not found, stands alone.
    """
    by_photo, space = defaultdict(list), load_calibration(Model("sface")).space
    for face in [*(f for g in gallery.groups() for f in g.faces), *gallery.list_ungrouped_faces()]:
        by_photo[face.path].append(face)
    subjects = [select_subject(by_photo[str(path)], get_center(path)) for path in paths]
    faces = LibrarySnapshot.read(gallery.path, load_calibration(Model("sface")))
    vectors = dict(zip(faces.ids, space.split_features(faces.features)[0], strict=True))
    return (
        np.array([(face and face.group) or -1 - index for index, face in enumerate(subjects)]),
        np.array([vectors[face.id] if face else np.zeros(128) for face in subjects], np.float32),
    )


def run_dbscan(vectors, names):
    """At the threshold that suits these very photos."""
    distances = (1 - vectors @ vectors.T).clip(0)
    clusterings = (
        DBSCAN(distance, min_samples=1, metric="precomputed").fit_predict(distances)
        for distance in np.arange(0.44, 0.66, 0.01)
    )
    return min(compute_error(*compute_bcubed(names, labels)) for labels in clusterings)


def measure_grouping(data):
    (lfw_paths, lfw_names), (cfp_paths, cfp_names) = (
        list_held_out(data, k) for k in ("lfw", "cfp")
    )

    def measure_library(title, paths, names, scan_count=1):
        with TemporaryDirectory() as name:
            gallery, album = Gallery(Path(name) / "g"), Path(name).resolve() / "album"
            order, copies = np.random.default_rng(0).permutation(len(paths)), []
            for part in np.array_split(order, scan_count):
                copies += copy_photos(paths[part], album)
                gallery.scan(album)
            (groups, vectors), names = label_subjects(gallery, copies), names[order]
        precision, recall = compute_bcubed(names, groups)
        peers = run_dbscan(vectors, names), run_dbscan(embed_with_peer(tuple(paths))[order], names)
        cells = precision, recall, compute_error(precision, recall), *peers
        return title, f"{len(paths):,}", *(f"{value:.3f}" for value in cells)

    def measure_all():
        is_chosen = np.isin(cfp_names, np.unique(cfp_names)[:100])
        cfp = cfp_paths[is_chosen], cfp_names[is_chosen]
        yield measure_library("CFP, 100 people", *cfp)
        yield measure_library("The same, in ten scans", *cfp, 10)
        for seed in range(2):
            chosen = sample_people(lfw_names, seed)
            yield measure_library(f"LFW, draw {seed + 1}", lfw_paths[chosen], lfw_names[chosen])

    header = ["Precision", "Recall", "Error", "DBSCAN's error", "On OpenCV's embeddings"]
    print_table("BCubed", ["Library", "Photos", *header], measure_all())


def time_scan(data):
    def time_commands(title, directory):
        times = []
        for number in range(3):
            gallery = directory.with_name(f"{directory.name}-{number}")
            scan = time_command(*COMMAND, "scan", gallery, directory, repeats=1)
            Gallery(gallery).enroll("someone", paths[0])
            times.append((scan, time_command(*COMMAND, "identify", gallery, directory, repeats=1)))
        return title, *np.median(times, axis=0)

    paths = list_held_out(data, "lfw")[0]
    with TemporaryDirectory() as name:
        copy_photos(paths[:500], small := Path(name) / "small")
        (large := Path(name) / "large").mkdir()
        write_group_photos(paths, large, 20, 6)
        inputs = {"500 of LFW": small, "20 of 12 megapixels": large}
        rows = (time_commands(*item) for item in inputs.items())
        print_table("Whole commands", ["Photos", "`scan`, s", "`identify`, s"], rows)


def create_library(data, directory, count, photo=b""):
    """A face in each file. People's sizes fall off as in a family's photos. For timing only.

    Every file holds the bytes `photo`, which the index knows nothing of.
    """
    rng, gallery, album = np.random.default_rng(0), Gallery(directory / "g"), directory / "album"
    copy_photos(list_held_out(data, "lfw")[0][:300:3], album)
    gallery.scan(album)
    real = LibrarySnapshot.read(gallery.path, load_calibration(Model("sface")))
    shares = 1 / np.arange(1, count // 2)
    people = rng.choice(len(shares), count, p=shares / shares.sum())
    vectors = rng.standard_normal((len(shares), 128), "f4")[people]
    vectors += 0.7 * rng.standard_normal((count, 128), "f4")
    signatures = real.signatures[rng.integers(len(real.ids), size=count)]
    signatures["features"][:, :128] = to_unit_length(vectors)
    with open_index(gallery.path, to_change=True) as index:
        content = next(iter(index.read_contents().values()))
        thumbnails = [*index.thumbnails.read(real.ids).values()]
        for row in range(count):
            number = row % (MAX_FILES - 1000)  # Room is left for the real photos.
            (path := album / f"{number // 200}" / f"IMG_{number}.jpg").parent.mkdir(exist_ok=True)
            if not number % _LINKS_PER_FILE or not photo:
                (source := path).write_bytes(photo)
            else:
                path.hardlink_to(source)
            index.set_file(str(path), File(number + 1, get_stamp(path), "", os.sep))
            index.set_content(number + 1, content._replace(size=0, picture_hash=rng.bytes(128)))
            face = IndexedFace(0, number + 1, 1, (1000, 1000, 1400, 1400), patch_hash=bytes(32))
            index.add_face(face, signatures[row].tobytes(), thumbnails[row % len(thumbnails)])
        index.invalidate_groups()
        index.update_state(last_swept_id=index.thumbnails.get_last_key())
    return gallery, people


def name_people(gallery, people, paths):
    """Made-up faces have no photos to enrol, so they are given to people who are enrolled."""
    gallery.enroll_all([(paths[0], "first"), (paths[500], "tenth")])
    with open_index(gallery.path, to_change=True) as index:
        rows = np.array(index.read_face_table())[-len(people) :]
        for person, rank in ((1, 0), (2, 9)):
            index.annotations.update(rows[people == rank, 4].tolist(), person=person)
    return rows


def measure_large_library(data, count):
    paths = list_held_out(data, "lfw")[0]
    with TemporaryDirectory() as name:
        gallery, people = create_library(data, root := Path(name).resolve(), count)
        seconds, megabytes = time_call(
            lambda: measure_peak_megabytes(*COMMAND, "scan", gallery.path), 1
        )
        rows = name_people(gallery, people, paths)
        groups, additions = np.where(rows[:, 3] > 0, rows[:, 3], -rows[:, 0]), []
        for start in range(600, 900, 100):
            copy_photos(paths[start : start + 100], root / "album")
            additions.append(time_command(*COMMAND, "scan", gallery.path, repeats=1))
        find = [*COMMAND, "find", gallery.path, "--format", "csv"]
        commands = [[*COMMAND, "scan", gallery.path], [*find, "tenth"], [*find, "first"]]
        return (
            f"{count:,}",
            seconds,
            f"{megabytes:,.0f}",
            compute_error(*compute_bcubed(people, groups)),
            np.median(additions),
            *time_interleaved([*commands, [*find, "--like", paths[0]]], 3)[0],
            gallery.path.stat().st_size / count / 1000,
        )


def time_large_libraries(data):
    header = [
        "Faces",
        "`scan` that groups all, s",
        "Its memory, MB",
        "Its BCubed error",
        "`scan` of 100 more, s",
        "Unchanged `scan`, s",
        "`find`, s",
        "`find` the commonest, s",
        "`find --like`, s",
        "kB a face",
    ]
    print_table(
        "Large libraries",
        header,
        (measure_large_library(data, count) for count in (10_000, 100_000)),
    )


SUITES = [measure_grouping, time_scan, time_large_libraries]
