"""Candidates, ids and metadata of people, and how a gallery and its results show themselves."""

import base64
import csv
import io
import json
import pickle
import re

import numpy as np
import pytest
from PIL import Image

import facespan as fs


@pytest.fixture
def vectors(rng):
    return [fs.Embedding(vector, "sface") for vector in rng.normal(size=(6, 128))]


@pytest.fixture
def gallery(vectors, tmp_path):
    gallery = fs.Gallery(tmp_path / "g")
    gallery.enroll("Ada", vectors[0], metadata={"badge": "secret-17", "teams": [1, 2]})
    gallery.enroll_all(zip(vectors[1:4], ["Bo", "Cy", "Di"], strict=True))
    return gallery


def test_candidates_are_the_best_claims_in_order(gallery, vectors):
    probe = fs.Embedding(vectors[2].vector + 0.6 * vectors[0].vector, "sface")
    (result,) = gallery.identify(probe, top_k=9)
    scores = {person.name: gallery.verify(person.name, probe).score for person in gallery.people()}
    assert [c.name for c in result.candidates] == sorted(scores, key=scores.get, reverse=True)
    assert {c.name: c.score for c in result.candidates} == pytest.approx(scores, abs=1e-3)
    assert gallery.identify(probe, top_k=2)[0].candidates == result.candidates[:2]
    assert gallery.identify(probe)[0].candidates == []
    assert result.candidates[1].metadata["badge"] == "secret-17"
    for top_k in (0, 1001, 1.5):
        with pytest.raises(fs.InputError, match="top_k"):
            gallery.identify(probe, top_k=top_k)


def test_person_id_survives_changes_and_is_never_reused(gallery, vectors):
    ids = {person.name: person.person_id for person in gallery.people()}
    gallery.rename("Cy", "Cyril")
    gallery.remove("Bo", "Di")
    gallery.enroll("Di", vectors[3])
    assert gallery.identify(vectors[2])[0].person_id == ids["Cy"]
    assert gallery.identify(vectors[3])[0].person_id not in ids.values()
    assert gallery.identify(vectors[5])[0].person_id is None


def test_metadata_is_replaced_merged_and_restored(gallery, vectors):
    def read_metadata(index):
        return fs.Gallery(gallery.path).identify(vectors[index])[0].metadata

    original = read_metadata(0)
    gallery.enroll("ada", metadata={"badge": "new"})
    gallery.enroll("Ada", vectors[4])
    gallery.enroll("Bo", metadata={"badge": "b", "floor": 3})
    gallery.rename("Bo", "Ada")
    assert read_metadata(1) == {"badge": "new", "floor": 3}
    gallery.unname_person("Ada")
    gallery.undo_change(), gallery.undo_change()
    assert (read_metadata(0), read_metadata(1)) == ({"badge": "new"}, {"badge": "b", "floor": 3})
    gallery.undo_change(), gallery.undo_change(), gallery.undo_change()
    assert (read_metadata(0), read_metadata(1)) == (original, None)
    gallery.identify(vectors[0])[0].metadata.clear()
    assert gallery.identify(vectors[0])[0].metadata == original


def test_erasure_removes_past_metadata_from_the_file(gallery):
    gallery.enroll("Ada", metadata={"badge": "secret-18"})
    assert gallery.path.read_bytes().count(b"secret-1") >= 2
    gallery.remove("Ada")
    assert b"secret-1" not in gallery.path.read_bytes()


def test_metadata_outlasts_the_last_photo(gallery, vectors):
    ada = gallery.people()[0]
    assert gallery.remove(photo=ada.first_photo) == []
    assert "Ada" not in gallery and gallery.info().people["Ada"] == 0
    gallery.enroll("Ada", vectors[4])
    (result,) = gallery.identify(vectors[4])
    assert (result.person_id, result.metadata) == (ada.person_id, ada.metadata)


@pytest.mark.parametrize(
    "metadata", [[1], {"a": float("nan")}, {"a": object()}, {1: 2}, {"a": "é" * 2100}]
)
def test_invalid_metadata_changes_nothing(gallery, vectors, metadata):
    with pytest.raises(fs.InputError, match="metadata"):
        gallery.enroll("Eve", vectors[4], metadata=metadata)
    assert "Eve" not in gallery


def test_command_prints_candidates_and_metadata(cli, gallery, vectors):
    np.save("probe.npy", vectors[1].vector)
    cli("enroll", "g", "--name", "Bo", "--metadata", '{"note": "=1+1"}')
    arguments = "identify", "g", "probe.npy", "--model", "sface", "--top-k", 2
    assert re.search(r"Candidates\n.* Bo [\d.]+, \w+ ", cli(*arguments).out)
    (row,) = csv.DictReader(io.StringIO(cli(*arguments, "--format", "csv").out))
    assert json.loads(row["metadata"]) == {"note": "=1+1"}
    assert [*map(len, json.loads(row["candidates"]))] == [5, 5]
    cli("enroll", "g", "--name", "Bo", "--metadata", "{note}", status=2)


def test_gallery_has_repr_len_and_in(gallery, tmp_path):
    assert repr(gallery).endswith("g': people=4, photos=4, sface>")
    assert len(gallery) == 4
    assert [name in gallery for name in ("ADA", "Eve", None, "")] == [True, False, False, False]
    empty = fs.Gallery(tmp_path / "new")
    assert (len(empty), "Ada" in empty, "not created" in repr(empty)) == (0, False, True)
    assert not empty.path.exists()


def test_notebook_shows_each_face_with_its_name_as_text(models, portrait, scene, tmp_path):
    gallery = fs.Gallery(tmp_path / "g")
    gallery.enroll("<b>Ada</b>", portrait(1, 0))
    photo = scene((1, 3, 100, 160, 1.2, 0), (4, 3, 350, 160, 1.2, 0))
    results = gallery.identify(photo)
    html = results._repr_html_()
    assert "&lt;b&gt;Ada" in html and "<b>" not in html and "(unknown)" in html
    shown = [Image.open(io.BytesIO(base64.b64decode(m))) for m in re.findall('base64,(.*?)"', html)]
    assert [gallery.identify(image)[0].name for image in shown] == ["<b>Ada</b>", None]
    assert fs.find_faces(photo)._repr_html_().count("<img") == 2
    assert pickle.loads(pickle.dumps(results)) == results
