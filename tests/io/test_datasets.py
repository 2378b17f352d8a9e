from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import facespan as fs
from facespan.io.listing import list_dataset


def test_directory_is_sorted_naturally_without_hidden_files(dataset, orl):
    folder = dataset(["s2", "s10"], photos=range(10))
    (folder / "__MACOSX").mkdir()
    for junk in (
        "__MACOSX/1.png",
        "s2/._1.png",
        "s2/Thumbs.db",
        "s2/notes.txt",
        "s2/README",
        "README",
    ):
        (folder / junk).write_text("junk")
    (folder / "s2/1.png").rename(folder / "s2/1")
    (folder / "s2/2.png").rename(folder / "s2/2.PNG")
    (folder / "s2/loop").symlink_to(folder / "s2")
    faces = fs.load_faces(folder)
    np.testing.assert_array_equal(faces.images, orl.images[:20])
    assert faces.labels.tolist() == ["s2"] * 10 + ["s10"] * 10
    assert not faces.unreadable


def test_load_faces_resizes_and_reports_unreadable_files(dataset):
    folder = dataset(["007", "Zoë"])
    Image.open(folder / "007/1.png").resize((50, 70)).save(folder / "007/1.png")
    (folder / "Zoë/2.png").write_bytes(b"")
    faces = fs.load_faces(folder)
    assert faces.images.shape == (7, 112, 92)
    assert faces.labels[0] == "007"
    assert "2.png: the file is empty" in faces.unreadable[0]


@pytest.mark.parametrize(
    "text",
    [
        "people/a/1.png;007\npeople/b/2.png;Lee, Zoë\n",
        '\ufeffpath,name\r\npeople/a/1.png,007\r\n\r\npeople/b/2.png,"Lee, Zoë"\r\n,\r\n',
        "Our staff\n\nName\tAge\tFile\n007\t3\tpeople\\a\\1.png\nLee, Zoë\t4\tpeople\\b\\2.png",
        'sep=;\n007 ; people/a/1.png\n"Lee, Zoë";./people/b/2.png;\n',
    ],
)
def test_list_format_variants(dataset, orl, tmp_path, text):
    dataset("ab")
    (tmp_path / "list.csv").write_bytes(text.encode())
    faces = fs.load_faces(tmp_path / "list.csv")
    assert faces.labels.tolist() == ["007", "Lee, Zoë"]
    np.testing.assert_array_equal(faces.images, orl.images[[0, 11]])


@pytest.mark.parametrize(
    "text, message",
    [
        ("people/a/1.png;a\n\npeople/b/9.png;b\n", "line 3: no such photo"),
        ("people/a/9.png;a\npeople/b/1.png;b\n", "line 1: no such photo"),
        ("people/a/1.png;a\npeople/b/1.png\n", "line 2: expected a path and a name"),
        ("people/a/1.png,a\npeople/b/1.png,Lee, Zoë\n", "line 2: too many"),
        ("people/a/1.pgn;a\npeople/b/1.png;b\n", "line 1: no such photo"),
        ("people/a/1.png,a,b\n", "several columns"),
        ('people/a/1.png,"a\npeople/b/1.png,b\n', "line 1: a quote"),
    ],
)
def test_invalid_row_reports_its_line(dataset, tmp_path, text, message):
    dataset("ab")
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(fs.InputError, match=message):
        fs.load_faces(tmp_path / "list.csv")


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*',;\t\n\r"\0~/. ', "a.png", "name", "é" * 300]), max_size=12))
def test_any_list_is_read_or_rejected(capped, tmp_path, pieces):
    (tmp_path / "a.png").touch()
    (tmp_path / "list.csv").write_text("".join(pieces))
    with suppress(fs.InputError):
        assert all(
            entry.path.is_file() and entry.name for entry in list_dataset(tmp_path / "list.csv")
        )
