import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facespan as fs


def is_covered(image, box):
    return not np.ptp(np.asarray(image.crop((*box,)), int), axis=(0, 1)).any()


@pytest.mark.parametrize("angle", [0, 45, 90, 135, 180, 250])
def test_faces_are_covered_in_every_orientation(models, scene, angle):
    photo = scene((1, 3, 100, 160, 1.2, 0), (4, 3, 350, 160, 1.2, angle), (6, 0, 230, 40, 0.2, 0))
    result = fs.anonymize_image(photo)
    for box in [(72, 135, 128, 205), (322, 132, 378, 188), (226, 36, 234, 46)]:
        assert is_covered(result, box)
    assert result.getpixel((240, 310)) == (70, 70, 70)


def test_faces_across_tiles_are_covered(models, scene):
    faces = [(1, 3, 1216, 200, 3, 0), (4, 3, 1280, 600, 0.4, 0), (6, 3, 1152, 600, 0.4, 0)]
    result = fs.anonymize_image(scene(*faces, size=(1700, 700)))
    for _, _, x, y, zoom, _ in faces:
        assert is_covered(result, np.rint([x, y, x, y] + zoom * np.array([-25, -15, 25, 35])))


def test_only_kept_people_stay_visible(cli, models, portrait, scene):
    gallery = fs.Gallery("g")
    gallery.enroll_all(
        (portrait(p, n), name) for p, name in ((1, "Ada"), (4, "Bo")) for n in (0, 1)
    )
    photo = scene((1, 3, 100, 160, 1.2, 0), (4, 3, 215, 160, 1.2, 0), (6, 3, 400, 160, 1.2, 0))
    photo.save("party.png")
    arguments = "anonymize", "party.png", "--output", "out", "--gallery", "g", "--keep"
    (row,) = cli(*arguments, "ada", "--format", "json").rows
    assert (row["copy"], row["kept"]) == (str(Path("out/party.png")), ["Ada"])
    (result,) = gallery.identify(row["copy"])
    assert result.name == "Ada"
    box = fs.find_faces(photo)[0].box
    assert Image.open(row["copy"]).convert("L").crop(box).tobytes() == photo.crop(box).tobytes()
    assert "nearest names" in cli(*arguments, "Adda", status=2).err
    assert (
        "--gallery" in cli("anonymize", "party.png", "--output", "o", "--keep", "A", status=2).err
    )


def test_copy_has_no_metadata_or_further_pages(cli, models, portrait):
    exif = Image.Exif()
    exif[0x010E], exif[0x0112] = "secret", 6
    portrait(4, 0).save(thumbnail := io.BytesIO(), "JPEG")
    image = portrait(1, 0).crop((0, 0, 200, 180))
    image.save("a.jpg", exif=exif, comment="secret", xmp=b"secret")
    Path("a.jpg").write_bytes(original := Path("a.jpg").read_bytes() + thumbnail.getvalue())
    image.save("b.tif", save_all=True, append_images=[portrait(4, 0)], description="secret")
    Path("c.jpg").write_bytes(b"broken")
    assert "c.jpg" in cli("anonymize", "a.jpg", "b.tif", "c.jpg", "--output", ".", status=2).err
    assert Path("a.jpg").read_bytes() == original
    assert Image.open("a-2.jpg").size == (180, 200)
    for name in ("a-2.jpg", "b.png"):
        content = Path(name).read_bytes()
        assert b"secret" not in content and b"\xff\xd8\xff" not in content[2:]
        assert fs.find_faces(name) == []


def test_builtin_detector_is_never_used(portrait):
    with pytest.raises(fs.InputError, match="YuNet"):
        fs.anonymize_image(portrait(1, 0))


def test_api_anonymizes(serve, album):
    content = (album([1], [0]) / "1-0.jpg").read_bytes()
    assert fs.find_faces(serve().call("anonymize", data=content).content) == []
