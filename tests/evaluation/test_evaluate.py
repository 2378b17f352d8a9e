"""`evaluate` in Python, LFW's protocol, and several systems in one report."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import facespan as fs
from facespan import metrics
from facespan.io.pairs import read_pairs


class OnlyPredicts(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.rows_, self.y_, self.classes_ = X, y, np.unique(y)[::-1]
        return self

    def predict(self, X):
        return self.y_[[np.abs(self.rows_ - row).sum(axis=1).argmin() for row in X]]


@pytest.mark.parametrize("people", [2, 12])
@pytest.mark.parametrize(
    "classifier, takes_images",
    [
        (make_pipeline(PCA(4, random_state=0), LinearSVC()), False),
        (make_pipeline(PCA(3, random_state=0), GaussianNB()), False),
        (OnlyPredicts(), False),
        (make_pipeline(fs.Modular2DPCA(), KNeighborsClassifier(1)), True),
        (GridSearchCV(fs.make_method("2dpca"), {"modular2dpca__n_components": [1, 2]}, cv=2), True),
    ],
)
@pytest.mark.slow
def test_rank_1_matches_classifier_predictions(orl, classifier, takes_images, people):
    images, labels = orl.images[: 10 * people], orl.people[: 10 * people]
    inputs = images if takes_images else images.reshape(len(images), -1).astype("f")
    first = np.arange(len(labels)) % 10 < 3
    expected = (
        clone(classifier).fit(inputs[first], labels[first]).score(inputs[~first], labels[~first])
    )
    (record,) = fs.evaluate((images, labels), classifier, "first-3").records
    assert record["rank1"] == pytest.approx(expected)


@pytest.mark.slow
def test_python_matches_command(cli, dataset, tmp_path):
    folder = dataset("abcdefgh", photos=range(6))
    options = ["--cropped", "--method", "cskda", "--protocol", "verification-2", "--format", "json"]
    (row,) = cli("evaluate", folder, *options).rows
    methods = {"cskda": "cskda", "<mine>/1": fs.make_method("cskda"), "mine 1": SVC()}
    for faces in (folder, fs.load_faces(folder), fs.load_faces(folder, lazy=True)):
        outcome = fs.evaluate(faces, methods, "verification-2", cropped=True, scores="s")
        assert [(r["eer"], r["ter"]) for r in outcome.records[:2]] == [(row["eer"], row["ter"])] * 2
    assert len([*Path("s").iterdir()]) == 6
    assert "<mine>/1" in str(outcome)
    outcome.write(tmp_path / "r.html")
    assert "&lt;mine&gt;/1" in (tmp_path / "r.html").read_text()


def test_float_images_and_two_classifiers_of_a_kind(orl, tmp_path):
    faces = orl.images[:80, ::8, ::8] / 255, orl.people[:80]
    outcome = fs.evaluate(faces, [SVC(C=0.1), SVC(), "pixels"], fs.Protocol("random-1", repeats=2))
    assert [record["method"] for record in outcome.records] == ["SVC", "SVC 2", "pixels"]
    outcome.write(tmp_path / "r.html")
    assert "Taken for" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    "method, cause",
    [
        ("x", "no method"),
        (SVC, "estimator"),
        (PCA(2), "classifier"),
        ([], "a method"),
        (SVC(decision_function_shape="ovo"), "ovr"),
    ],
)
def test_invalid_method_raises(orl, method, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.evaluate((orl.images[:30], orl.people[:30]), method)


def test_failures_to_acquire_are_reported(cli, portrait, scene):
    for person in (1, 4, 6):
        Path("people", str(person)).mkdir(parents=True)
        for photo in range(2):
            portrait(person, photo).save(f"people/{person}/{photo}.png")
    scene().save("people/1/2.png")
    text = " ".join(cli("evaluate", "people", "--protocol", "first-1").out.split())
    assert "in 1 of the photos" in text and "Claims not acquired 3" in text


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, 3, np.nan]), st.booleans()), max_size=24))
def test_fold_threshold_is_optimal_on_other_folds(pairs):
    scores, truth = map(
        np.array, zip(*[(1.0, True), (1.0, False), (2.0, True), *pairs], strict=True)
    )
    folds, is_scored = np.arange(len(scores)) % 3, ~np.isnan(scores)

    def right(threshold, among):
        return ((scores >= threshold) == truth)[among & is_scored].sum()

    for fold, (accuracy, threshold) in enumerate(
        np.transpose(metrics.fold_accuracies(scores, truth, folds))
    ):
        assert right(threshold, folds != fold) == max(right(t, folds != fold) for t in range(5))
        assert accuracy == right(threshold, folds == fold) / (folds == fold).sum()


@pytest.fixture
def lfw(scene, tmp_path):
    """Three folds of two people each. A larger face stands beside each photo's subject."""
    lines = ["3\t2"]
    for first, second in ((1, 4), (6, 9), (11, 13)):
        for person in (first, second):
            (folder := tmp_path / "lfw" / f"P_{person}").mkdir(parents=True)
            for photo in (1, 2):
                faces = (person, photo, 200, 100, 1, 0), (20, 0, 70, 100, 1.3, 0)
                scene(*faces, size=(400, 200)).save(folder / f"P_{person}_{photo:04}.jpg")
        lines += [f"P_{person}\t1\t2" for person in (first, second)]
        lines += [f"P_{first}\t{photo}\tP_{second}\t{photo}" for photo in (1, 2)]
    (tmp_path / "pairs.txt").write_text("\n".join(lines) + "\n")
    return tmp_path / "lfw"


def test_pairs(cli, lfw, either, scene):
    scene((20, 0, 70, 100, 1.3, 0), size=(400, 200)).save(lfw / "P_13" / "P_13_0002.jpg")
    options = ["--pairs", "pairs.txt", "--min-face", 60, "--report", "r.html", "--scores", "s"]
    result = cli(
        "evaluate", lfw, *options, "--method", "default", "--method", "pixels", "--format", "json"
    )
    default, pixels = result.rows
    assert default["fold_accuracies"] == [1, 1, 0.5]
    assert default["accuracy"] == pytest.approx(5 / 6) == default["tar_at_far_0_01"]
    assert default["standard_error"] == pytest.approx(1 / 6)
    assert default["pairs_without_a_face"] == pixels["pairs_without_a_face"] == 2
    assert default["networks"] == (either == "models")
    assert pixels["accuracy"] > 0.5
    assert "P_13_0002.jpg: no face is at the centre" in result.err
    assert "Pairs without a face: default" in Path("r.html").read_text()
    assert np.isnan(fs.read_scores("s/default-test.csv").scores).sum() == 2


def test_pair_score_matches_compare(dataset, tmp_path):
    folder = dataset("ab", photos=range(2))
    (tmp_path / "p").write_text("a 1 2\na 1 b 2\nb 1 2\n")
    outcome = fs.evaluate(folder, pairs=tmp_path / "p", cropped=True, scores=tmp_path)
    assert "states none" in str(outcome)
    expected = fs.compare(folder / "a/1.png", folder / "b/2.png", cropped=True).score
    assert fs.read_scores(tmp_path / "default-test.csv").impostor == pytest.approx([expected])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace("\t", "  "),
        lambda text: text.replace("\t", ",").replace("\n", ",\n"),
    ],
)
def test_pair_file_variants(lfw, tmp_path, saved):
    clean = read_pairs(path := tmp_path / "pairs.txt", lfw)
    assert [pair.fold for pair in clean.pairs] == [0] * 4 + [1] * 4 + [2] * 4
    path.write_bytes(saved(path.read_text()).encode())
    assert read_pairs(path, lfw) == clean


@pytest.mark.parametrize(
    "text, cause",
    [
        ("2 1\na 1 2\n", "promises 4 pairs"),
        ("a 1 2\na 1 b\n", "line 2: expected"),
        ("a 1 2\na 1 b 9\n", "no photo of 'b'"),
        ("a 1 2\n", "pairs of two"),
        ("", "pairs of two"),
    ],
)
def test_invalid_pairs_raise(cli, dataset, text, cause):
    Path("p").write_text(text)
    assert cause in cli("evaluate", dataset("ab"), "--pairs", "p", status=2).err


def test_several_systems_in_one_report(cli, rng):
    for name, gap in (("a", 1), ("b", 2), ("x=y", 3), ("far", -2)):
        np.savetxt(
            name, [(sign, rng.normal(gap * (sign > 0))) for sign in [1, -1] * 99], ["%d", "%f"]
        )
    np.savetxt("g", [2, 3]), np.savetxt("i", [0, 1, 2.5])

    def rows(*arguments):
        return {row.pop("name"): row for row in cli("metrics", *arguments, "--format", "json").rows}

    pair = ["--genuine", "pair=g", "--impostor", "pair=i"]
    actual = rows("one=a", "two=x=y", "three=far", *pair, "--distances-of", "three")
    assert [*actual] == ["one", "two", "three", "pair"]
    assert actual["two"] == rows("x=y")["x=y"]
    assert actual["three"] == rows("far", "--distances")["far"]
    assert rows("one=a", "one=b", "two=b", "two=a")["one"] == rows("a", "b")["b"]
    assert "Impostor claims" in cli("metrics", "one=a", *pair, "--report", "r.html").out
    assert "for all or for none" in cli("metrics", "one=a", "one=b", "two=a", status=2).err
    assert "NAME=FILE" in cli("metrics", "a", "b", "far", status=2).err
    assert fs.measure({"pair": ([2, 3], [0, 1, 2.5])}).records[0]["eer"] == actual["pair"]["eer"]


def test_built_in_gets_the_same_faces_beside_the_default(models, portrait, tmp_path):
    for person, photo in np.ndindex(2, 2):
        (tmp_path / str(person)).mkdir(exist_ok=True)
        portrait(person, photo).save(tmp_path / str(person) / f"{photo}.png")
    alone, both = (fs.evaluate(tmp_path, item) for item in ("built-in", ["built-in", "default"]))
    assert alone.records[0]["eer_threshold"] == both.records[0]["eer_threshold"]


@pytest.mark.parametrize("name", ["lausanne-1-2", "orl-3", "second"])
def test_unknown_protocol_raises(name):
    with pytest.raises(fs.InputError, match="no protocol"):
        fs.Protocol(name)
