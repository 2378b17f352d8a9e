import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import facespan as fs
from facespan.io import photos


@pytest.fixture
def face(orl):
    return orl.photos[0, 0]


@pytest.mark.parametrize(
    "kind, mode",
    [
        *(("PNG", mode) for mode in ("L", "LA", "P", "RGB", "RGBA", "I;16")),
        *(("TIFF", mode) for mode in ("L", "CMYK", "I;16", "I", "F")),
        *(("PPM", mode) for mode in ("L", "RGB", "I;16")),
        ("BMP", "RGB"),
        ("GIF", "L"),
        ("WEBP", "RGB"),
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
    ],
)
def test_every_format_gives_the_same_picture(face, tmp_path, kind, mode):
    deep = {
        "I;16": face.astype("u2") * 257,
        "I": face.astype("i4") * 257,
        "F": face.astype("f") / 255,
    }
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(face).convert(mode)
    image.save(
        tmp_path / "photo",
        kind,
        **{"JPEG": {"quality": 100}, "WEBP": {"lossless": True}}.get(kind, {}),
    )
    np.testing.assert_allclose(fs.read_image(tmp_path / "photo"), face, atol=2 * (kind == "JPEG"))


def test_ten_bit_pgm_is_scaled(tmp_path):
    (tmp_path / "a.PGM").write_bytes(b"P5 3 1 1023 " + struct.pack(">3H", 0, 341, 1023))
    assert fs.read_image(tmp_path / "a.PGM").tolist() == [[0, 85, 255]]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(face, tmp_path, kind, orientation):
    stored = [
        face,
        face[:, ::-1],
        face[::-1, ::-1],
        face[::-1],
        face.T,
        np.rot90(face),
        face[::-1, ::-1].T,
        np.rot90(face, -1),
    ]
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"quality": 100} if kind == "JPEG" else {}
    Image.fromarray(stored[orientation - 1]).save(tmp_path / "photo", kind, exif=exif, **options)
    with (tmp_path / "photo").open("rb") as file, Image.open(file) as opened:
        for photo in (tmp_path / "photo", opened):
            np.testing.assert_allclose(fs.read_image(photo), face, atol=2)


def test_heic(face, tmp_path):
    heif = pytest.importorskip("pillow_heif")
    heif.from_pillow(Image.fromarray(face).convert("RGB")).save(tmp_path / "a.HEIC", quality=-1)
    np.testing.assert_allclose(fs.read_image(tmp_path / "a.HEIC"), face, atol=2)


def test_heic_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    photos._register_heif.cache_clear()
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(fs.InputError, match=r"a\.heic.*pip install.*heif"):
        fs.read_image(tmp_path / "a.heic")


def build_png_header(width, height):
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0), b"IDAT")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "empty"),
        (b"hello", "not an image"),
        (b"P5 92 112 255 abc", "truncated"),
        (build_png_header(10_000, 10_000), "truncated"),
        (build_png_header(13_000, 12_000), "150 megapixels"),
        (build_png_header(50_000, 50_000), "150 megapixels"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_unreadable_file_reports_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(fs.InputError, match=rf"bad\.png: .*{cause}"):
        fs.read_image(tmp_path / "bad.png")


def test_color_arrays_are_rgb():
    assert fs.read_image(np.eye(3)[None]).tolist() == [[76, 150, 29]]


def test_orl_copy_is_intact(orl):
    assert orl.images.shape == (400, 112, 92)
    # A byte lost or gained would shear the rest of a photo, and leave a jump between two rows.
    jumps = np.abs(np.diff(orl.images.astype(int), axis=1)).mean(axis=(1, 2))
    assert jumps.max() < 13
