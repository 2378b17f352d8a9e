"""Input that could be misread is read rightly, or refused with its cause."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

import facespan as fs
from facespan.evaluation.scores import read_scores
from facespan.io import photos
from facespan.io.listing import list_dataset


@pytest.mark.parametrize(
    "header, expected",
    [
        ("id,file,full_name", None),
        ("label,file,full_name", None),
        ("class,file,person", None),
        ("id,file,name", "Ada"),
        ("label,file,Name", "Ada"),
        ("id,file,person", "Ada"),
    ],
)
def test_name_column_is_never_guessed(header, expected, tmp_path):
    (tmp_path / "a.jpg").touch()
    (path := tmp_path / "list.csv").write_text(f"{header}\n1,a.jpg,Ada\n")
    if expected:
        assert [entry.name for entry in list_dataset(path)] == [expected]
    else:
        with pytest.raises(fs.InputError, match="several columns could hold the names"):
            list_dataset(path)


@pytest.mark.parametrize(
    "name",
    ["Modular2DPCA", "FeatureWeighting", "NearestNeighbour"],
)
def test_estimators_refuse_masked_values(name, rng):
    X, y = rng.random((12, 30)), np.arange(12) % 3
    with pytest.raises(ValueError, match="Masked arrays"):
        getattr(fs, name)().fit(np.ma.masked_greater(X, 0.9), y)


def test_metrics_refuse_masked_values():
    with pytest.raises(ValueError, match="Masked arrays"):
        fs.metrics.equal_error(np.ma.masked_equal([1.0, -9.0], -9), [0.0, 0.5])


def test_heic_with_several_images(rng):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.register_heif_opener()
    sizes = [(640, 480), (800, 600), (512, 384)]
    first, *others = (Image.new("RGB", size, "grey") for size in sizes)
    options = {"save_all": True, "append_images": others, "thumbnails": [400]}
    first.save(file := io.BytesIO(), "HEIF", primary_index=1, **options)
    pictures = photos.read_pictures(file, lambda side: 100)
    widths = [picture.reduction * picture.image.width for picture in pictures]
    assert widths == [800, 640, 512]
    assert photos.read_header(photos.buffer_source(file)).width == 800


def test_pixel_limit_holds_for_a_jpeg_that_is_decoded_smaller(monkeypatch):
    Image.new("RGB", (4000, 3000)).save(file := io.BytesIO(), "JPEG")
    monkeypatch.setattr(photos, "MAX_PIXELS", 4000 * 3000 - 1)
    with pytest.raises(fs.InputError, match="larger than the limit"):
        fs.find_faces(file, min_face=400)


@pytest.mark.parametrize(
    "text", ["label,score\n1,9\n0,2\n", "file,score ,Label\na,9,1\nb,2,0\n", "1,9.0\n0,2.5\n0,2\n"]
)
def test_scores_labeled_0_and_1(text, tmp_path):
    (path := tmp_path / "scores.csv").write_text(text)
    claims = read_scores(path)
    assert claims.scores[claims.is_genuine].tolist() == [9] and claims.scores[-1] == 2


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"label;score\n1;0,9\n0;0,2\n", "decimal comma"),
        (b"1\t0,9\n0\t-0,2\n", "decimal comma"),
        (b"0,25\n1,5\n", "decimal comma"),
        (pickle.dumps([0.5, 0.25]), "a binary file"),
        ("1 0.5\n".encode("utf-16"), "save it as UTF-8"),
        ("é é é 0.5\n".encode("latin-1"), "save it as UTF-8"),
    ],
)
def test_score_file_error_reports_the_cause(content, cause, tmp_path):
    (path := tmp_path / "scores").write_bytes(content)
    with pytest.raises(fs.InputError, match=cause):
        read_scores(path)


def test_missing_ca_bundle_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("FACESPAN_MODELS_URL", "https://127.0.0.1:9")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "missing.pem"))
    with pytest.raises(fs.InputError, match="REQUESTS_CA_BUNDLE"):
        fs.download(tmp_path)
