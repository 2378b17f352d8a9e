"""Archives as cameras, network storage and other programs leave them, and exports from them."""

import io
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facespan as fs
from facespan.io.photos import Header, read_header
from facespan.io.regions import Region, Regions
from facespan.io.sidecars import write_sidecar
from facespan.library import watching

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "r": "http://www.metadataworkinggroup.com/schemas/regions/",
    "a": "http://ns.adobe.com/xmp/sType/Area#",
    "d": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "e": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
}


def create_packet(body):
    namespaces = " ".join(f'xmlns:{key}="{uri}"' for key, uri in NAMESPACES.items())
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {namespaces}><rdf:Description>{body}'
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def format_regions(size, areas, attributes=""):
    entries = "".join(
        f'<rdf:li><rdf:Description r:Name="{name}" {attributes}><r:Area a:x="{x}" a:y="{y}" '
        f'a:w="{w}" a:h="{h}"/></rdf:Description></rdf:li>'
        for name, (x, y, w, h) in areas.items()
    )
    return (
        f'<r:Regions rdf:parseType="Resource"><r:AppliedToDimensions d:w="{size[0]}" '
        f'd:h="{size[1]}"/><r:RegionList><rdf:Bag>{entries}</rdf:Bag></r:RegionList></r:Regions>'
    )


def list_names(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.glob("*/*"))


@pytest.fixture
def gallery(album, tmp_path):
    return fs.Gallery(tmp_path / "g")


@pytest.fixture
def couple(scene):
    return scene((1, 0, 120, 100, 1.2, 0), (4, 0, 360, 100, 1.2, 0))


def test_adobe_regions_are_in_the_stored_frame():
    header = Header(900, 600, 6, b"")
    body = format_regions((600, 900), {"Ada": (0.3, 0.7, 0.1, 0.2)}, 'r:Rotation="-1.57"')
    written = Regions(create_packet(body), header, "").replace_ours(
        [Region("Bo", (390, 360, 510, 450))]
    )
    assert Regions(written, header, "other").list_foreign() == [
        Region("Ada", (120, 225, 240, 315)),
        Region("Bo", (390, 360, 510, 450)),
    ]
    assert b">0.450000<" in written and written.count(b"-1.57") == 2


def test_tags_of_the_uncropped_photo_are_ignored(gallery, couple, tmp_path):
    areas = {name: (x, 0.3, 0.12, 0.3) for name, x in (("Cy", 0.25), ("Ada", 0.5), ("Bo", 0.97))}
    couple.save(tmp_path / "album/a.jpg", xmp=create_packet(format_regions((720, 480), areas)))
    outcome = gallery.scan(tmp_path / "album")
    assert not outcome.named and "fit no face" in outcome.notes[0] and outcome.faces == 2


def test_tagged_face_that_is_not_detected_is_found_and_can_be_erased(gallery, couple, tmp_path):
    couple.paste(70, (250, 0, 480, 320))
    areas = {"Ada": (0.25, 0.33, 0.2, 0.35), "Bo": (0.75, 0.33, 0.2, 0.35)}
    couple.save(
        path := tmp_path / "album/a.jpg", xmp=create_packet(format_regions(couple.size, areas))
    )
    gallery.scan(path.parent)
    assert [face.box for face in gallery.find("Bo")] == [(312, 50, 408, 162)]
    assert [person.name for person in gallery.people()] == ["Ada"]
    gallery.remove("Bo")
    path.write_bytes(path.read_bytes() + b"more")
    assert gallery.scan().faces == 1


@pytest.mark.parametrize(
    "photo, sidecar",
    [("a.jpg", "a.jpg.json"), ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"), ("a.jpg", None)],
)
def test_name_without_a_box_goes_to_the_only_face(
    gallery, portrait, couple, tmp_path, photo, sidecar
):
    xmp = create_packet(
        "<e:PersonInImage><rdf:Bag><rdf:li>Zoë</rdf:li></rdf:Bag></e:PersonInImage>"
    )
    portrait(6, 0).save(tmp_path / "album" / photo, xmp=b"" if sidecar else xmp)
    couple.save(tmp_path / "album" / "b.jpg", xmp=xmp)
    if sidecar:
        (tmp_path / "album" / sidecar).write_text(json.dumps({"people": [{"name": "Zoë"}]}))
    outcome = gallery.scan(tmp_path / "album")
    assert outcome.named == {"Zoë": 1} and "b.jpg: it names" in outcome.notes[0]


@pytest.mark.parametrize("kind", ["gif", "jp2"])
def test_xmp_is_read_from_gif_and_jpeg_2000(tmp_path, kind):
    Image.new("L", (200, 100)).save(path := tmp_path / f"a.{kind}")
    xmp, content = (
        create_packet(format_regions((200, 100), {"Bo": (0.3, 0.5, 0.2, 0.4)})),
        path.read_bytes(),
    )
    if kind == "gif":
        trailer = bytes([1, *range(255, -1, -1), 0])
        path.write_bytes(content[:-1] + b"!\xff\x0bXMP DataXMP" + xmp + trailer + b";")
    else:
        uuid = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
        path.write_bytes(content + (24 + len(xmp)).to_bytes(4) + b"uuid" + uuid + xmp)
    header = read_header(path)
    assert Regions(header.xmp, header, "").list_foreign() == [Region("Bo", (40, 30, 80, 70))]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_heic_orientation_without_exif(tmp_path, orientation):
    pytest.importorskip("pillow_heif").register_heif_opener()
    (exif := Image.Exif())[0x0112] = orientation
    Image.new("L", (200, 100)).save(path := tmp_path / "a.heic", exif=exif.tobytes())
    content, tag = path.read_bytes(), b"\x01\x12\0\3\0\0\0\1"
    assert content.count(tag) == 1
    path.write_bytes(content.replace(tag, b"\x01\x28" + tag[2:]))
    assert read_header(path)[:3] == (200, 100, orientation)


def test_trash_snapshots_and_previews_are_skipped(gallery, album, tmp_path):
    root = album([1], [0])
    for name in (
        "#recycle",
        "#snapshot/1",
        "a.photoslibrary/resources",
        "a Previews.lrdata",
        "thumbs",
    ):
        (root / name).mkdir(parents=True)
        shutil.copy(root / "1-0.jpg", root / name)
    (root / "thumbs" / ".immich").touch()
    outcome = gallery.scan(root)
    assert outcome.read == 1 and "a.photoslibrary" in outcome.notes[0]
    assert gallery.scan(root / "#recycle").read == 1 and gallery.scan().unchanged == 2


def test_raw_file_is_read_through_its_preview_unless_its_jpeg_is_there(gallery, couple, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("L", (16, 16)).save(container := io.BytesIO(), "TIFF", exif=exif)
    for image in (couple.resize((120, 160)), couple.rotate(90, expand=True)):
        container.seek(0, io.SEEK_END)
        image.save(container, "JPEG")
    (raw := tmp_path / "album" / "a.NEF").write_bytes(container.getvalue())
    assert np.abs(fs.read_image(raw) - np.asarray(couple, int)).mean() < 2
    assert gallery.scan(raw.parent) == fs.Scan(read=1, faces=2)
    couple.save(raw.with_suffix(".JPG"))
    assert gallery.scan().faces == 2 and gallery.scan() == fs.Scan(unchanged=1, faces=2)


def test_video_is_indexed_with_times(gallery, album, scene, tmp_path):
    av = pytest.importorskip("av")
    with av.open(path := tmp_path / "album" / "clip.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 5, width=480, height=320, bit_rate=2_000_000)
        for number in range(20):
            image = scene((1 if number < 10 else 4, 6, 200 + number, 150, 1.2, 0))
            container.mux(stream.encode(av.VideoFrame.from_image(image.convert("RGB"))))
        container.mux(stream.encode())
    gallery.scan(album([1], range(2)))
    gallery.name(1, "Ada")
    assert gallery.name_face(gallery.list_ungrouped_faces()[0].id, "Bo").added == {"Bo": 1}
    rows = [(face.path, face.name, face.start, face.end) for face in gallery.find("Ada", "Bo")]
    assert rows == [(str(path), "Ada", 0, 1.6), (str(path), "Bo", 2, 3.8)]
    assert len(gallery.tag().written) == 2
    gallery.remove("Bo")
    path.rename(moved := path.with_stem("moved")).write_bytes(
        moved.read_bytes() + b"\0\0\0\x08free"
    )
    assert gallery.scan() == fs.Scan(read=2, moved=1, faces=3, moves={str(path): str(moved)})


def test_new_sidecar_starts_from_the_embedded_xmp(gallery, couple, portrait, tmp_path):
    areas = {"Ada": (0.25, 0.33, 0.2, 0.35), "Cy": (0.5, 0.9, 0.1, 0.1)}
    body = "<xmp:Rating>4</xmp:Rating>" + format_regions(couple.size, areas)
    couple.save(path := tmp_path / "album/a.jpg", xmp=create_packet(body))
    gallery.enroll("Bo", portrait(4, 1))
    gallery.scan(path.parent)
    content = Path(*gallery.tag().written).read_bytes()
    names = [region.name for region in Regions(content, read_header(path), "").list_foreign()]
    assert sorted(names) == ["Ada", "Bo", "Cy"] and b"<xmp:Rating>4<" in content
    gallery.remove("Ada")
    assert b"Ada" not in Path(*gallery.tag().written).read_bytes()


def test_rewritten_sidecar_keeps_its_owner_and_attributes(tmp_path):
    (path := tmp_path / "a.xmp").write_bytes(b"old")
    path.chmod(0o640)
    os.utime(path, (0, 0))
    with suppress(PermissionError, AttributeError):
        os.chown(path, 1234, 4321)
    with suppress(OSError, AttributeError):
        os.setxattr(path, "user.label", b"red")

    def read_attributes():
        status, names = path.stat(), getattr(os, "listxattr", lambda path: [])(path)
        return status.st_mode, status.st_uid, status.st_gid, names

    expected = read_attributes()
    write_sidecar(str(path), b"new")
    assert read_attributes() == expected and path.stat().st_mtime > 0


def test_excluded_paths_are_remembered(cli, library, tmp_path):
    (tmp_path / "album" / "Screenshots").mkdir()
    (tmp_path / "album" / "6-0.jpg").rename(tmp_path / "album" / "Screenshots" / "6-0.jpg")
    (tmp_path / "album" / "1-0.jpg").rename(tmp_path / "album" / "new.jpg")
    library.name(2, "Bo")
    output = cli("scan", "g", "--exclude", "screenshots", "--exclude", "album/4-[01].*").out
    assert "1-0.jpg to " in output and output.count("Removed") == 3
    assert library.scan() == fs.Scan(unchanged=6, faces=6)
    assert library.scan(include="album/4-[01].*").faces == 8 and len(library.find("Bo")) == 3
    assert "screenshots" in cli("scan", "g", "--include", "typo", status=2).err


def test_watch_scans_files_as_they_arrive(library, album, monkeypatch, capped):
    monkeypatch.setattr(watching, "_QUIET_MILLISECONDS", 50)
    scans = library.watch_folders()
    assert next(scans).unchanged == 9
    album([6], [1])
    assert next(scans).faces == 10


@pytest.mark.parametrize("mode", ["link", "copy", "no links"])
def test_export_follows_the_library_and_deletes_only_its_own(library, tmp_path, monkeypatch, mode):
    def refuse_link(*arguments):
        raise PermissionError

    if mode == "no links":
        for function in ("symlink", "link"):
            monkeypatch.setattr(os, function, refuse_link)
    library.name(1, "../Ada: a?"), library.name(2, "Bo")
    output, copy = tmp_path / "album" / "export", mode == "copy"
    (output / "Bo").mkdir(parents=True)
    (user_file := output / "Bo" / "4-0.JPG").write_text("mine")
    assert library.export_photos(output, copy=copy) == fs.Export(added=8)
    assert list_names(output)[:5] == [
        "Bo/4-0-2.jpg",
        "Bo/4-0.JPG",
        "Bo/4-1.jpg",
        "Bo/4-2.jpg",
        "_Ada_ a_/1-0.jpg",
    ]
    exported = output / "Bo" / "4-1.jpg"
    assert exported.is_symlink() == (mode == "link")
    assert exported.read_bytes() == (tmp_path / "album" / "4-1.jpg").read_bytes()
    assert library.scan() == fs.Scan(unchanged=9, faces=9)
    (tmp_path / "album" / "4-2.jpg").rename(tmp_path / "away.jpg")
    outcome = library.export_photos(output, copy=copy)
    assert (outcome.unchanged, len(outcome.errors)) == (8, 1)
    exported.unlink()
    exported.write_text("edited")
    library.remove("Bo", "../Ada: a?")
    assert "4-1.jpg: changed" in library.export_photos(output, copy=copy).notes[0]
    assert list_names(output) == ["Bo/4-0.JPG", "Bo/4-1.jpg"] and user_file.read_text() == "mine"
    assert len([*output.iterdir()]) == 2


def test_export_refuses_the_library_and_another_export(cli, library, tmp_path):
    library.name(2, "Bo")
    assert "Added 3 files" in cli("export", "g", "people").out
    assert "holds photos of the library" in cli("export", "g", ".", status=2).err
    cli("scan", "other", "album")
    assert "another gallery" in cli("export", "other", "people", status=2).err


@pytest.mark.parametrize("copy", [False, True])
def test_export_keeps_an_original_that_was_moved_into_it(library, tmp_path, copy):
    library.name(2, "Bo")
    library.export_photos(output := tmp_path / "export", copy=copy)
    moved = (tmp_path / "album" / "4-0.jpg").replace(output / "Bo" / "4-0.jpg")
    library.scan()
    assert library.export_photos(output, copy=copy).deleted == 0 and moved.exists()
