"""The pretrained networks against their makers' own inference, and the runtime under them."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import dlib
import numpy as np
import pytest
from PIL import Image

import facespan as fs
from facespan._core.geometry import fit_similarity, warp_image
from facespan.embedding import dlib_resnet, sface
from facespan.models import runtime
from facespan.models.registry import DLIB_LANDMARKS, DLIB_RESNET, SFACE, YUNET
from facespan.models.store import open_model


@pytest.fixture
def color_photo(portrait):
    return (np.asarray(portrait(1, 0))[..., None] * [1.0, 0.8, 0.6]).astype(np.uint8)


def compute_cosine(first, second):
    return np.vdot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)


@pytest.mark.slow
def test_default_embedding_matches_dlib(models, color_photo):
    (face,) = fs.embed(color_photo)
    assert face.model == "dlib"
    network = dlib.face_recognition_model_v1(str(models / DLIB_RESNET.name))
    expected = network.compute_face_descriptor(face.chip.copy())
    np.testing.assert_allclose(face.embedding, expected, atol=1e-4)
    # What a user of face_recognition has stored: dlib's own box, landmarks and chip.
    predictor = dlib.shape_predictor(str(models / DLIB_LANDMARKS.name))
    shape = predictor(color_photo, dlib.get_frontal_face_detector()(color_photo)[0])
    stored = network.compute_face_descriptor(color_photo, shape)
    assert np.linalg.norm(face.embedding - stored) < 0.15
    np.testing.assert_allclose(face.landmarks, [(p.x, p.y) for p in shape.parts()], atol=4)
    np.testing.assert_array_equal(fs.embed(color_photo, model=models)[0].embedding, face.embedding)


def test_yunet_and_sface_match_opencv(models, color_photo, monkeypatch):
    cv2 = pytest.importorskip("cv2")
    (face,), bgr = fs.embed(color_photo, model="sface"), color_photo[..., ::-1].copy()
    (row,) = cv2.FaceDetectorYN.create(models / YUNET.name, "", (200, 200), 0.8).detect(bgr)[1]
    assert face.box == pytest.approx((*row[:2], *(row[:2] + row[2:4])), abs=8)
    np.testing.assert_allclose(face.landmarks, row[4:14].reshape(5, 2), atol=5)
    network = cv2.FaceRecognizerSF.create(models / SFACE.name, "")
    assert compute_cosine(face.embedding, network.feature(network.alignCrop(bgr, row))) > 0.92
    expected = network.feature(face.chip[..., ::-1].copy())[0]
    assert compute_cosine(face.embedding, expected) > 0.98
    monkeypatch.setattr(sface, "is_quantization_supported", lambda: False)
    actual = fs.embed(color_photo, model="sface")[0].embedding
    assert compute_cosine(actual, expected) == pytest.approx(1, abs=1e-5)


def test_gallery_from_integer_kernels_answers_with_float_kernels(
    pair_gallery, portrait, monkeypatch
):
    probes = [portrait(person, 6) for person in (1, 4, 6)]
    expected = [pair_gallery.identify(photo)[0] for photo in probes]
    monkeypatch.setattr(sface, "is_quantization_supported", lambda: False)
    actual = [pair_gallery.identify(photo)[0] for photo in probes]
    assert [result.name for result in actual] == ["a", "b", None]
    assert [r.score for r in actual] == pytest.approx([r.score for r in expected], abs=0.6)


@pytest.fixture
def pair_gallery(models, portrait, tmp_path):
    gallery = fs.Gallery(tmp_path / "g")
    gallery.enroll_all(
        (portrait(person, n), name) for person, name in ((1, "a"), (4, "b")) for n in (0, 1)
    )
    return gallery


@pytest.mark.parametrize("step", [0.7, 1.2j, 2.5 * np.exp(0.4j), 5])
def test_warp_samples_the_requested_points(step):
    ramps = np.indices((256, 256))[::-1].transpose(1, 2, 0)[..., [0, 1, 1]].astype(np.uint8)
    view = warp_image(Image.fromarray(ramps), origin := 90.3 + 70.8j, step, 20)
    expected = origin + step * (np.arange(20) + 0.5 + 1j * (np.arange(20)[:, None] + 0.5))
    assert np.abs(view[..., 0] + 0.5 + 1j * (view[..., 1] + 0.5) - expected).max() < 1.8
    assert not warp_image(Image.fromarray(ramps), -900 + 0j, step, 20).any()


def test_similarity_fit_recovers_the_transform(rng):
    points = rng.normal(size=5) + 1j * rng.normal(size=5)
    assert fit_similarity(points, 3 - 2j + (1 + 2j) * points) == pytest.approx((3 - 2j, 1 + 2j))


def test_compiled_network_is_cached_and_rebuilt_if_corrupt(models, tmp_path, monkeypatch, rng):
    monkeypatch.setattr(runtime, "get_cache_directory", lambda: tmp_path)
    file, chip, builds = open_model("dlib").files[0], rng.integers(0, 255, (150, 150, 3), "u1"), []

    def run_new_session():
        session = runtime.Session("key", lambda: builds.append(1) or dlib_resnet._build_graph(file))
        return session.run(chip)[0]

    expected = run_new_session()
    np.testing.assert_allclose(run_new_session(), expected, atol=1e-5)
    assert len(builds) == 1
    (cached,) = (tmp_path / "networks").iterdir()
    cached.write_bytes((content := cached.read_bytes())[:-9000] + bytes(8000) + content[-1000:])
    np.testing.assert_allclose(run_new_session(), expected, atol=1e-5)
    assert len(builds) == 2


def test_concurrent_threads_get_their_own_results(models, portrait):
    photos = [portrait(person, 0) for person in range(12)]

    def embed_photo(photo):
        return fs.embed(photo, model="sface")[0].embedding

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose([*pool.map(embed_photo, photos)], [*map(embed_photo, photos)])


def test_runtime_loads_no_telemetry_client(models, tmp_path):
    code = """
import sys, numpy, facespan
facespan.find_faces(numpy.eye(99))
print("openvino" in sys.modules, [name for name in sys.modules if "telemetry" in name])
"""
    environment = os.environ | {"HOME": str(tmp_path), "CI": ""}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output == "True []\n" and not [*tmp_path.iterdir()]


@pytest.mark.parametrize("model", ["sface", "dlib"])
def test_estimator_with_a_model(orl, models, model):
    people, probes = np.arange(12), np.concatenate(orl.photos[28:, 1:3])
    estimator = fs.FaceRecognizer(model=model).fit(orl.photos[28:, 0], people)
    assert estimator.score(probes, people.repeat(2)) >= 0.95


@pytest.mark.slow
def test_default_method_uses_sface_and_says_so(cli, models, dataset):
    dataset("abc")
    enrollment = cli("enroll", "g", "people", "--cropped")
    assert "pretrained model sface" in enrollment.out and not enrollment.err
    cli("enroll", "plain", "people", "--cropped", "--method", "built-in")
    assert [fs.Gallery(name).info().model for name in ("g", "plain")] == ["sface", None]
    methods = "--method default --method built-in --format json".split()
    assert [row["networks"] for row in cli("evaluate", "people", *methods).rows] == [True, False]
    photos = "people/a/1.png", "people/a/3.png"
    assert fs.compare(*photos).networks and not fs.compare(*photos, method="built-in").networks
    (row,) = cli("embed", photos[0], "--model", "sface").rows
    assert (len(row["embedding"]), row["model"]) == (128, "sface")


def test_builtin_recognizer_is_not_loaded_beside_a_model(pair_gallery, portrait, tmp_path):
    portrait(1, 5).save(photo := tmp_path / "a.png")
    code = """
import sys, facespan
(result,) = facespan.Gallery(sys.argv[1]).identify(sys.argv[2])
print(result.name, "facespan.builtin" in sys.modules)
"""
    command = [sys.executable, "-c", code, pair_gallery.path, photo]
    assert subprocess.check_output(command, text=True) == "a False\n"


def test_missing_models_are_reported_in_one_line(cli, dataset):
    dataset("ab")
    for command in ("enroll g people", "compare people/a/1.png people/a/1.png", "evaluate people"):
        (line,) = cli(*command.split(), "--cropped").err.splitlines()
        assert "facespan download" in line
        arguments = command.replace(" g ", " h ").split()
        assert not cli(*arguments, "--cropped", "--method", "built-in").err
    assert "facespan download" in cli("embed", "people/a/1.png", status=2).err


@pytest.mark.parametrize("model", ["nonsense", "people"])
def test_unknown_model_is_an_error(cli, models, dataset, model):
    dataset("a")
    cli("enroll", "g", "people")
    photo = "people/a/1.png"
    for command in (
        "enroll g",
        "enroll new people",
        f"identify g {photo}",
        f"verify g a {photo}",
        f"compare {photo} {photo}",
        f"embed {photo}",
        "scan g people",
        "evaluate people",
    ):
        assert "no model" in cli(*command.split(), "--model", model, status=2).err
    assert fs.Gallery("g").info().model == "sface" and not os.path.exists("new")  # noqa: PTH110


def test_enroll_converts_between_models_without_the_photos(cli, models, portrait):
    gallery = fs.Gallery("g", method="built-in")
    gallery.enroll_all(
        (portrait(person, n), name) for person, name in ((1, "a"), (4, "b")) for n in (0, 1)
    )
    gallery, photos = fs.Gallery("g"), gallery.photos()
    for options, model in (("--method default", "sface"), ("--model dlib", "dlib")):
        cli("enroll", "g", *options.split())
        assert (gallery.info().model, gallery.photos()) == (model, photos)
        assert [gallery.identify(portrait(person, 6))[0].name for person in (1, 4, 6)] == [
            "a",
            "b",
            None,
        ]
    with pytest.raises(fs.InputError, match="uses the model dlib; to convert"):
        fs.Gallery("g", model="sface").identify(portrait(1, 6))
    cli("enroll", "g", "--method", "built-in")
    assert not gallery.info().networks


def test_face_from_another_model_is_realigned(pair_gallery, portrait):
    (face,) = fs.find_faces(portrait(1, 6), model="dlib")
    assert pair_gallery.identify(face)[0].name == "a"
    assert pair_gallery.identify(replace(face, chip=None, portrait=None))[0].name == "a"


def test_dlib_files_alone_use_the_builtin_detector(cli, dlib_directory, dataset, monkeypatch):
    monkeypatch.setenv("FACESPAN_MODELS", str(dlib_directory))
    enrollment = cli("enroll", "g", dataset("abc", photos=[0, 2]))
    assert "model dlib" in enrollment.out
    assert "YuNet" in enrollment.err and "facespan download" in enrollment.err
    assert fs.Gallery("g").verify("b", "people/b/1.png")


def test_gallery_never_silently_loses_its_model(orl, dlib_directory, tmp_path):
    (directory := tmp_path / "dlib").mkdir()
    for file in (DLIB_RESNET, DLIB_LANDMARKS):
        shutil.copy(dlib_directory / file.name, directory)
    path, probe = tmp_path / "g", orl.photos[1, 5]
    fs.Gallery(path, model=directory).enroll_all(zip(orl.photos[[1, 4], 0], "ab", strict=True))
    moved = directory.rename(tmp_path / "moved")
    with pytest.raises(fs.InputError, match=DLIB_RESNET.name):
        fs.Gallery(path).identify(probe)
    assert fs.Gallery(path).remove("b") == ["b"]
    assert fs.Gallery(path, model=moved).identify(probe)[0].name == "a"
    with (moved / DLIB_RESNET.name).open("ab") as file:
        file.write(b"x")
    with pytest.raises(fs.InputError, match="damaged, or not the pretrained model"):
        fs.Gallery(path, model=moved).identify(probe)


def test_unknown_face_suggests_a_model(cli, dataset, models):
    dataset("abc")
    fs.Gallery("my g", cropped=True, method="built-in").enroll("a", "people/a")
    assert not cli("identify", "my g", "people/c").err
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACESPAN_MODELS", "nowhere")
        fs.Gallery("my g", method="default").enroll_all([])
    for command, status in (("identify", 0), ("verify a", 1)):
        verb, *name = command.split()
        (line,) = cli(verb, "my g", *name, "people/c/1.png", status=status).err.splitlines()
        assert "run `facespan enroll 'my g' --model sface`" in line
