"""EdgeFace, and models that `calibrate` makes."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import facespan as fs
from facespan._core.restricted_pickle import RestrictedUnpickler
from facespan.embedding.base import NetworkOutput
from facespan.embedding.onnx_network import OnnxNetwork
from facespan.fitting.degradations import DEGRADATIONS
from facespan.models import registry
from facespan.recognition.calibration.tail import RATES, Tail


@pytest.fixture
def edgeface_directory(sface_directory, tmp_path):
    if not (sface_directory / registry.EDGEFACE.name).exists():
        pytest.skip("needs EdgeFace in FACESPAN_TEST_MODELS")
    for file in registry.MODELS["edgeface"].files:
        (tmp_path / file.name).symlink_to(sface_directory / file.name)
    return tmp_path


@pytest.mark.slow
def test_edgeface_names_people_but_is_never_the_default(edgeface_directory, portrait, monkeypatch):
    monkeypatch.setenv("FACESPAN_MODELS", str(edgeface_directory))
    assert fs.find_faces(portrait(1, 0))[0].model is None
    gallery = fs.Gallery(edgeface_directory / "g", model="edgeface")
    gallery.enroll_all([(portrait(1, 0), "Ada"), (portrait(4, 0), "Bo")])
    names = [gallery.identify(portrait(person, 3))[0].name for person in (1, 4, 11)]
    assert names == ["Ada", "Bo", None]
    assert fs.embed(portrait(1, 0), model="edgeface")[0].embedding.shape == (512,)


def test_restricted_unpickler_calls_nothing_else(tmp_path):
    class CreatesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(pickle.UnpicklingError, match="open"):
        RestrictedUnpickler(pickle.dumps([CreatesFile()]), {}).load()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("degrade", DEGRADATIONS, ids=lambda function: function.__name__)
def test_degradation_changes_the_photo_and_repeats(portrait, degrade):
    image, box = portrait(1, 0).convert("RGB"), (50, 50, 150, 150)
    first, second = (degrade(image, box, np.random.default_rng(1)) for _ in range(2))
    assert image.tobytes() != first.tobytes() == second.tobytes()


def test_constant_activations_are_refused(cli, models, dataset, monkeypatch):
    monkeypatch.setattr(
        OnnxNetwork, "run", lambda self, chip: NetworkOutput(chip[0, :, 0] / 1, np.ones(8))
    )
    people = dataset([*map(str, range(40))], photos=range(2))
    options = "--output", "m", "--false-accept-rate", 0.05
    error = cli("calibrate", models / registry.SFACE.name, people, *options, status=2).err
    assert "the same for different photos" in error


def test_margin_divides_the_rate():
    exponential = Tail((-np.log(RATES)).tolist())
    assert exponential.add_margin(3).get_threshold(0.003) == pytest.approx(np.log(1000))


def test_calibrate_refuses_what_it_cannot_use(cli, models, dataset):
    people = dataset([*map(str, range(40))], photos=range(2))
    network = models / registry.SFACE.name
    assert (
        "234 people, and there are 40"
        in cli("calibrate", network, people, "--output", "m", status=2).err
    )
    Path("text.onnx").write_text("no")
    for path, message in [("text.onnx", "not an ONNX"), (models / registry.YUNET.name, "shape")]:
        options = "--output", "m", "--false-accept-rate", 0.05
        error = cli("calibrate", path, people, *options, status=2).err
        assert message in error and Path(path).name in error
    assert [*Path().glob("m/*")] == []


@pytest.mark.slow
def test_calibrated_network_is_a_model(cli, models, dataset, portrait):
    people = dataset([*map(str, range(40))], photos=range(5))
    options = "--output", "m", "--false-accept-rate", 0.05, "--format", "json"
    (report,) = cli("calibrate", models / registry.SFACE.name, people, *options).rows
    assert (report["training_people"], report["held_out_people"]) == (26, 14)
    assert report["false_pairs_accepted"] < 0.12 and report["true_pairs_accepted"] > 0.8

    (face,), (reference,) = (fs.embed(portrait(1, 7), model=model) for model in ("m", "sface"))
    assert face.model == report["model"]
    assert np.corrcoef(face.embedding, reference.embedding)[0, 1] > 0.97
    assert 0.1 < fs.get_threshold("m", 0.01) < 0.7
    gallery = fs.Gallery("g", model="m", stranger_rate=0.05)  # 26 people cannot support 1%.
    gallery.enroll("Ada", portrait(0, 8))
    gallery.enroll_all([(fs.Embedding(face.embedding, "m"), "Bo")])
    assert [fs.Gallery("g").identify(portrait(p, 6))[0].name for p in (0, 1)] == ["Ada", "Bo"]

    assert "has a calibration" in cli("calibrate", "m/network.onnx", people, *options, status=2).err

    shutil.move("m", "moved")
    with pytest.raises(fs.InputError, match="give the directory"):
        fs.Gallery("g").identify(portrait(1, 6))
    assert fs.Gallery("g", model="moved").identify(portrait(1, 6))[0].name == "Bo"
