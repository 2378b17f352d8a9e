"""Embeddings that come out and go back in, the caller's own detections, and thresholds."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageFilter

import facespan as fs

PEOPLE = {"Ada": 1, "Bo": 4, "Cy": 6}


@pytest.fixture
def embed_vector(models, portrait):
    def embed_vector(person, photo, model="sface"):
        (face,) = fs.embed(portrait(person, photo), model=model)
        return fs.Embedding(face.embedding.tolist(), face.model)

    return embed_vector


@pytest.fixture
def vector_gallery(embed_vector, tmp_path):
    gallery = fs.Gallery(tmp_path / "g")
    gallery.enroll_all((embed_vector(p, n), name) for name, p in PEOPLE.items() for n in range(2))
    return gallery


@pytest.mark.parametrize("model", ["sface", "dlib"])
@pytest.mark.slow
def test_vectors_and_photos_are_interchangeable(embed_vector, portrait, tmp_path, model):
    gallery = fs.Gallery(tmp_path / "g")
    gallery.enroll("Ada", [embed_vector(1, n, model) for n in range(2)])
    gallery.enroll("Bo", [portrait(4, n) for n in range(2)])
    assert gallery.info().model == model
    for person, name in ((1, "Ada"), (4, "Bo"), (11, None)):
        probes = embed_vector(person, 3, model), portrait(person, 3)
        assert [gallery.identify(probe)[0].name for probe in probes] == [name, name]
    assert gallery.identify(embed_vector(1, 3, model))[0].box is None
    assert gallery.verify("Bo", embed_vector(4, 3, model))
    assert not gallery.verify("Ada", embed_vector(4, 3, model))
    assert fs.compare(embed_vector(1, 0, model), portrait(1, 3))
    assert not fs.compare(embed_vector(1, 0, model), embed_vector(4, 0, model))


def test_vectors_need_no_model_files(rng, tmp_path):
    vectors, gallery = rng.normal(size=(3, 128)), fs.Gallery(tmp_path / "g")
    for name, vector in zip(PEOPLE, vectors, strict=True):
        gallery.enroll(name, fs.Embedding(vector, "sface"))
    probe = fs.Embedding(vectors[1] + rng.normal(0, 0.3, 128), "sface")
    assert fs.Gallery(gallery.path).identify(probe)[0].name == "Bo"
    assert gallery.info().problem is None
    assert gallery.enroll("Bo", fs.Embedding(vectors[1], "sface")).added == {}
    gallery.remove("Bo")
    assert vectors[1].astype("<f4").tobytes() not in gallery.path.read_bytes()
    assert vectors[0].astype("<f4").tobytes() in gallery.path.read_bytes()


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ([1.0, np.nan] * 64, "NaN"),
        ([1e300] * 128, "norm"),
        (np.zeros(128), "norm of 0"),
        (np.ones((2, 128)), r"shape \(2, 128\)"),
        ([[1, 2], [3]], "one row"),
        ("1 2 3", "one row"),
        ([], "one row"),
    ],
)
def test_invalid_vector_is_rejected(vector, message):
    with pytest.raises(fs.InputError, match=message):
        fs.Embedding(vector, "sface")


def test_dlib_vector_labeled_as_sface_is_rejected(embed_vector, vector_gallery):
    mislabeled = fs.Embedding(embed_vector(11, 0, "dlib").vector, "sface")
    with pytest.raises(fs.InputError, match="looks like one of the model dlib"):
        vector_gallery.enroll("Di", mislabeled)
    with pytest.raises(fs.InputError, match="looks like one of the model dlib"):
        fs.compare(mislabeled, mislabeled)
    assert "Di" not in vector_gallery


def test_vector_of_another_model_or_length_is_rejected(vector_gallery):
    for probe, message in [
        (fs.Embedding(np.ones(128), "dlib"), "model dlib cannot be compared .* sface"),
        (fs.Embedding(np.ones(512), "sface"), "128 numbers .* got 512"),
        (fs.Embedding(np.ones(128), "arcface"), "no model 'arcface'"),
        (np.ones(128), r"Embedding\(vector, model\)"),
    ]:
        for call in (vector_gallery.identify, lambda photo: vector_gallery.enroll("Di", photo)):
            with pytest.raises(fs.InputError, match=message):
                call(probe)
    with pytest.raises(fs.InputError, match="cannot be compared"):
        fs.compare(fs.Embedding(np.ones(128), "dlib"), fs.Embedding(np.ones(128), "sface"))
    assert len(vector_gallery) == 3


@pytest.mark.parametrize("options", [{"model": "dlib"}, {"method": "built-in"}])
def test_conversion_error_lists_vector_only_people(vector_gallery, portrait, options):
    vector_gallery.enroll("Di", portrait(11, 0))
    content = vector_gallery.path.read_bytes()
    with pytest.raises(fs.InputError, match="lose the embeddings of 'Ada', 'Bo', 'Cy', which"):
        fs.Gallery(vector_gallery.path, **options).enroll_all([])
    assert vector_gallery.path.read_bytes() == content


def test_undo_restores_no_vector_after_a_conversion(embed_vector, portrait, tmp_path):
    gallery = fs.Gallery(tmp_path / "g")
    gallery.enroll_all([(embed_vector(1, 0), "Ada"), (portrait(4, 0), "Bo")])
    gallery.unname_person("Ada")
    assert "no longer be undone" in fs.Gallery(gallery.path, model="dlib").enroll_all([]).notes[0]
    gallery.enroll("Cy", portrait(6, 0))
    gallery.undo_change()
    assert gallery.identify(portrait(4, 1))[0].name == "Bo"


def test_vectors_survive_a_new_calibration(vector_gallery, embed_vector, monkeypatch):
    expected = vector_gallery.identify(probe := embed_vector(4, 3))
    monkeypatch.setattr("facespan.recognition.embedding_encoder.EmbeddingEncoder.digest", "new")
    assert fs.Gallery(vector_gallery.path).identify(probe) == expected


@pytest.mark.parametrize("model", ["sface", "dlib"])
def test_threshold_separates_people(embed_vector, model):
    vectors = np.array([embed_vector(p, n, model).vector for p in PEOPLE.values() for n in (0, 2)])
    threshold, stricter = (fs.get_threshold(model, rate) for rate in (1e-3, 1e-6))
    if model == "dlib":
        is_match = np.linalg.norm(vectors[:, None] - vectors, axis=2) <= threshold
        assert stricter < threshold < 0.6
    else:
        is_match = vectors @ vectors.T >= threshold
        assert threshold < stricter < 1
    np.testing.assert_array_equal(is_match, np.kron(np.eye(3), np.ones((2, 2))))


def test_degraded_face_has_a_shorter_embedding_and_lower_quality(vector_gallery, portrait):
    (clean,) = fs.embed(portrait(1, 3), model="sface")
    blurred = portrait(1, 3).filter(ImageFilter.GaussianBlur(5))
    (face,) = fs.embed(blurred, model="sface", landmarks=[clean.landmarks])
    assert np.linalg.norm(face.embedding) < 0.8 < np.linalg.norm(clean.embedding) < 1.001
    from_vector = vector_gallery.identify(fs.Embedding(face.embedding, "sface"))[0]
    assert from_vector.quality == pytest.approx(vector_gallery.identify(face)[0].quality, abs=0.01)


@pytest.mark.parametrize("model", ["sface", "dlib"])
def test_own_boxes_and_landmarks_give_the_same_faces_in_order(models, scene, model):
    photo = scene((1, 3, 100, 160, 1.2, 0), (4, 3, 350, 160, 1.2, 10))
    faces = fs.embed(photo, model=model)[::-1]
    boxes, landmarks = [f.box for f in faces], [f.landmarks for f in faces]
    expected = np.array([face.embedding / np.linalg.norm(face.embedding) for face in faces])
    for given, minimum in [({"landmarks": landmarks}, 0.995), ({"boxes": np.add(boxes, 5)}, 0.8)]:
        actual = np.array([face.embedding for face in fs.embed(photo, model=model, **given)])
        assert (np.vecdot(actual, expected) / np.linalg.norm(actual, axis=1) > minimum).all()
    assert [f.box for f in fs.embed(photo, model=model, boxes=boxes, landmarks=landmarks)] == boxes
    assert fs.embed(photo, model=model, boxes=[]) == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"boxes": [[40, 160, 160, 40]]}, "left, top, right and bottom"),
        ({"boxes": [[0.2, 0.2, 0.8, 0.8]]}, "in pixels"),
        ({"boxes": [[900, 900, 990, 990]]}, "200 × 200"),
        ({"boxes": [[1, 2, 3]]}, r"\(faces, 4\)"),
        ({"boxes": [[0, 0, np.inf, 9]]}, "finite"),
        ({"landmarks": np.full((1, 5, 2), 50)}, "in pixels"),
        ({"landmarks": np.ones((1, 68, 2))}, r"\(faces, 5, 2\)"),
        ({"landmarks": np.ones((2, 5, 2)), "boxes": [[0, 0, 9, 9]]}, "each of 1 boxes"),
    ],
)
def test_invalid_regions_are_rejected(models, portrait, given, message):
    with pytest.raises(fs.InputError, match=message):
        fs.embed(portrait(1, 0), model="sface", **given)


def test_embed_all_gives_one_list_for_each_photo(album, caplog):
    directory = album([1, 4], [0])
    (directory / "2-broken.jpg").write_bytes(b"no")
    results = [*fs.embed_all([directory, np.zeros((50, 50))], model="sface")]
    assert [(len(faces), bool(faces.error)) for faces in results] == [
        (1, 0),
        (0, 1),
        (1, 0),
        (0, 0),
    ]
    assert "2-broken.jpg: not an image" in caplog.text
    (expected,) = fs.embed(results[2].path, model="sface")
    np.testing.assert_array_equal(results[2][0].embedding, expected.embedding)


def test_commands_take_what_embed_prints(cli, album):
    album([1, 4], range(2))
    rows = cli("embed", "album", "--model", "sface").rows
    assert [(Path(row["path"]).stem, row["model"]) for row in rows] == [
        (stem, "sface") for stem in ("1-0", "1-1", "4-0", "4-1")
    ]
    named = [rows[0] | {"name": "Ada"}, rows[2] | {"name": "Bo"}]
    Path("known.json").write_text(json.dumps(named, indent=2), encoding="utf-8-sig")
    cli("enroll", "g", "known.json")
    lines = "".join(f"{json.dumps(row)}\r\n" for row in rows[1::2])
    results = cli("identify", "g", "-", "--format", "json", stdin=lines).rows
    assert [(r["name"], r["path"], r["box"]) for r in results] == [
        (name, row["path"], row["box"]) for name, row in zip(("Ada", "Bo"), rows[1::2], strict=True)
    ]
    np.save("bo.npy", rows[3]["embedding"])
    assert "--model" in cli("verify", "g", "Bo", "bo.npy", status=2).err
    cli("verify", "g", "Bo", "bo.npy", "--model", "sface")
    cli("compare", "bo.npy", "album/1-0.jpg", "--model", "sface", status=1)
    box = ",".join(map(str, rows[0]["box"]))
    assert cli("embed", "album/1-0.jpg", "--box", box).rows[0]["box"] == rows[0]["box"]
    (row,) = cli("threshold", "dlib", "--format", "json").rows
    assert (row["metric"], row["threshold"]) == ("euclidean", fs.get_threshold("dlib", 0.001))


class CreatesFile:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_pickles_are_never_loaded(cli):
    Path("known.pkl").write_bytes(pickle.dumps(CreatesFile()))
    np.save("known.npy", np.array([CreatesFile()]), allow_pickle=True)
    for name in ("known.pkl", "known.npy"):
        assert "pickle" in cli("enroll", "g", name, "--name", "A", "--model", "dlib", status=2).err
    assert not Path("ran").exists()


def test_api_takes_and_gives_embeddings(serve, album):
    call, directory = serve(model="sface").call, album([1, 4], range(2))
    files = [("photo", (path.name, path.read_bytes())) for path in sorted(directory.iterdir())]
    rows = call("embed", files=files)
    assert [row["path"] for row in rows] == ["1-0.jpg", "1-1.jpg", "4-0.jpg", "4-1.jpg"]
    call("enroll", params={"name": "Ada", "metadata": '{"desk": 4}'}, json=rows[0])
    call("enroll", params={"name": "Bo"}, json=rows[2])
    ada, bo = call("identify", params={"top_k": 2}, json=rows[1::2])
    assert (ada["name"], ada["metadata"], bo["name"]) == ("Ada", {"desk": 4}, "Bo")
    assert [candidate["name"] for candidate in bo["candidates"]] == ["Bo", "Ada"]
    assert call("verify", params={"name": "Ada"}, json=rows[1])["match"]
    assert "dlib" in call("identify", 400, json=rows[0] | {"model": "dlib"})["error"]
    error = call("identify", 400, json=rows[0] | {"model": str(directory)})["error"]
    assert error.startswith("There is no model")
    boxes = {"box": ["20,20,150,170", "30,30,160,180"], "model": "dlib"}
    with_boxes = call("embed", params=boxes, files=files[:1])
    assert [(row["box"][0], row["model"]) for row in with_boxes] == [(20, "dlib"), (30, "dlib")]
    assert call("threshold")["threshold"] == fs.get_threshold("sface")
    call("threshold", 400, params={"model": str(directory)})


def test_group_photo_is_not_enrolled_under_one_name(cli, rng):
    right, left = (
        {"embedding": vector.tolist(), "model": "sface", "path": "a.jpg", "box": [x, 0, x + 9, 9]}
        for vector, x in zip(rng.normal(size=(2, 128)), (50, 0), strict=True)
    )
    Path("two.json").write_text(json.dumps([right, left]))
    assert "2 faces" in cli("enroll", "g", "two.json", "--name", "Ada", status=2).err
    cli("enroll", "g", "two.json", "--name", "Ada", "--face", 2)
    probes = (fs.Embedding(row["embedding"], "sface") for row in (right, left))
    assert [fs.Gallery("g").identify(probe)[0].name for probe in probes] == ["Ada", None]

    Path("named.json").write_text(json.dumps([right | {"name": "Bo"}, left | {"name": "Cy"}]))
    assert "different names" in cli("enroll", "g", "named.json", "--name", "Di", status=2).err
