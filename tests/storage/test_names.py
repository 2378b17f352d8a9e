"""Names that differ only in case or white space, and names that XMP cannot hold."""

import pytest

import facespan as fs
from facespan.storage.database import open_writer

CONFLICT = "'Ab3X' differs only in case from 'aB3x', but the faces do not match"


@pytest.fixture
def gallery(either, tmp_path):
    return fs.Gallery(tmp_path / "g", cropped=True)


def test_another_face_is_rejected_under_a_name_in_another_case(gallery, orl):
    gallery.enroll("aB3x", orl.photos[1, :3])
    with pytest.raises(fs.InputError, match=CONFLICT):
        gallery.enroll("Ab3X", orl.photos[4, :3])
    assert not gallery.verify("aB3x", orl.photos[4, 4])
    gallery.enroll("other", orl.photos[4, :3])
    with pytest.raises(fs.InputError, match=CONFLICT):
        gallery.rename("other", "Ab3X")
    assert gallery.info().people == {"aB3x": 3, "other": 3}
    gallery.enroll("same", orl.photos[1, 3:6])
    assert gallery.rename("same", "AB3X") and gallery.info().people == {"aB3x": 6, "other": 3}


def test_one_enrollment_reports_the_conflict_and_keeps_the_rest(gallery, orl):
    names = {"aB3x": orl.photos[1, :3], "Ab3X": orl.photos[4, :3], "AB3X": orl.photos[1, 3:6]}
    outcome = gallery.enroll_all((photo, name) for name in names for photo in names[name])
    assert outcome.added == {"aB3x": 6}
    assert len(outcome.errors) == 1 and CONFLICT in outcome.errors[0]


def test_group_is_not_merged_by_case(library):
    first, second = (group.number for group in library.groups()[:2])
    library.name(first, "aB3x")
    with pytest.raises(fs.InputError, match=CONFLICT):
        library.name(second, "Ab3X")
    assert len(library.find("aB3x")) == 5


def test_names_are_trimmed(gallery, orl):
    assert gallery.enroll(" Gus\n", orl.photos[1, 0]).added == {"Gus": 1}
    gallery.rename("Gus ", "Bo ")
    assert [person.name for person in gallery.people()] == ["Bo"]


def test_name_that_xmp_cannot_hold(library):
    group = library.groups()[0].number
    with pytest.raises(fs.InputError, match="printable"):
        library.name(group, "Gus\uffff")
    library.name(group, "Gus")
    with open_writer(library.path) as records:  # As version 0.2 stored it.
        records.rewrite(dict.fromkeys(records.read_people(), "Gus\uffff"), records.read_owners())
    assert ["rename" in error for error in library.tag().errors] == [True]
    library.rename("Gus\uffff", "Gus")
    assert len(library.tag().written) == 5
