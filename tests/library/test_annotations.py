"""A decision follows its face through whatever happens to the file, and reaches no other face."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import facespan as fs
from facespan.cli.commands import enrollment
from facespan.io.photos import read_header
from facespan.io.regions import Region, Regions
from facespan.library import naming


def list_stems(faces):
    return sorted(Path(face.path).stem for face in faces)


def get_id(stem, faces):
    return next(face.id for face in faces if Path(face.path).stem == stem)


def rate_photos(directory):
    """As a program does that edits the metadata and leaves the pixels alone."""
    for path in directory.rglob("*.jpg"):
        content = path.read_bytes()
        path.write_bytes(content[:2] + b"\xff\xfe\0\x0a5 stars!" + content[2:])


def embed_name(path, name):
    xmp = Regions(b"", read_header(path), "").replace_ours([Region(name, (50, 60, 150, 160))])
    Image.open(path).save(path, quality=90, xmp=xmp)


def summarize(gallery):
    return (
        {person.name: list_stems(gallery.find(person.name)) for person in gallery.people()},
        [(photo.id, photo.name) for photo in gallery.photos()],
        [(group.number, list_stems(group.faces)) for group in gallery.groups()],
        [group.number for group in gallery.groups(ignored=True)],
    )


def test_erased_faces_stay_erased_after_a_move_and_a_tag(library, album, tmp_path):
    library.name(2, "Bo")
    library.remove("Bo")
    for path in album([4], [7]).glob("4-*.jpg"):
        embed_name(path, "Bo")
    rate_photos(moved := (tmp_path / "album").rename(tmp_path / "moved"))
    outcome = library.scan(moved)
    assert (outcome.moved, outcome.read, outcome.faces, outcome.named) == (9, 1, 7, {})
    assert not library.people() and library.folders() == [str(moved)]
    assert list_stems(library.list_ungrouped_faces()) == ["4-7", "6-0"]


@pytest.mark.parametrize("zoom, size", [(1.2, (200, 200)), (0.8, (1600, 1200))])
def test_overwriting_an_erased_face_indexes_the_new_person(album, scene, rng, tmp_path, zoom, size):
    """In the large photo, the face is too small to change the picture's hash much."""
    background = Image.fromarray(rng.integers(0, 256, (30, 40), "u1")).resize(size, Image.BICUBIC)

    def save_photo(person):
        background.paste(
            scene((person, 0, 100, 100, zoom, 0), size=(200, 200)).crop(
                (60, 50, 140, 150) if zoom < 1 else None
            ),
            (0, 0),
        )
        background.save(tmp_path / "album" / "a.jpg", quality=92)

    gallery = fs.Gallery(tmp_path / "g")
    save_photo(4)
    assert gallery.scan(tmp_path / "album").faces == 1
    gallery.name_face(gallery.list_ungrouped_faces()[0].id, "Bo")
    gallery.remove("Bo")
    rate_photos(tmp_path / "album")
    assert gallery.scan().faces == 0
    save_photo(1)
    assert gallery.scan().faces == 1


@pytest.mark.parametrize("edit", ["rated", "halved", "turned", "cropped"])
@pytest.mark.slow
def test_rejection_holds_once_after_a_rename_and_an_edit(library, tmp_path, edit):
    library.name(1, "Ada")
    library.reject(get_id("1-0", library.find("Ada")))
    moved = (tmp_path / "album").rename(tmp_path / "moved")
    image = Image.open(path := moved / "1-0.jpg").copy()
    if edit == "halved":
        image.resize((140, 140)).save(path, quality=70)
    elif edit == "turned":
        image.rotate(90).save(path, quality=90)
    elif edit == "cropped":
        image.crop((16, 8, 184, 200)).save(path, quality=95)
    rate_photos(moved)
    outcome = library.scan(moved)
    assert list_stems(library.find("Ada")) == ["1-1", "1-2", "1-3", "1-4"]
    assert outcome.faces == 9


def test_dropped_directory_stays_out_after_a_rename(library, portrait, tmp_path):
    (private := tmp_path / "album" / "private").mkdir()
    for number in range(3):
        portrait(9, number).save(private / f"secret-{number}.jpg")
    library.scan()
    library.remove(folder=private)
    portrait(9, 5).save(private / "secret-5.jpg")
    rate_photos(moved := (tmp_path / "album").rename(tmp_path / "moved"))
    outcome = library.scan(moved)
    assert outcome.faces == 9 and "are skipped (3)" in outcome.notes[0]
    assert b"secret" not in library.path.read_bytes()
    assert library.scan() == fs.Scan(unchanged=9, faces=9)
    assert library.scan(moved / "private").faces == 13


def test_person_who_is_enrolled_again_is_found_again(cli, library, portrait, monkeypatch):
    library.enroll("Typo", portrait(1, 7))
    monkeypatch.setattr(enrollment, "is_interactive", lambda: True)
    assert "5 faces" in cli("remove", "g", "Typo", stdin="\n", status=2).err
    assert len(library.find("Typo")) == 5
    assert "5 faces" in cli("remove", "g", "Typo", stdin="y\n").out
    library.enroll("Bo", portrait(4, 7))
    assert library.scan().faces == 4
    library.enroll("Ada", portrait(1, 7))
    assert "5 erased faces are indexed again" in library.scan().notes[0]
    assert len(library.find("Ada")) == 5


def test_correction_enrolls_nothing(library, portrait):
    library.enroll("Ada", portrait(4, 7))
    library.name(1, "Ada")
    enrolled = {photo.path for photo in library.photos()}
    library.reject(*(face.id for face in library.find("Ada") if face.path in enrolled))
    assert [photo.path for photo in library.photos()] == [None]


def test_interrupted_renaming_of_a_group_changes_nothing(library, monkeypatch):
    library.name(1, "Ada")
    expected = summarize(library)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(naming.Namer, "_annotate_faces", interrupt)
    with pytest.raises(KeyboardInterrupt):
        library.name(1, "Cy")
    assert summarize(library) == expected


def test_remove_erases_ungrouped_faces_that_identify_would_name(library, portrait, tmp_path):
    """At a loose rate, `identify` names faces that the library does not."""
    fs.Gallery(library.path, stranger_rate=0.5).enroll("Hal", portrait(20, 0))
    named = {r.path for (r,) in library.identify_all(tmp_path / "album") if r.name}
    assert len(named) > len(library.find("Hal"))
    assert library.count_erased_faces("Hal") == len(library.find("Hal"))  # Groups of others stay.

    kept = min(named)
    for path in (tmp_path / "album").iterdir():
        if str(path) != kept:
            path.unlink()
    library.scan()
    assert not library.find("Hal") and len(library.list_ungrouped_faces()) == 1
    library.remove("Hal")
    assert not library.list_ungrouped_faces()


def test_undo_stops_at_a_change_that_an_erasure_made_final(library, tmp_path):
    library.name(1, "Ada")
    library.name(2, "Bo")
    library.unname_person("Bo")
    library.remove(folder=tmp_path / "album")
    assert library.undo_change().startswith("nothing") and "Ada" in library


def test_undo_reverses_each_change_in_turn(cli, library, portrait):
    changes = [
        lambda: library.name(1, "Ada"),
        lambda: library.enroll("Bo", portrait(6, 7)),
        lambda: library.reject(get_id(list_stems(library.photos("Ada"))[0], library.find("Ada"))),
        lambda: library.ignore(2),
        lambda: library.name(1, "Cy"),
        lambda: library.rename("Bo", "Cy"),
        lambda: cli("unname", "g", "Cy"),
    ]
    states = []
    for change in changes:
        states.append(summarize(library))
        change()
        assert summarize(library) != states[-1]
    assert not library.people() and [group.number for group in library.groups()] == [1]
    assert cli("undo", "g").out == "Reversed unnaming 'Cy'.\n"
    for expected in reversed(states[:-1]):
        library.undo_change()
        assert summarize(library) == expected
    assert "no change to undo" in cli("undo", "g", status=2).err


def test_erasure_clears_the_person_from_the_history(library):
    library.name(1, "Ada")
    library.name(2, "First typo")
    library.rename("First typo", "Second typo")
    library.unname_person("Second typo")
    library.name(2, "Bo Jones")
    library.open_library().deny_person([library.list_ungrouped_faces()[0].id], "Bo Jones")
    library.remove("Bo Jones")
    assert not any(text in library.path.read_bytes() for text in (b"typo", b"Jones"))
    assert library.undo_change() == "naming 5 faces 'Ada'"
    assert library.scan().faces == 6


def test_first_tag_does_not_override_a_name(library, tmp_path):
    library.name(1, "Ada")
    embed_name(tmp_path / "album" / "1-0.jpg", "Mum")
    assert not library.scan().named and len(library.find("Ada")) == 5
    embed_name(tmp_path / "album" / "1-0.jpg", "Grandma")
    assert library.scan().named == {"Grandma": 1}


@pytest.mark.parametrize("change", ["renamed", "dropped"])
def test_tag_clears_an_erased_name_from_sidecars_left_behind(library, tmp_path, change):
    library.name(2, "Bo Jones")
    rewritten, *others = map(Path, library.tag().written)
    rewritten.write_text(rewritten.read_text().replace("facespan:Mark", "facespan:Other"))
    if change == "renamed":
        for path in (tmp_path / "album").glob("4-*.jpg"):
            shutil.move(path, path.with_stem(f"new {path.stem}"))
        library.scan()
    library.remove("Bo Jones", folder=[tmp_path / "album"] * (change == "dropped"))
    outcome = library.tag()
    assert sorted(outcome.written) == [*map(str, others)]
    assert not any("Jones" in path.read_text() for path in others)
    assert outcome.notes == [
        f"{rewritten}: it keeps the erased name 'Bo Jones', in what another program wrote"
    ]


def test_find_reports_photos_that_it_cannot_link(cli, library, tmp_path):
    library.name(2, "Bo")
    (tmp_path / "album" / "4-0.jpg").rename(tmp_path / "4-0.jpg")
    assert "4-0.jpg: not linked" in cli("find", "g", "Bo", "--link", "links", status=2).err
    assert [path.exists() for path in Path("links").iterdir()] == [True, True]


def test_dropped_photos_that_move_take_no_others_with_them(library, portrait, tmp_path):
    (private := (root := tmp_path / "album") / "private").mkdir()
    for number in range(4):
        portrait(9, number).save(private / f"9-{number}.jpg")
    library.scan()
    library.name(1, "Ada")
    library.reject(get_id("1-0", library.find("Ada")))
    library.remove(folder=private)
    (private / "9-0.jpg").rename(root / "9-0.jpg")
    (root / "1-0.jpg").rename(private.rename(root / "new") / "1-0.jpg")
    assert library.scan().faces == library.scan(root).faces == 9
    assert library.scan(root / "new").faces == 12 and len(library.find("Ada")) == 4
    with pytest.raises(fs.InputError, match="empty text"):
        library.remove(folder="")


def test_erasing_photos_keeps_the_names_and_the_history(library):
    library.name(1, "Ada"), library.name(2, "Bo")
    assert library.remove(photo=[photo.id for photo in library.photos("Bo")]) == []
    assert len(library.find("Bo")) == 3
    assert library.undo_change() == "naming 3 faces 'Bo'" and len(library.groups()) == 1


def test_tags_of_copies_override_no_name(library, tmp_path):
    library.name(1, "Ada")
    shutil.copy(original := tmp_path / "album" / "1-0.jpg", copy := original.with_stem("copy"))
    embed_name(original, "Bo"), embed_name(copy, "Cy")
    assert not library.scan().named and len(library.find("Ada")) == 6
