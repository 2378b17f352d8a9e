"""Photos as users really have them. Nobody in one is missed without a word."""

import errno
import io
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFont

import facespan as fs
from facespan.detection.finder import FaceFinder
from facespan.io import photos, sources
from facespan.reports.annotation import Annotator

pytestmark = pytest.mark.parametrize("either", ["built-in"], indirect=True)


def encode_image(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def list_names(results):
    return [result.name or result.status for result in results]


@pytest.fixture
def bo(portrait, either):
    return portrait(4, 4)


def test_bytes_files_and_standard_input(cli, pair, bo, portrait):
    content, written = encode_image(bo, "JPEG"), io.BytesIO()
    written.write(content)
    Path("bo.jpg").write_bytes(content)
    with Path("bo.jpg").open("rb") as file:
        for photo in (content, bytearray(content), memoryview(content), written, file):
            assert list_names(pair.identify(photo)) == ["Bo"]
            assert pair.verify("Bo", photo) and fs.compare(photo, bo)
            assert [*map(list_names, pair.identify_all(photo))] == [["Bo"]]
        assert pair.identify(file)[0].path == "bo.jpg"
    assert pair.enroll("Bo", content).added == {"Bo": 1}
    assert (
        cli("identify", "g", "-", "--annotate", "out", "--format", "json", stdin=content).rows[0][
            "name"
        ]
        == "Bo"
    )
    cli("verify", "g", "Bo", "-", stdin=content)
    assert (
        "1 photo of Cy"
        in cli("enroll", "g", "-", "--name", "Cy", stdin=encode_image(portrait(6, 0))).out
    )


def test_no_message_echoes_a_long_input(cli, pair, bo):
    content = encode_image(bo)
    for photo in ([*content], content.hex(), [b"x"] * 500, content[::-1], io.StringIO("x" * 9999)):
        with pytest.raises(fs.InputError) as refusal:
            pair.enroll("Cy", photo)
        assert len(str(refusal.value)) < 500
    for command in (
        "identify g",
        "enroll g",
        "verify g Bo",
        "remove g",
        "info",
        "metrics",
        "evaluate",
    ):
        result = cli(*command.split(), "x" * 50_000, status=2)
        assert len(result.out + result.err) < 2000


def test_compare_reports_the_photo_without_a_face(bo):
    with pytest.raises(fs.InputError, match="the second photo: no face"):
        fs.compare(np.asarray(bo), np.zeros((90, 90)))
    with pytest.raises(fs.InputError, match="the first photo: not an image"):
        fs.compare(b"junk", bo)


def test_url_is_rejected_as_a_url(cli, pair):
    for command in ("identify g", "verify g Bo", "enroll g", "enroll g --name Bo"):
        assert "a URL" in cli(*command.split(), "https://example.invalid/a.jpg", status=2).err


@pytest.mark.parametrize(
    "values",
    [
        lambda x: x.astype("u2") * 4,
        lambda x: x.astype("u2") * 16 + 3,
        lambda x: x.astype("u2") + 30000,
        lambda x: x.astype("i2") * 4 - 600,
        lambda x: (x - x.mean()) / x.std(),
        lambda x: x / 127.5 - 1,
        lambda x: x / 60,
    ],
)
def test_narrow_pixel_range_is_rescaled(bo, values):
    read = fs.read_image(values(np.asarray(bo)))
    assert np.ptp(read) > 150 and np.corrcoef(read.ravel(), np.ravel(bo))[0, 1] > 0.999


def test_dark_16_bit_photo_is_not_stretched(bo):
    dark = np.asarray(bo) // 4
    np.testing.assert_array_equal(fs.read_image(dark.astype("u2") * 257), dark)


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP"])
def test_every_page_and_frame_is_searched(pair, bo, portrait, kind):
    pages = [Image.new("L", bo.size, 255), bo, bo.rotate(2), portrait(1, 4)]
    content = encode_image(pages[0], kind, save_all=True, append_images=pages[1:], lossless=True)
    expected = [("Bo", 2), *[("Bo", 3)] * (kind == "TIFF"), ("Ада", 4)]
    assert [(result.name, result.page) for result in pair.identify(content)] == expected
    assert pair.verify("Bo", content)


def test_corrupt_page_does_not_lose_the_earlier_ones(pair, bo):
    content = encode_image(bo, "TIFF", save_all=True, append_images=[bo])
    results = pair.identify(content[:-9000])
    assert list_names(results) == ["Bo", "unreadable"] and "page 2" in results[1].error


@pytest.mark.parametrize("tags", [{254: 1}, {50706: b"\x01\x04\0\0"}])
def test_raw_thumbnail_is_rejected(pair, bo, tags):
    with pytest.raises(fs.InputError, match="raw file"):
        pair.identify(encode_image(bo.reduce(4), "TIFF", tiffinfo=tags))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_broken_metadata_on_an_intact_picture(bo):
    def chunk(kind, content, slip=0):
        return (
            len(content).to_bytes(4)
            + kind
            + content
            + (zlib.crc32(kind + content) ^ slip).to_bytes(4)
        )

    png, jpeg, junk = (
        encode_image(bo),
        encode_image(bo, "JPEG", quality=100),
        b"Exif\0\0not exif at all",
    )
    chunks = (
        chunk(b"tEXt", b"a\0b", 1),
        chunk(b"pHYs", b"x"),
        chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(10**7))),
    )
    variants = [
        encode_image(bo, kind, exif=junk, quality=100, lossless=True)
        for kind in ("PNG", "JPEG", "WEBP")
    ]
    variants += [png[:index] + chunk + png[index:] for chunk in chunks for index in (33, -12)]
    variants.append(jpeg[:2] + b"\xff\xe0\0\x06JFIF" + jpeg[2:])
    for content in variants:
        np.testing.assert_allclose(fs.read_image(content), bo, atol=2)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "array"])
def test_transparent_pixels_are_hidden(cli, pair, scene, kind):
    image = scene((1, 4, 120, 150, 1.2, 0), (4, 4, 340, 150, 1.2, 0)).convert("RGBA")
    image.putalpha(Image.fromarray(np.where(np.indices((320, 480))[1] < 240, 255, 0).astype("u1")))
    if kind == "array":
        assert list_names(pair.identify(np.asarray(image))) == ["Ада"]
        return
    image.save("erased", kind, lossless=True, exact=True)
    assert [
        row["name"]
        for row in cli("identify", "g", "erased", "--annotate", "out", "--format", "json").rows
    ] == ["Ада"]
    assert (np.asarray(Image.open("out/erased.png"))[:, 240:] == 255).all()


def test_avif_branded_mif1(bo, monkeypatch):
    monkeypatch.setattr(photos, "_register_heif", None)
    content = encode_image(bo, "AVIF", quality=100).replace(b"ftypavif", b"ftypmif1")
    np.testing.assert_allclose(fs.read_image(content), bo, atol=3)


def test_limits_cover_pages_and_input_from_memory(pair, bo, monkeypatch):
    dots = [Image.new("L", (2, 2), value) for value in range(5)]
    pages = encode_image(dots[0], "TIFF", save_all=True, append_images=dots[1:])
    for module, limit, value, photo in (
        (photos, "MAX_PAGES", 4, pages),
        (
            photos,
            "MAX_PIXELS_OF_PAGES",
            19,
            encode_image(dots[0], "GIF", save_all=True, append_images=dots[1:]),
        ),
        (photos, "MAX_PIXELS", 999, bo),
        (photos, "MAX_PIXELS", 999, encode_image(bo)),
        (sources, "MAX_BYTES", 99, io.BytesIO(pages)),
    ):
        with monkeypatch.context() as patch, pytest.raises(fs.InputError, match="the limit"):
            patch.setattr(module, limit, value)
            pair.identify(photo)


def test_skipped_media_files_are_logged(cli, pair, bo):
    Path("in").mkdir()
    Path("empty").mkdir()
    files = {
        "bo.dat": encode_image(bo),
        "notes.txt": b"hello",
        "song.mp3": b"ID3\0",
        "a.cr3": b"\0x",
    }
    for name, content in (files | {"b.psd": b"8BPS\0", "c.xyz": b"\0\1\2", "d.mov": b"\0"}).items():
        Path("in", name).write_bytes(content)
    result = cli("identify", "g", "empty", "in", "--format", "json", status=2)
    assert [row["name"] for row in result.rows if row["name"]] == ["Bo"]
    enrolment = cli("enroll", "g", "in", "--name", "Bo", status=2)
    for said in (result.err, enrolment.err):
        assert all(name in said for name in ("a.cr3", "b.psd", "c.xyz", "d.mov"))
        assert "notes" not in said and "song" not in said


def test_broken_symlink_is_logged(cli, dataset, either):
    dataset(["Ada"])
    Path("people/Bo").symlink_to("unplugged")
    assert "Bo: it cannot be reached" in cli("enroll", "g", "people", "--cropped").err
    assert "Bo: it cannot be reached" in cli("identify", "g", "people").err


def test_exception_in_one_file_does_not_abort_the_batch(pair, bo, monkeypatch):
    pages, cursed = FaceFinder.iter_pages, bo.copy()
    monkeypatch.setattr(
        FaceFinder,
        "iter_pages",
        lambda self, photo: 1 / 0 if photo is cursed else pages(self, photo),
    )
    assert [*map(list_names, pair.identify_all([cursed, bo]))] == [["unreadable"], ["Bo"]]


def test_full_disk_leaves_no_part_of_a_copy(cli, pair, bo, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[:99])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    bo.save("bo.png")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    result = cli(
        "identify", "g", "bo.png", "bo.png", "--annotate", "out", "--format", "json", status=2
    )
    assert len(result.rows) == 2 and "no annotated copy" in result.err
    assert not [*Path("out").iterdir()]


def test_right_to_left_text_without_fribidi(tmp_path, either):
    annotator = Annotator(tmp_path)
    annotator._font = annotator._font.font_variant(layout_engine=ImageFont.Layout.BASIC)
    assert annotator._shape_text("שרה 12") == "12 הרש"
    assert (
        annotator._shape_text("علي") == "\ufef2\ufee0\ufecb"
    )  # Final yeh, medial lam, initial ain.
    assert annotator._shape_text("Zoë (2)") == "Zoë (2)"
