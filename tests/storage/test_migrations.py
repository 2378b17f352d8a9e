"""A library that version 0.2 or another model scanned keeps answering, and loses no decision."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import facespan as fs
from facespan.detection.finder import FaceFinder
from facespan.library import signatures
from facespan.storage.database import open_writer
from facespan.storage.index import Index


def list_stems(faces):
    return sorted(Path(face.path).stem for face in faces)


def summarize(gallery):
    return {
        "people": {name: list_stems(gallery.find(name)) for name in gallery.info().people},
        "groups": {group.number: list_stems(group.faces) for group in gallery.groups()},
        "ignored": [list_stems(group.faces) for group in gallery.groups(ignored=True)],
    }


DOWNGRADE = """
DROP TABLE history; DROP TABLE library_means; DROP TABLE library_annotations;
DROP INDEX library_faces_by_anchor; DROP INDEX library_files_by_content;
CREATE TABLE library_decisions (face INTEGER PRIMARY KEY, decision TEXT);
ALTER TABLE library_faces DROP anchor; ALTER TABLE library_faces DROP patch;
ALTER TABLE library_faces DROP start; ALTER TABLE library_faces DROP stop;
ALTER TABLE library_contents DROP picture; ALTER TABLE library_contents DROP dropped_depth;
ALTER TABLE library_contents DROP date; ALTER TABLE library_contents DROP is_video;
UPDATE library_faces SET cluster = nullif(cluster, 0);
UPDATE library_contents SET prior = 'an older prior'; PRAGMA user_version = 2"""


def list_decisions(index):
    """The annotations as format 2 has them."""
    for face_id, annotation in index.annotations.read().items():
        fields = annotation._asdict()
        references = index.read_faces(fields.pop("apart_from"))
        fields["not_groups"] = [*{face.group for face in references}]
        fields["ignored"] = fields.pop("is_ignored") and index.read_faces([face_id])[0].group
        fields["is_erased"] = bool(fields.pop("erased_until"))
        yield face_id, json.dumps({key: value for key, value in fields.items() if value})


@pytest.fixture
def annotated(album, portrait, tmp_path):
    """Scanned by dlib's network, with a name, a rejection, an ignore and an erasure."""
    album([1], range(5)), album([4], range(4)), album([6], [0, 2]), album([9], range(2))
    gallery = fs.Gallery(tmp_path / "g", model="dlib")
    gallery.scan(album([11, 13], range(2)))
    numbers = {Path(g.faces[0].path).stem.split("-")[0]: g.number for g in gallery.groups()}
    gallery.name(numbers["1"], "Ada")
    gallery.reject(next(face.id for face in gallery.find("Ada") if "1-4" in face.path))
    gallery.ignore(numbers["6"])
    gallery.name(numbers["9"], "Gone")
    gallery.remove("Gone")
    gallery.enroll("Bo", portrait(4, 8))
    return fs.Gallery(gallery.path)


@pytest.fixture
def format_2(annotated):
    """The same file as version 0.2 wrote it, whose features no later release can use."""
    expected = summarize(annotated)
    with open_writer(annotated.path) as records:
        settings, index = records.read_settings(), Index(records)
        del settings["model_directory"]
        records.set_metadata("settings", settings | {"model": None, "networks": True})
        records.reset_feature_cache("resnet", "an older prior")
        index.use_encoder("")
        for face_id in index.list_unencoded_ids(""):
            index.signatures.add(
                face_id, b"old!" * 67 if index.thumbnails.read([face_id]) else None
            )
        state = records.get_metadata("library")
        kept = {key: state[key] for key in ("token", "min_face", "last_group", "changes")}
        records.set_metadata("library", kept | {"grouped": state["changes"]})
        decisions = [*list_decisions(index)]
        for statement in DOWNGRADE.split(";"):
            records.connection.execute(statement)
        records.connection.executemany("INSERT INTO library_decisions VALUES (?, ?)", decisions)
    with closing(sqlite3.connect(annotated.path)) as file:
        file.executescript("ALTER TABLE pictures DROP embedding; ALTER TABLE people DROP metadata")
    return fs.Gallery(annotated.path), expected


def test_format_2_library_survives_conversion_and_rescan(format_2, portrait, tmp_path):
    gallery, expected = format_2
    assert expected["people"]["Ada"] == ["1-0", "1-1", "1-2", "1-3"]
    assert len(expected["people"]["Bo"]) == 4 and len(expected["groups"]) == 2
    before = gallery.path.read_bytes()
    assert gallery.identify(portrait(1, 7))[0].name == "Ada" and gallery.info().model == "dlib"
    assert gallery.path.read_bytes() == before
    unplugged = (tmp_path / "album").rename(tmp_path / "unplugged")
    assert summarize(gallery) == expected
    assert b"old!" not in gallery.path.read_bytes()
    fs.Gallery(gallery.path, model="sface").enroll_all([])
    assert summarize(gallery) == expected
    unplugged.rename(tmp_path / "album")
    assert gallery.scan() == fs.Scan(read=17, faces=15)
    assert summarize(gallery) == expected
    assert gallery.scan().unchanged == 17


def test_remove_erases_faces_that_another_model_scanned(format_2, monkeypatch):
    gallery, _ = format_2
    with monkeypatch.context() as patch, pytest.raises(fs.InputError, match="facespan download"):
        patch.setenv("FACESPAN_MODELS", "nowhere")
        gallery.remove("Ada")
    query = "SELECT count(content) FROM library_thumbnails"
    with closing(sqlite3.connect(gallery.path)) as connection:
        (before,) = connection.execute(query).fetchone()
        gallery.remove("Ada")
        assert connection.execute(query).fetchone() == (before - 4,)


def test_interrupted_conversion_resumes(format_2, monkeypatch):
    (gallery, expected), store, batches = format_2, signatures._store_signatures, []

    def store_until_interrupted(index, digest, ids, encoded):
        batches.append(ids)
        if len(batches) == 2:
            raise KeyboardInterrupt
        store(index, digest, ids, encoded)

    monkeypatch.setattr(signatures, "_FACES_PER_TRANSACTION", 10)
    monkeypatch.setattr(signatures, "_store_signatures", store_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        gallery.groups()
    assert summarize(gallery) == expected
    assert [ids.start for ids in batches] == [1, 11, 11]


def test_named_face_survives_a_detector_that_misses_it(annotated, monkeypatch):
    expected, find = summarize(annotated), FaceFinder.iter_pages
    monkeypatch.setattr(
        FaceFinder,
        "iter_pages",
        lambda self, path: [(p, [] if "1-2" in path else f) for p, f in find(self, path)],
    )
    fs.Gallery(annotated.path, model="sface").enroll_all([])
    assert annotated.scan().read == 17
    assert summarize(annotated) == expected


@pytest.mark.slow
def test_new_detector_causes_a_rescan(album, models, dlib_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("FACESPAN_MODELS", str(dlib_directory))
    assert fs.Gallery(tmp_path / "g").scan(album([1], range(2))).read == 2
    assert fs.Gallery(tmp_path / "g").scan().read == 0
    monkeypatch.setenv("FACESPAN_MODELS", str(models))
    assert fs.Gallery(tmp_path / "g").scan().read == 2


def test_format_1_gallery_converts_from_its_crops(cli, format_1, models, portrait):
    people = {"a": 1, "b": 4}
    crops = {k: [fs.find_faces(portrait(v, n))[0].crop for n in (0, 1)] for k, v in people.items()}
    path = format_1(crops, cropped=False, model_hash="any")
    for model in ("dlib", "sface"):
        gallery = fs.Gallery(path)
        assert gallery.info().model == model
        assert [gallery.identify(portrait(person, 6))[0].name for person in (1, 4, 6)] == [
            "a",
            "b",
            None,
        ]
        cli("enroll", path, "--model", "sface")
