"""Face regions in XMP, against ExifTool and against Pillow's own turning."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree.ElementTree import canonicalize

import pytest
from PIL import Image, ImageOps

import facespan as fs
from facespan.io.photos import Header, read_header
from facespan.io.regions import Region, Regions

HEADER = Header(200, 100, 1, b"")
PACKET = """<?xpacket begin="﻿" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<!-- A comment. --><rdf:Description rdf:about="" xmlns:own="urn:own#" own:note="two&#10;lines é"
 xmlns:r="http://www.metadataworkinggroup.com/schemas/regions/"
 xmlns:a="http://ns.adobe.com/xmp/sType/Area#" xmlns:d="http://ns.adobe.com/xap/1.0/sType/Dimensions#"
 xmlns:MP="http://ns.microsoft.com/photo/1.2/" xmlns:I="http://ns.microsoft.com/photo/1.2/t/RegionInfo#"
 xmlns:M="http://ns.microsoft.com/photo/1.2/t/Region#">{}</rdf:Description>
</rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""
LIST = """<r:Regions rdf:parseType="Resource"><r:AppliedToDimensions d:w="{}" d:h="{}"/>
<r:RegionList><rdf:Bag>{}</rdf:Bag></r:RegionList></r:Regions>"""
AREA = '<r:Area a:x="0.3" a:y="0.5" a:w="0.2" a:h="0.4"/>'
ZOE = f'<rdf:li><rdf:Description r:Name="Zoë" r:Type="Face">{AREA}</rdf:Description></rdf:li>'


def build_packet(entries=ZOE, size=(400, 200)):
    return PACKET.format(LIST.format(*size, entries)).encode()


@pytest.fixture
def exiftool():
    if not shutil.which("exiftool"):
        pytest.skip("needs ExifTool")
    return lambda *arguments: subprocess.check_output(["exiftool", *arguments], text=True)


@pytest.mark.parametrize(
    "content",
    [
        build_packet(),
        build_packet().decode().encode("utf-16"),
        b"\xef\xbb\xbf" + build_packet().replace(b"\n", b"\r\n") + b"\0\n ",
        build_packet(f'<rdf:li rdf:parseType="Resource"><r:Name> Zoë </r:Name>{AREA}</rdf:li>'),
        build_packet(ZOE + ZOE.replace("Face", "Pet") + ZOE.replace("Zoë", "")),
        build_packet(
            ZOE.replace(AREA, '<r:Area a:x="120" a:y="100" a:w="80" a:h="80" a:unit="pixel"/>')
        ),
        build_packet(ZOE.replace('a:w="0.2" a:h="0.4"', 'a:d="0.4"')),
        build_packet(ZOE + ZOE.replace("Zoë", "Unknown") + ZOE.replace("Zoë", "Person 12")),
        PACKET.format(
            '<MP:RegionInfo rdf:parseType="Resource"><I:Regions><rdf:Bag><rdf:li '
            'M:PersonDisplayName="Zoë" M:Rectangle="0.2, 0.3, 0.2, 0.4"/></rdf:Bag></I:Regions>'
            "</MP:RegionInfo>"
        ).encode(),
    ],
    ids="attributes utf-16 windows elements others pixels circle placeholders microsoft".split(),
)
def test_region_format_variants(content):
    assert Regions(content, HEADER, "").list_foreign() == [Region("Zoë", (40, 30, 80, 70))]


@pytest.mark.parametrize(
    "content, cause",
    [
        (build_packet()[:-60], "damaged"),
        (b"<html/>", "not XMP"),
        (b'<!DOCTYPE x [<!ENTITY e SYSTEM "own.txt">]>' + build_packet(), "not XMP"),
        (build_packet(size=(300, 300)), "another shape"),
        (build_packet(ZOE.replace("0.3", "nan")), "four numbers"),
    ],
)
def test_invalid_packet_raises(content, cause):
    with pytest.raises(fs.InputError, match=cause):
        Regions(content, HEADER, "").list_foreign()


@pytest.mark.parametrize("kind", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_regions_use_stored_orientation(tmp_path, kind, orientation):
    if kind == "heic":
        pytest.importorskip("pillow_heif").register_heif_opener()
    stored, exif = Image.new("L", (200, 100)), Image.Exif()
    stored.paste(255, (40, 10, 80, 50))
    exif[0x0112] = orientation
    stored.save(path := tmp_path / f"a.{kind}", exif=exif.tobytes())
    shown = Image.fromarray(fs.read_image(path) > 127).getbbox()
    written = Regions(b"", read_header(path), "").replace_ours([Region("Zoë", shown)])
    assert Regions(written, HEADER, "other").list_foreign() == [Region("Zoë", (40, 10, 80, 50))]
    assert Regions(written, read_header(path), "other").list_foreign() == [Region("Zoë", shown)]


def test_writing_loses_nothing_and_replaces_only_our_own():
    ours = Regions(build_packet(), HEADER, "us").replace_ours([Region("A & <b>", (0, 0, 9, 9))])
    assert Regions(ours, HEADER, "us").replace_ours([Region("A & <b>", (0, 0, 9, 9))]) is None
    assert [other.name for other in Regions(ours, HEADER, "them").list_foreign()] == [
        "Zoë",
        "A & <b>",
    ]
    left = Regions(ours, HEADER, "us").replace_ours([])
    assert canonicalize(left, with_comments=True) == canonicalize(
        build_packet(), with_comments=True
    )
    added = ours.replace(b"</mwg-rs:Type>", b"</mwg-rs:Type><r:Description>Wedding</r:Description>")
    assert b"Wedding" in Regions(added, HEADER, "us").replace_ours([Region("Cy", (0, 0, 9, 9))])
    renamed = ours.replace(b"A &amp;", b"B")
    assert Regions(renamed, HEADER, "us").replace_ours([]) is None


@pytest.fixture
def sideways(models, scene, tmp_path):
    """Two photos as a phone stores them, and the share of the stored picture that the face has."""
    (tmp_path / "album").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    for photo in range(2):
        stored = scene((1, photo, 90, 100, 1.2, 0), size=(240, 400)).rotate(90, expand=True)
        stored.save(tmp_path / "album" / f"{photo}.jpg", exif=exif)
    assert ImageOps.exif_transpose(Image.open(tmp_path / "album/0.jpg")).size == (240, 400)
    return tmp_path / "album", {"X": 0.27, "Y": 0.62, "W": 0.24, "H": 0.4}


def test_written_regions_are_read_by_exiftool(exiftool, sideways, tmp_path):
    (folder, area), gallery = sideways, fs.Gallery(tmp_path / "g", min_face=70)
    pet = "{RegionList=[{Name=Rex,Type=Pet,Area={X=0.8,Y=0.5,W=0.1,H=0.1}}]}"
    exiftool("-Rating=4", "-Subject=Sea", f"-RegionInfo={pet}", folder / "0.xmp")
    gallery.scan(folder)
    gallery.name(1, "Zoë")
    assert gallery.tag().written == [str(folder / "0.xmp"), str(folder / "1.jpg.xmp")]
    old, new = json.loads(exiftool("-j", "-struct", folder / "0.xmp", folder / "1.jpg.xmp"))
    assert (old["Rating"], old["Subject"]) == (4, ["Sea"])
    assert [item["Name"] for item in old["RegionInfo"]["RegionList"]] == ["Rex", "Zoë"]
    assert new["RegionInfo"]["AppliedToDimensions"] == {"W": 400, "H": 240, "Unit": "pixel"}
    (region,) = new["RegionInfo"]["RegionList"]
    assert {key: float(region["Area"][key]) for key in area} == pytest.approx(area, abs=0.06)


@pytest.mark.parametrize("file", ["0.jpg", "0.jpg.xmp", "0.xmp"])
def test_exiftool_regions_are_read(exiftool, sideways, tmp_path, file):
    (folder, area), gallery = sideways, fs.Gallery(tmp_path / "g", min_face=70)
    gallery.scan(folder)
    where = ",".join(f"{key}={value}" for key, value in area.items())
    regions = (
        f"{{Name=Zoë,Type=Face,Area={{{where}}}}},{{Name=Bo,Area={{X=0.9,Y=0.1,W=0.1,H=0.1}}}}"
    )
    info = f"{{AppliedToDimensions={{W=400,H=240,Unit=pixel}},RegionList=[{regions}]}}"
    exiftool("-overwrite_original", f"-RegionInfo={info}", folder / file)
    outcome = gallery.scan()
    assert outcome.named == {"Zoë": 1, "Bo": 1} and "'Bo' fits no face" in outcome.notes[0]
    assert len(gallery.find("Zoë")) == 2


def test_names_and_corrections_round_trip_through_sidecars(library, tmp_path):
    library.name(1, "Ada")
    assert len(library.tag().written) == 5 and not library.tag().written
    assert not library.scan().named
    other = fs.Gallery(tmp_path / "other", min_face=70)
    assert other.scan(tmp_path / "album").named == {"Ada": 5}
    other.rename("Ada", "Mum")
    other.reject((wrong := other.find("Mum")[-1]).id)
    for sidecar in (tmp_path / "album").glob("*.xmp"):
        sidecar.touch()
    assert not other.scan().named and len(other.find("Mum")) == 4
    outcome = other.tag()
    assert not outcome.written and "'Ada', not 'Mum'" in outcome.notes[0]
    library.reject(next(face.id for face in library.find("Ada") if face.path == wrong.path))
    (sidecar,) = library.tag().written
    assert "Ada" not in Path(sidecar).read_text()


def test_corrupt_sidecar_is_reported_and_left_alone(library, tmp_path):
    (sidecar := tmp_path / "album" / "4-0.jpg.xmp").write_bytes(content := build_packet()[:-60])
    assert "damaged" in library.scan().notes[0]
    library.name(2, "Bo")
    outcome = library.tag()
    assert len(outcome.written) == 2 and "damaged" in outcome.errors[0]
    assert sidecar.read_bytes() == content
    assert [Path(item).name for item in library.tag(short_names=True).written][-1] == "4-2.xmp"
    (tmp_path / "album" / "4-0.jpg.xmp").unlink()
    library.remove("Bo")
    assert len(library.tag().written) == 5
    assert not any("Bo<" in item.read_text() for item in (tmp_path / "album").glob("*.xmp"))


def test_our_regions_follow_a_crop():
    ours = Regions(b"", HEADER, "us").replace_ours([Region("Bo", (0, 0, 9, 9))])
    square, region = Header(100, 100, 1, b""), Region("Bo", (5, 5, 20, 20))
    assert Regions(
        Regions(ours, square, "us").replace_ours([region]), square, ""
    ).list_foreign() == [region]


def test_tags_that_contradict_each_other_or_the_user(library, tmp_path):
    def write(stem, name):
        photo = tmp_path / "album" / f"{stem}.jpg"
        content = Regions(b"", read_header(photo), "").replace_ours(
            [Region(name, (50, 60, 150, 160))]
        )
        photo.with_suffix(".xmp").write_bytes(content)

    library.name(2, "Bo")
    library.reject((wrong := library.find("Bo")[-1]).id)
    (tmp_path / "album/copy.jpg").write_bytes((tmp_path / "album/1-0.jpg").read_bytes() + b"more")
    for pair in {"1-0": "Ada", "copy": "Mum", "6-0": "Cy", Path(wrong.path).stem: "Bo"}.items():
        write(*pair)
    outcome = library.scan()
    assert outcome.named == {"Ada": 2, "Cy": 1} and len(library.find("Bo")) == 2
    assert "'Ada', not 'Mum'" in outcome.notes[0] and "you rejected" in outcome.notes[1]
