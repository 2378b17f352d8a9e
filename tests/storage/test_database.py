"""Whatever happens, the gallery is the old or the new one, whole."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from threading import Lock

import numpy as np
import pytest
from PIL import Image

import facespan as fs
from facespan.builtin.extraction import FeatureExtractor
from facespan.builtin.prior import load_prior
from facespan.recognition.calibration import held_out
from facespan.storage import database

ENROLLER = """
import sys, facespan
photos = facespan.load_orl().images.reshape(40, 10, 112, 92)
gallery = facespan.Gallery(sys.argv[1], cropped=True)
print("ready", flush=True)
for person, number in (map(int, each.split(".")) for each in sys.argv[2:]):
    gallery.enroll(str(person), photos[person, number : number + 2])
    print(person, flush=True)
"""


def start_enrollment(path, people, code=ENROLLER):
    """A process that enrols two photos at a time, and prints each confirmed enrolment."""
    steps = [f"{person}.{number}" for number in range(0, 10, 2) for person in people]
    command = [sys.executable, "-c", code, path, *steps]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert process.stdout.readline() == "ready\n"
    return process


def query(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def gallery(orl, tmp_path):
    gallery = fs.Gallery(tmp_path / "g", cropped=True)
    gallery.enroll_all((orl.photos[p, n], f"Person {p}") for p in (30, 31) for n in range(2))
    return gallery


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_gallery_is_one_file_with_mode_600(gallery, tmp_path):
    assert list(tmp_path.iterdir()) == [gallery.path]
    assert gallery.path.stat().st_mode & 0o777 == 0o600


def find_traces(path, photos):
    """Pieces of everything that the file holds of these photos."""
    columns = {"pictures": ("crop", "portrait", "source"), "edges_descriptions": ("content",)}
    columns["photos"] = ("CAST(digest AS BLOB)",)
    among = ", ".join(str(photo.id) for photo in photos)
    blobs = [
        blob
        for table, names in columns.items()
        for row in query(path, f"SELECT {', '.join(names)} FROM {table} WHERE id IN ({among})")
        for blob in filter(None, row)
    ]
    # A JPEG's first 700 bytes are tables that all share.
    return [
        b[index : index + 24]
        for b in blobs
        for index in range(700 * (b[:2] == b"\xff\xd8"), len(b) - 23, 400)
    ]


@pytest.mark.slow
def test_erasing_leaves_no_trace_however_the_gallery_has_changed(orl, tmp_path, rng):
    gallery, waiting = fs.Gallery(tmp_path / "g", cropped=True), [*range(40)]
    for step in range(14):
        for person in (waiting.pop() for _ in range(2)):
            for number in range(4):
                color = np.dstack([orl.photos[person, number]] * 3)[: -1 - number]
                Image.fromarray(color).save(
                    tmp_path / f"the-photo-numbered-{number}-of-{person:02}.png"
                )
            gallery.enroll(f"Person {person:02}", tmp_path.glob(f"*-of-{person:02}.png"))
        name = rng.choice([*gallery.info().people])
        photos = gallery.photos(name)[: 1 if step % 2 else None]
        others = set(find_traces(gallery.path, [p for p in gallery.photos() if p not in photos]))
        pieces = [piece for piece in find_traces(gallery.path, photos) if piece not in others]
        assert np.mean([piece in gallery.path.read_bytes() for piece in pieces]) > 0.9
        gone = gallery.remove(photo=photos[0].id) if step % 2 else gallery.remove(name)
        left = gallery.path.read_bytes()
        assert not any(piece in left for piece in (*pieces, *map(str.encode, gone)))
    survivor = gallery.photos()[0]
    assert gallery.identify(survivor.path)[0].name == survivor.name


def test_everyone_can_be_removed_and_others_enrolled(gallery, orl):
    gallery.remove("Person 30", "Person 31")
    with pytest.raises(fs.InputError, match="Nobody"):
        gallery.identify(orl.photos[0, 0])
    fs.Gallery(gallery.path).enroll("a", orl.photos[0, 0])
    assert gallery.identify(orl.photos[0, 0])[0].name == "a"


@pytest.mark.parametrize("fault", ["text", "foreign", "newer", "cut", "renamed"])
def test_invalid_file_is_rejected_and_unmodified(gallery, orl, tmp_path, fault):
    path, content = gallery.path, gallery.path.read_bytes()
    if fault == "newer":
        query(path, "PRAGMA user_version = 99")
    elif fault == "foreign":
        path.unlink()
        query(path, "PRAGMA journal_mode = WAL")
        query(path, "CREATE TABLE people (id)")
    else:
        changed = {
            "text": b"notes",
            "cut": content[:-5000],
            "renamed": content.replace(b"Person 30", b"Person 39"),
        }
        path.write_bytes(changed[fault])
    before, opened = path.read_bytes(), fs.Gallery(path)
    cause = {"newer": "newer", "cut": "damaged", "renamed": "damaged"}.get(fault, "not a facespan")
    for action in (
        opened.info,
        lambda: opened.enroll("a", orl.photos[0, 0]),
        lambda: opened.remove("Person 31"),
    ):
        with pytest.raises(fs.InputError, match=f"g: .*{cause}"):
            action()
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_changed_byte_is_rejected_or_harmless(gallery, orl, rng):
    content, expected = gallery.path.read_bytes(), gallery.identify(orl.photos[30, 5])
    used = [index for index, byte in enumerate(content[:30000]) if byte]
    refused = 0
    for index in [*rng.choice(used, 150), *rng.integers(len(content), size=50)]:
        gallery.path.write_bytes(
            content[:index] + bytes([content[index] ^ rng.integers(1, 256)]) + content[index + 1 :]
        )
        try:
            assert fs.Gallery(gallery.path).identify(orl.photos[30, 5]) == expected
        except fs.InputError:
            refused += 1
    assert refused > 20


def test_features_are_cached_until_the_prior_changes(gallery, orl, monkeypatch):
    expected, described = gallery.identify(orl.photos[30, 5]), []
    describe = FeatureExtractor.encode
    monkeypatch.setattr(
        FeatureExtractor,
        "encode",
        lambda self, faces, as_probes=True: (
            described.extend(faces) or describe(self, faces, as_probes)
        ),
    )
    assert fs.Gallery(gallery.path).identify(orl.photos[30, 5]) == expected
    assert len(described) == 1
    newer = replace(load_prior(), digest="newer")
    monkeypatch.setattr(FeatureExtractor, "prior", newer)
    for count in (1 + 4, 4, 1):  # A reader; an enrolment, which stores them; a reader again.
        described.clear()
        if count == 4:
            fs.Gallery(gallery.path).enroll_all([])
        else:
            assert fs.Gallery(gallery.path).identify(orl.photos[30, 5]) == expected
        assert len(described) == count


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_every_released_format_opens(orl, tmp_path, version):
    """Two made-up crops. Each file stands for what users have stored: never remake one."""
    content = zlib.decompress((Path(__file__).parent / f"format-{version}.gallery.z").read_bytes())
    (tmp_path / "g").write_bytes(content)
    gallery = fs.Gallery(tmp_path / "g")
    photos = gallery.photos()
    pictures = [*gallery.portraits(photos)]
    assert gallery.identify(orl.photos[0, 0])[0].status == "unknown"
    assert gallery.path.read_bytes() == content
    gallery.enroll("new", orl.photos[0, 0])
    assert gallery.info().people == {"Stripes": 1, "Rings é": 1, "new": 1}
    assert gallery.info().stranger_rate == 0.02
    assert gallery.photos()[:2] == photos
    assert gallery.people()[0].metadata == ({"kind": "é"} if version >= 5 else None)
    np.testing.assert_array_equal([*gallery.portraits(photos)], pictures)


def test_format_1_gallery_names_the_same_people_before_and_after_a_change(format_1, orl):
    gallery = fs.Gallery(format_1({str(person): orl.photos[person, :3] for person in range(5)}))
    probes, truth = [*orl.photos[:5, 3:].reshape(-1, 112, 92)], np.repeat([*"01234"], 7)
    before = [*gallery.identify_all(probes)]
    assert [results[0].candidate for results in before] == [*truth]
    assert np.mean([results[0].name for results in before] == truth) >= 0.7
    gallery.enroll_all([])
    assert query(gallery.path, "PRAGMA user_version") == [(5,)]
    assert [*gallery.identify_all(probes)] == before


def test_windows_share_has_no_host_in_its_uri(tmp_path):
    assert (
        database.format_file_uri(PureWindowsPath(r"\\nas\faces\a b.gallery"))
        == "file:////nas/faces/a%20b.gallery"
    )
    assert database.format_file_uri(PureWindowsPath(r"C:\faces\g")) == "file:///C:/faces/g"


@pytest.mark.skipif(os.name != "posix", reason="needs these characters in a name")
def test_special_characters_in_file_name(orl, tmp_path):
    gallery = fs.Gallery(tmp_path / "é 100% #1?mode=ro", cropped=True)
    gallery.enroll("a", orl.photos[0, 0])
    assert [*tmp_path.iterdir()] == [gallery.path] and gallery.info().people == {"a": 1}


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("command", [["remove", "Person 30"], ["info"]])
@pytest.mark.slow
def test_lock_wait_is_logged_and_interruptible(gallery, command):
    with closing(sqlite3.connect(gallery.path, isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with subprocess.Popen(
            [sys.executable, "-m", "facespan", command[0], gallery.path, *command[1:]],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as process:
            assert "waiting for another program" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
    assert len(gallery.info().people) == 2


@pytest.mark.parametrize("method", ["default", "cskda"])
def test_encoding_holds_no_lock(format_1, orl, monkeypatch, method):
    path = format_1({str(person): orl.photos[person, :2] for person in range(9)}, method=method)
    free, turn = [], Lock()

    def checked(function):
        def call(*arguments, **options):
            with turn, closing(sqlite3.connect(path, timeout=2, isolation_level=None)) as other:
                free.append(other.execute("BEGIN IMMEDIATE"))
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(FeatureExtractor, "encode", checked(FeatureExtractor.encode))
    monkeypatch.setattr(held_out, "calibrate", checked(held_out.calibrate))
    assert fs.Gallery(path).enroll("new", orl.photos[20, :2]).added == {"new": 2}
    fs.Gallery(path).remove("3")
    assert len(free) >= 20 and fs.Gallery(path).info().problem is None


@pytest.mark.slow
def test_committed_changes_survive_sigkill(tmp_path, rng):
    for attempt in range(4):
        path = tmp_path / str(attempt)
        with start_enrollment(path, range(6)) as process:
            process.stdout.readline()
            time.sleep(rng.uniform(0, 0.1))
            # Most kills would miss the writing, so wait for its journal.
            while attempt % 2 and process.poll() is None and not Path(f"{path}-journal").exists():
                pass
            process.kill()
            confirmed = 1 + sum(line.strip().isdigit() for line in process.stdout)
        assert sum(fs.Gallery(path).info().people.values()) in (2 * confirmed, 2 * confirmed + 2)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_full_disk_changes_nothing(gallery):
    before = gallery.path.read_bytes()
    limit = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) + 8192},) * 2)"
    )
    output, _ = start_enrollment(
        gallery.path, [0], ENROLLER.replace("print(", f"{limit}; print(", 1)
    ).communicate()
    assert "the gallery is unchanged" in output
    assert gallery.info().people == {"Person 30": 2, "Person 31": 2}
    assert gallery.path.read_bytes() == before


@pytest.mark.slow
def test_two_writers_and_a_reader(tmp_path, orl):
    path = tmp_path / "g"
    with start_enrollment(path, range(3)) as first, start_enrollment(path, range(3, 6)) as second:
        first.stdout.readline()
        reader = fs.Gallery(path)
        while None in (first.poll(), second.poll()):
            assert all(count % 2 == 0 for count in reader.info().people.values())
            assert reader.identify(orl.photos[0, 0])[0].name == "0"
        assert (first.returncode, second.returncode) == (0, 0), (
            first.stdout.read() + second.stdout.read()
        )
    assert reader.info().people == {str(person): 10 for person in range(6)}
