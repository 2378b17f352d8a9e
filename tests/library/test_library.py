"""Scanning, naming and finding. Whatever a user decided outlives every rescan."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config
from PIL import Image

import facespan as fs
from facespan.detection.finder import FaceFinder
from facespan.io import media_types
from facespan.library import change_detection, naming, scanning


def list_stems(actual):
    return sorted(Path(face.path).stem for face in actual)


def list_groups(gallery, **options):
    return {group.number: list_stems(group.faces) for group in gallery.groups(**options)}


def of(person, *photos):
    return [f"{person}-{photo}" for photo in photos]


def find_face_id(stem, actual):
    return next(face.id for face in actual if Path(face.path).stem == stem)


@pytest.fixture
def searched(monkeypatch):
    """The names of the files that are searched for faces from now on."""
    names, find = [], FaceFinder.iter_pages
    monkeypatch.setattr(
        FaceFinder,
        "iter_pages",
        lambda self, photo: names.append(Path(photo).stem) or find(self, photo),
    )
    return names


def test_library_workflow(cli, album, scene):
    album([1], range(4)), album([4], range(3)), album([6], [0])
    scene((1, 6, 120, 150, 1.2, 0), (4, 4, 340, 150, 1.2, 0)).save("album/both.jpg")
    before = {path: path.read_bytes() for path in Path("album").iterdir()}
    assert "Read 9 photos. The library has 10 faces" in cli("scan", "g", "album").out
    rows = cli("groups", "g", "--format", "json", "--report", "groups.html").rows
    assert [row["group"] for row in rows] == [1] * 5 + [2] * 4
    assert Path("groups.html").read_text().count("<img") == 9
    cli("name", "g", 1, "<Ada>"), cli("name", "g", 2, "Bo")
    assert "no unnamed groups" in cli("groups", "g").out
    rows = cli("find", "g", "bo", "<Ada>", "--format", "json", "--report", "found.html").rows
    assert [(Path(row["path"]).name, row["name"]) for row in rows] == [
        ("both.jpg", "<Ada>"),
        ("both.jpg", "Bo"),
    ]
    assert "<Ada>" not in Path("found.html").read_text()
    assert len(cli("find", "g", "--like", "album/4-0.jpg", "--format", "json").rows) == 4
    assert cli("identify", "g", "album/1-3.jpg", "--format", "json").rows[0]["name"] == "<Ada>"
    assert "Wrote 8 sidecars" in cli("tag", "g").out
    assert {path: path.read_bytes() for path in before} == before
    for mistake, message in {
        "name g 9 Cy": "no group 9",
        "reject g 99": "no face with the id 99",
        "find g": "--like",
        "find g Bob": "nearest names are 'Bo'",
        "scan g nowhere": "no such file or folder",
        "scan g album/1-0.jpg": "not a folder",
        "scan g album/typo": "no such file or folder",
        "remove g --folder nowhere": "no photos there",
    }.items():
        assert message in cli(*mistake.split(), status=2).err


def test_missing_prerequisites_report_an_error(cli, dataset):
    dataset("a")
    assert "facespan download" in cli("scan", "g", "people", status=2).err
    assert not Path("g").exists()
    cli("enroll", "g", "people", "--cropped")
    assert "face crops" in cli("scan", "g", "people", status=2).err
    assert "scan a folder first" in cli("groups", "g", status=2).err


def test_rescan_reads_only_changed_files(library, album, searched, tmp_path):
    assert library.scan() == fs.Scan(unchanged=9, faces=9)
    folder = album([4], range(3, 8))
    (folder / "1-0.jpg").rename(folder / "moved.jpg")
    shutil.copy(folder / "6-0.jpg", folder / "copy.jpg")
    (folder / "1-1.jpg").unlink()
    (folder / "empty.jpg").touch()
    outcome = library.scan()
    assert sorted(searched) == of(4, *range(3, 8))
    assert (outcome.read, outcome.moved, outcome.deleted, outcome.faces) == (6, 1, 1, 13)
    assert outcome.errors == [f"{folder / 'empty.jpg'}: the file is empty"]
    # The numbers stay, the order changes, and a copy makes no group.
    assert [*list_groups(library).items()] == [
        (2, of(4, *range(8))),
        (1, [*of(1, 2, 3, 4), "moved"]),
    ]


@pytest.mark.parametrize("left", ["nothing", "an empty folder", "a dead link", "a mount point"])
def test_unmounted_disk_keeps_its_files(album, searched, tmp_path, monkeypatch, left):
    disk, gallery = album([1], range(2)), fs.Gallery(tmp_path / "g", min_face=70)
    scanned, is_mount = disk, os.path.ismount
    if left == "a dead link":
        (scanned := tmp_path / "pictures").mkdir()
        (scanned / "disk").symlink_to(disk)
    elif left == "a mount point":
        scanned = tmp_path
        monkeypatch.setattr(
            os.path,
            "ismount",
            lambda index: is_mount(index) or (index == str(disk) and any(disk.iterdir())),
        )
    gallery.scan(scanned)
    disk.rename(away := tmp_path / ".away")
    if left in ("an empty folder", "a mount point"):
        disk.mkdir()
    outcome = gallery.scan(scanned)
    assert (outcome.deleted, outcome.faces) == (0, 2) and "not there" in outcome.notes[0]
    with pytest.raises(fs.InputError, match="connect their disk"):
        gallery.name(1, "Ada")
    away.rename(disk)
    assert gallery.scan().unchanged == 2 and len(searched) == 2


def test_moved_library_is_detected(library, searched, tmp_path):
    (tmp_path / "album").rename(tmp_path / "new")
    (tmp_path / "new" / "6-0.jpg").unlink()
    outcome = library.scan(tmp_path / "new")
    assert (outcome.moved, outcome.deleted) == (8, 1) and not searched
    assert library.folders() == [str(tmp_path / "new")]
    assert {Path(face.path).parent.name for face in library.groups()[0].faces} == {"new"}


def test_new_photos_of_named_and_ignored_people(library, album):
    outcome = library.name(1, "Ada")
    assert outcome.named == {"Ada": 5} and 1 < outcome.added["Ada"] < 5
    library.ignore(2)
    library.scan(album([1, 4, 6], [7]))
    assert list_stems(library.find("Ada")) == of(1, 0, 1, 2, 3, 4, 7)
    assert list_groups(library) == {3: of(6, 0, 7)}
    assert list_groups(library, ignored=True) == {2: of(4, 0, 1, 2, 7)}
    library.ignore(2, undo=True)
    assert [*list_groups(library)] == [2, 3]


def test_find_matches_separately_enrolled_person(library, portrait):
    library.enroll("Bo", portrait(4, 8))
    assert list_stems(library.find("Bo")) == of(4, 0, 1, 2) and [*list_groups(library)] == [1]


@pytest.mark.parametrize("change", ["moved", "edited", "both", "deleted for a while", "read again"])
@pytest.mark.slow
def test_reject_face(library, tmp_path, change):
    library.reject(find_face_id("1-0", library.groups()[0].faces))
    library.name(1, "Ada")
    enrolled = Path(library.photos()[0].path).stem
    library.reject(find_face_id(enrolled, library.find("Ada")))
    assert enrolled not in list_stems(library.photos())
    library.rename("Ada", "Ada L.")
    rest = sorted({*of(1, 1, 2, 3, 4)} - {enrolled})
    for stem in ("1-0", enrolled):
        photo = tmp_path / "album" / f"{stem}.jpg"
        if change in ("edited", "both"):
            Image.open(photo).save(photo, quality=96)
        if change in ("moved", "both"):
            photo.rename(photo.with_name(f"new {stem}.jpg"))
        if change == "deleted for a while":
            photo.rename(tmp_path / "away")
            assert library.scan().deleted == 1
            (tmp_path / "away").rename(photo)
    fs.Gallery(library.path, min_face=60 if change == "read again" else None).scan()
    assert list_stems(library.find("Ada L.")) == rest


def test_another_photo_at_the_same_path_inherits_nothing(library, portrait, tmp_path):
    library.name(1, "Ada")
    portrait(4, 5).save(tmp_path / "album" / "1-0.jpg")
    library.scan()
    assert list_stems(library.find("Ada")) == of(1, 1, 2, 3, 4)


def test_wrong_name_can_be_corrected(library):
    library.name(1, "Ada"), library.name(2, "Bo")
    library.reject(find_face_id("4-0", library.find("Bo")))
    assert "no longer enrolled" in library.name(2, "Cy").notes[1]
    assert list_stems(library.find("Cy")) == of(4, 1, 2)
    library.name_face(find_face_id("1-4", library.find("Ada")), "Di")
    assert "1-4" in list_stems(library.find("Di")) and "1-4" not in list_stems(library.find("Ada"))
    library.rename("Di", "Ada")
    assert len(library.find("Ada")) == 5 and [*library.info().people] == ["Ada", "Cy"]


def test_person_persists_after_only_photo_is_rejected(library, monkeypatch):
    monkeypatch.setattr(naming, "MAX_ENROLLED", 1)
    library.name(1, "Ada")
    (photo,) = list_stems(library.photos())
    assert "no longer enrolled" in library.reject(find_face_id(photo, library.find("Ada")))[0]
    assert len(library.find("Ada")) == 4 and not library.photos()
    library.rename("Ada", "Ada L.")
    assert library.name(1, "Ada L.").added == {"Ada L.": 1} and len(library.find("Ada L.")) == 4


def test_rejection_persists_after_group_is_removed(library, album):
    library.reject(*(face.id for face in library.groups()[1].faces if "4-0" not in face.path))
    library.scan(album([6], [1]))
    library.scan(album([4], [4, 5]))
    library.name(2, "Bo")
    assert list_stems(library.find("Bo")) == of(4, 0, 4, 5)


def test_undoing_an_edit_does_not_undo_a_decision(library, tmp_path):
    library.name(1, "Ada")
    original = (photo := tmp_path / "album" / "1-0.jpg").read_bytes()
    photo.write_bytes(original + b"more")
    library.scan()
    library.reject(find_face_id("1-0", library.find("Ada")))
    photo.write_bytes(original)
    library.scan()
    assert list_stems(library.find("Ada")) == of(1, 1, 2, 3, 4)


def count_traces(path, actual):
    among = ", ".join(str(face.id) for face in actual)
    with closing(sqlite3.connect(path)) as file:
        return [
            content[-60:-20]
            for table in ("signatures", "thumbnails")
            for (content,) in file.execute(
                f"SELECT content FROM library_{table} WHERE id IN ({among})"
            )
        ]


def test_remove_erases_faces_permanently(library, album, tmp_path):
    library.name(1, "Ada Lovelace")
    library.scan(album([1], [7]))
    pieces = [*count_traces(library.path, library.find("Ada Lovelace")), b"Lovelace"]
    assert len(pieces) == 13 and all(piece in library.path.read_bytes() for piece in pieces)
    library.remove("Ada Lovelace")
    assert not any(piece in library.path.read_bytes() for piece in pieces)
    Image.open(photo := tmp_path / "album" / "1-0.jpg").resize((500, 500)).save(photo)
    assert fs.Gallery(library.path, min_face=60).scan().faces == 4
    library.name(2, "Bo")
    assert list_stems(library.find("Bo")) == of(4, 0, 1, 2)


def test_erasing_needs_no_models(library, portrait, monkeypatch):
    library.enroll("Ada", portrait(1, 7))  # No face of the library has been given her name.
    assert len(library.find("Ada")) == 5
    pieces = count_traces(library.path, library.find("Ada"))
    monkeypatch.setenv("FACESPAN_MODELS", "nowhere")
    assert fs.Gallery(library.path).remove("Ada") == ["Ada"]
    assert not any(piece in library.path.read_bytes() for piece in pieces)


@pytest.mark.parametrize("is_link", [False, True])
def test_dropped_directory_is_excluded_until_scanned_explicitly(
    library, portrait, tmp_path, is_link
):
    private = tmp_path / "album" / "private"
    (tmp_path / "elsewhere").mkdir()
    private.symlink_to(tmp_path / "elsewhere") if is_link else private.mkdir()
    for photo in range(2):
        portrait(9, photo).save(private / f"secret-{photo}.jpg")
    library.scan()
    pieces = [*count_traces(library.path, library.groups()[-1].faces), b"secret"]
    library.remove(folder=private)
    assert not any(piece in library.path.read_bytes() for piece in pieces)
    assert library.scan().faces == library.scan(tmp_path / "album").faces == 9
    assert library.scan(private).faces == library.scan().faces == 11


def test_links_overwrite_nothing_and_are_not_scanned_as_photos(library, tmp_path):
    library.name(2, "Bo")
    (folder := tmp_path / "album" / "Bo").mkdir()
    (folder / "4-0.jpg").write_text("mine")
    for _ in range(2):
        library.find("Bo", link=folder)
    assert sorted(item.stem for item in folder.iterdir()) == ["4-0", "4-0-2", "4-1", "4-2"]
    assert (folder / "4-0.jpg").read_text() == "mine"
    assert (folder / "4-0-2.jpg").samefile(tmp_path / "album" / "4-0.jpg")
    assert library.scan().read == 0


def test_killed_scan_keeps_what_it_had_stored(album, searched, tmp_path):
    code = """
import os, sys, facespan
from facespan.library import scanning
scanning._SAVE_SECONDS, store, stored = 0, scanning._store_result, []
def dying(*given):
    store(*given)
    stored.append(1)
    len(stored) == 4 and os._exit(9)
scanning._store_result = dying
facespan.Gallery(sys.argv[1], min_face=70).scan(sys.argv[2])
"""
    command = [sys.executable, "-c", code, tmp_path / "g", album([1, 4], range(3))]
    assert subprocess.run(command).returncode == 9
    assert list_groups(fs.Gallery(tmp_path / "g")) == {1: of(1, 0, 1, 2)}
    assert fs.Gallery(tmp_path / "g").scan().unchanged == 3 and sorted(searched) == of(4, 0, 1, 2)


def test_ctrl_c_keeps_all_that_was_read(album, tmp_path, monkeypatch):
    each_file, gallery = scanning.map_files, fs.Gallery(tmp_path / "g", min_face=70)

    def interrupted(function, jobs, *rest):
        yield from each_file(function, [*jobs][:2], *rest)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scanning, "map_files", interrupted)
        gallery.scan(album([1], range(3)))
    assert gallery.scan() == fs.Scan(read=1, unchanged=2, faces=3)


def test_file_count_limit(library, album, monkeypatch):
    monkeypatch.setattr(change_detection, "MAX_FILES", 9)
    with pytest.raises(fs.InputError, match="at most 9 photos"):
        library.scan(album([6], [1]))


@pytest.mark.slow
def test_scan_on_a_dask_cluster(library, tmp_path):
    distributed = pytest.importorskip("distributed")
    other = fs.Gallery(tmp_path / "other", min_face=70)
    cluster = distributed.Client(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.get_task_stream() as tasks, parallel_config("dask"):
        other.scan(tmp_path / "album")
    assert tasks.data and list_groups(other) == list_groups(library)
    np.testing.assert_array_equal(*([*g.thumbnails(g.groups()[0].faces)] for g in (other, library)))


def test_directory_that_is_erased_during_its_scan_stays_erased(library, album, monkeypatch):
    folder, batches = album([8], range(2)), scanning._batch_results

    def after_erasing(results):
        fs.Gallery(library.path).remove(folder=folder)
        return batches(results)

    monkeypatch.setattr(scanning, "_batch_results", after_erasing)
    assert library.scan().faces == 0
    assert b"8-0.jpg" not in library.path.read_bytes()


def test_scan_does_not_open_the_gallery_as_a_photo(album, monkeypatch):
    folder, opened = album([1], [0]), []
    monkeypatch.setattr(
        media_types, "_read_head", lambda path: opened.append(Path(path).name) or b""
    )
    fs.Gallery(folder / "faces.db", min_face=70).scan(folder)
    assert set(opened) == {"1-0.jpg"}


def test_tag_keeps_the_names_that_another_model_found(library):
    library.name(1, "Ada")
    before = {path: Path(path).read_bytes() for path in library.tag().written}
    fs.Gallery(library.path, model="dlib").enroll_all([])
    assert library.tag() == fs.Tagging()
    assert before and {path: Path(path).read_bytes() for path in before} == before
