"""The field's other lists of pairs, embeddings in place of faces, and rates for each group."""

import io
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facespan as fs
from facespan.evaluation.groups import read_groups
from facespan.io.pairs import read_pairs
from facespan.io.pairs.base import ListedPair, assign_folds
from facespan.io.pairs.packs import read_pack

PAIRS = [
    (f"{a}/1.png", f"{b}/2.png", a == b, fold)
    for fold, people in enumerate(("ab", "cd", "ef"))
    for a in people
    for b in people
]


@pytest.fixture
def people(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return dataset("abcdef")


def summarize(listing):
    return [
        (*(photo.path.as_posix()[-7:] for photo in pair[:2]), pair.is_genuine, pair.fold)
        for pair in listing.pairs
    ]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("first,second,same,fold\n", "{0},{1},{2:d},{3}\n"),
        ("\ufeffFold;Label;img1;img2\r\n", 'F{3};{2};"{0}";"{1}"\r\n'),
        ("", "{2:d}\t{0}\t{1}\t{3}\n\n"),
        ("# pairs\n", "people/{0} people/{1} {2:d} 1{3}\n"),
    ],
)
def test_list_format_variants(people, header, row):
    Path("p.csv").write_text(header + "".join(row.format(*pair) for pair in PAIRS), "utf-8")
    listing = read_pairs(Path("p.csv"), people)
    assert summarize(listing) == PAIRS and listing.has_folds
    assert listing.pairs[1].second.name == "b"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a/1.png,a/2.png,1,0\na/1.png,b/2.png,0,1\n", "which column"),
        ("x,y,different\na/1.png,a/2.png,0\n", "1 for two people"),
        ("a/1.png,a/2.png,1\na/1.png,b/2.png,2\n", "line 2: expected a label"),
        ("a/1.png,a/2.png,1\na/1.png,z/2.png,0\n", "line 2: 'z/2.png' is not a file"),
        ("a/1.png,a/2.png\n", "which column"),
        ("a/1.png 1\na/2.png 0\n", "same label"),
    ],
)
def test_ambiguous_list_names_the_cause(cli, people, text, cause):
    Path("p.csv").write_text(text)
    assert cause in cli("evaluate", people, "--pairs", "p.csv", status=2).err


def test_calfw_layout(people):
    ordered = sorted(PAIRS, key=lambda pair: not pair[2])
    lines = (f"{path} {(fold + 1) * same}\n" for *paths, same, fold in ordered for path in paths)
    Path("pairs_CALFW.txt").write_text("".join(lines))
    assert summarize(read_pairs(Path("pairs_CALFW.txt"), people)) == ordered


def test_cfp_layout(cli, people):
    for a, b, is_same, fold in PAIRS:
        (directory := Path(f"Protocol/Split/FP/0{fold + 1}")).mkdir(parents=True, exist_ok=True)
        with (directory / ("same.txt" if is_same else "diff.txt")).open("a") as file:
            print(f"{ord(a[0]) - 96},{ord(b[0]) - 96}", file=file)
    for letter, photo in (("F", 1), ("P", 2)):
        lines = (f"{n} ../people/{name}/{photo}.png\n" for n, name in enumerate("abcdef", 1))
        Path(f"Protocol/Pair_list_{letter}.txt").write_text("".join(lines))
    assert sorted(summarize(read_pairs(Path("Protocol/Split/FP")))) == sorted(PAIRS)
    (row,) = cli("evaluate", "--pairs", "Protocol/Split/FP", "--cropped", "--format", "json").rows
    assert (row["pairs"], len(row["fold_accuracies"])) == (12, 3)
    assert "Split/FF" in cli("evaluate", "--pairs", "Protocol", status=2).err


@pytest.mark.parametrize(("protocol", "as_array"), [(2, False), (2, True), (4, True), (5, True)])
@pytest.mark.slow
def test_insightface_pack(cli, models, portrait, protocol, as_array):
    def encode_chip(person, photo):
        chip = fs.find_faces(portrait(person, photo))[0].chip
        Image.fromarray(chip).save(content := io.BytesIO(), "JPEG")
        return (
            np.frombuffer(content.getvalue(), "u1")[:, None].copy()
            if as_array
            else content.getvalue()
        )

    chips = {(p, n): encode_chip(p, n) for p in (4, 6) for n in (0, 2)}
    pairs = [((p, 0), (q, 2)) for _ in range(5) for p in (4, 6) for q in (4, 6)]
    labels = [(np.bool_ if as_array else bool)(a[0] == b[0]) for a, b in pairs]
    content = [chips[key] for pair in pairs for key in pair], labels
    Path("pack.bin").write_bytes(pickle.dumps(content, protocol))
    (row,) = cli("evaluate", "pack.bin", "--format", "json", "--report", "r.html").rows
    assert (row["accuracy"], len(row["fold_accuracies"])) == (1, 10)


def test_pack_runs_no_code(cli):
    class CreatesFile:
        def __reduce__(self):
            return open, ("ran", "w")

    Path("pack.bin").write_bytes(pickle.dumps(([CreatesFile()], [])))
    assert "would call" in cli("evaluate", "--pairs", "pack.bin", status=2).err
    assert not Path("ran").exists()


@pytest.fixture
def embeddings(rng):
    """The people of group "b" are noisier."""
    labels = np.arange(30).repeat(6)
    groups = np.where(labels < 15, "a", "b")
    noise = rng.normal(size=(180, 128)) * np.where(groups == "a", 0.5, 3)[:, None]
    return rng.normal(size=(30, 128))[labels] + noise, labels, groups


def test_matrix_archive_and_function_give_the_same_figures(cli, embeddings):
    X, labels, _ = embeddings
    (record,) = fs.evaluate((X, labels), protocol="first-2").records
    unit, is_enrolled = X / np.linalg.norm(X, axis=1, keepdims=True), np.arange(180) % 6 < 2
    nearest = labels[is_enrolled][(unit[~is_enrolled] @ unit[is_enrolled].T).argmax(axis=1)]
    assert record["rank1"] == pytest.approx(np.mean(nearest == labels[~is_enrolled]))
    np.savez("e.npz", X=X, names=labels)
    (row,) = cli(
        "evaluate", "e.npz", "--protocol", "first-2", "--format", "json", "--report", "r.html"
    ).rows
    outcome = fs.evaluate(
        (X.reshape(-1, 16, 8), labels), lambda i: i.reshape(len(i), -1), "first-2"
    )
    assert row["eer"] == record["eer"] == outcome.records[0]["eer"]
    np.savez("e.npz", X=X, names=labels.astype(object))
    assert "pickle" in cli("evaluate", "e.npz", status=2).err


def test_function_gets_aligned_faces_or_crops(models, people):
    shapes = set()

    def embed_pixels(images):
        shapes.add(images.shape[1:])
        return images.reshape(len(images), -1) - images.mean()

    Path("p.csv").write_text("".join("{},{},{:d}\n".format(*pair) for pair in PAIRS))
    for options in ({"cropped": True}, {}):
        assert fs.evaluate(people, embed_pixels, **options).records[0]["rank1"] > 0.6
        assert fs.evaluate(people, embed_pixels, pairs="p.csv", **options).records[0]["eer"] < 0.4
    assert shapes == {(112, 92, 3), (112, 112, 3)}
    with pytest.raises(fs.InputError, match="one row of numbers"):
        fs.evaluate(people, lambda images: images, cropped=True)


def test_rates_of_each_group_at_one_threshold(cli, embeddings):
    X, labels, groups = embeddings
    (record,) = fs.evaluate((X, labels), protocol="first-1", groups=groups).records
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    is_probe = (np.arange(180) % 6 > 0) & (groups == "b")
    is_accepted = unit[is_probe] @ unit[90::6].T >= record["eer_threshold"] - 1e-12
    is_same, a, b = labels[is_probe, None] == labels[90::6], *record["groups"].values()
    assert b["fmr"] == pytest.approx(is_accepted[~is_same].mean())
    assert b["fnmr"] == pytest.approx(1 - is_accepted[is_same].mean())
    assert a["fnmr_interval"][1] < b["fnmr_interval"][0] < b["fnmr"] < b["fnmr_interval"][1]

    np.savez("e.npz", embeddings=X, labels=labels, region=groups)
    Path("g.csv").write_text(
        "Name;Region\n" + "".join(f"{n};{g}\n" for n, g in zip(labels, groups, strict=True))
    )
    options = "--protocol", "first-1", "--group-column", "region"
    for source in ((), ("--groups", "g.csv")):
        (row,) = cli("evaluate", "e.npz", *options, *source, "--format", "json").rows
        assert row["groups"]["b"]["fnmr"] == b["fnmr"]
    assert (
        "FPIR"
        in cli("evaluate", "e.npz", *options[2:], "--protocol", "open-set").out.split("By group")[1]
    )
    assert "headed 'age'" in cli("evaluate", "e.npz", "--group-column", "age", status=2).err


def test_groups_from_a_column_of_the_pairs(cli, people):
    rows = (f"{a},{b},{same:d},{fold},{'xy'[fold > 0]}\n" for a, b, same, fold in PAIRS)
    Path("p.csv").write_text("a,b,same,fold,site\n" + "".join(rows))
    options = "--pairs", "p.csv", "--cropped", "--group-column", "site", "--format", "json"
    groups = cli("evaluate", people, *options).rows[0]["groups"]
    assert {name: group["fmr_trials"] for name, group in groups.items()} == {"x": 2, "y": 4}


def test_default_folds_are_stratified():
    pairs = [ListedPair(Path("a"), Path("b"), index % 2 == 0) for index in range(60)]
    counts = Counter(zip(assign_folds(pairs), (pair.is_genuine for pair in pairs), strict=True))
    assert len(counts) == 20 and set(counts.values()) == {3}


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("dtype", [bool, np.int32, np.int64])
def test_pack_labels_as_an_array(tmp_path, protocol, dtype):
    labels = [True, False, False, True]
    content = [bytes([index]) for index in range(8)], np.array(labels, dtype)
    (path := tmp_path / "pack.bin").write_bytes(pickle.dumps(content, protocol))
    assert [pair.is_genuine for pair in read_pack(path)] == labels


def test_another_delimiter_inside_a_cell_is_text(tmp_path):
    (path := tmp_path / "groups.csv").write_text("name,group\nAda,young; left-handed\n")
    assert read_groups(path, None) == {"Ada": "young; left-handed"}


def test_quoted_cell_may_hold_line_breaks(tmp_path):
    path = tmp_path / "groups.csv"
    path.write_bytes(
        b'name,note,group\r\nAda,"two\r\n\r\n# lines, ""quoted""",a\r\nBo,5" tall,b\r\n'
    )
    assert read_groups(path, None) == {"Ada": "a", "Bo": "b"}
    path.write_text('name,note,group\nAda,"open,a\nBo,,b\n')
    with pytest.raises(fs.InputError, match="line 2: a quoted cell is never closed"):
        read_groups(path, None)
