"""Mistakes in a gallery are pointed out, and can be put right."""

from pathlib import Path

import numpy as np
import pytest

import facespan as fs


@pytest.fixture
def gallery(orl, tmp_path):
    gallery = fs.Gallery(tmp_path / "g", cropped=True)
    outcome = gallery.enroll_all((orl.photos[p, n], str(p)) for p in range(10) for n in range(3))
    assert outcome.notes == []
    return gallery


def test_enroll_warns_on_duplicate_person(either, gallery, orl):
    (note,) = gallery.enroll("twin", orl.photos[1, 3:6]).notes
    assert note.startswith("'1' and 'twin' look like one person")
    assert {results[0].name for results in gallery.identify_all(orl.photos[1, 6:])} <= {"1", "twin"}
    assert gallery.rename("TWIN", "1")
    assert gallery.info().people["1"] == 6
    gallery.remove("1")
    assert b"twin" not in gallery.path.read_bytes().lower()


def test_enroll_warns_on_mislabeled_photo(models, gallery, orl):
    (note,) = gallery.enroll("0", [orl.photos[0, 6], orl.photos[34, 0], orl.photos[0, 7]]).notes
    assert note == "photo 2: enrolled as '0', but does not look like their other photos"


def test_photos_are_listed_and_removed_by_id(cli, dataset):
    dataset(["a", "<b>"], photos=range(2))
    cli("enroll", "g", "people", "--cropped")
    rows = cli("photos", "g", "A", "--format", "json").rows
    assert [(row["name"], Path(row["path"]).name) for row in rows] == [
        ("a", "1.png"),
        ("a", "2.png"),
    ]
    assert (
        "no photo with the id 99"
        in cli("remove", "g", "--photo", rows[0]["id"], "--photo", 99, status=2).err
    )
    cli("remove", "g", "--photo", rows[1]["id"])
    assert cli("photos", "g", "a", "--format", "json").rows == rows[:1]
    assert cli("remove", "g", "--photo", rows[0]["id"]).out == f"Erased photo {rows[0]['id']}, a.\n"
    cli("enroll", "g", "people/a", "--name", "a")
    assert min(photo.id for photo in fs.Gallery("g").photos("a")) > rows[1]["id"]
    assert "2.png" in cli("photos", "g", "--report", "r.html").out
    assert Path("r.html").read_text().count("<img") == 4 and "<b>" not in Path("r.html").read_text()
    assert "--photo" in cli("remove", "g", status=2).err


def test_rename(cli, gallery, orl):
    assert cli("rename", "g", "3", "ada").out == "Renamed 3 to ada.\n"
    assert not gallery.rename("ada", "Ada")
    assert gallery.identify(orl.photos[3, 2])[0].name == "Ada"
    assert "not enrolled" in cli("rename", "g", "3", "x", status=2).err
    assert "printable" in cli("rename", "g", "Ada", " ", status=2).err
    assert len(gallery.info().people) == 10


def test_name_in_another_case_joins_a_matching_face(gallery, orl):
    gallery.enroll("Straße", orl.photos[20, 0])
    outcome = gallery.enroll("STRASSE", orl.photos[20, 1])
    assert outcome.added == {"Straße": 1} and "only in case" in outcome.notes[0]
    assert gallery.verify("straße", orl.photos[20, 1]).name == "Straße"


def test_format_1_keeps_names_that_differ_in_case(format_1, orl):
    crops = {"Ada": orl.photos[0, :2], "Bo": orl.photos[1, :2], "ada": orl.photos[2, :3]}
    gallery = fs.Gallery(format_1(crops))
    gallery.enroll("ada", orl.photos[2, 3])
    assert gallery.info().people == {"Ada": 2, "Bo": 2, "ada": 4}
    np.testing.assert_array_equal([*gallery.portraits(gallery.photos("Bo"))], crops["Bo"])
    assert gallery.verify("Ada", orl.photos[0, 0]) and not gallery.verify("Ada", orl.photos[2, 0])
    with pytest.raises(fs.InputError, match="nearest names are 'Ada'"):
        gallery.verify("ADA", orl.photos[0, 0])
    assert gallery.remove("ada") == ["ada"] and gallery.rename("Bo", "Ada")
    assert gallery.info().people == {"Ada": 4}
