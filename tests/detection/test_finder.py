from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import facespan as fs
from facespan._core.geometry import OrientedBox
from facespan.detection import yunet
from facespan.detection.hog import HogDetector
from facespan.detection.search import Search, _zoom_image


def get_center(box):
    return np.reshape(box, (2, 2)).mean(axis=0)


@pytest.mark.parametrize("angle", [-25, -10, 18, 25])
def test_tilt_is_corrected(scene, angle, either):
    differences, correlations = [], []
    for person in range(5):
        (level,), (tilted,) = (
            fs.find_faces(scene((person, 0, 240, 160, 1.3, by))) for by in (0, angle)
        )
        differences.append(tilted.tilt - level.tilt)
        correlations.append(np.corrcoef(level.crop.ravel(), tilted.crop.ravel())[0, 1])
    # YuNet underestimates the tilt, which SFace tolerates.
    tolerance, correlation = (3, 0.9) if either == "built-in" else (6, 0.8)
    assert np.median(differences) == pytest.approx(angle, abs=tolerance)
    assert np.median(correlations) > correlation


def test_several_faces_down_to_forty_pixels(scene, either):
    picture = scene((0, 0, 70, 90, 0.52, 0), (4, 0, 300, 180, 2, 0))
    small, large = fs.find_faces(picture)
    assert small.box[2] - small.box[0] < 46
    assert get_center(small.box) == pytest.approx((70, 96), abs=8)
    (only,) = fs.find_faces(picture, min_face=110)
    assert only.box == pytest.approx(large.box, abs=8)


def test_small_faces_in_a_large_photo(scene, models, tmp_path):
    faces = [(person, 0, 400 + 600 * person, 1500, 1, 0) for person in range(6)]
    scene(*faces, size=(4000, 3000)).save(tmp_path / "class.jpg")
    boxes = np.array([face.box for face in fs.find_faces(tmp_path / "class.jpg")])
    offsets = (boxes[:, :1] + boxes[:, 2:3]) / 2 - [face[2] for face in faces]
    # At the limit, a head without a body is sometimes missed.
    assert len(boxes) >= 5 and np.abs(offsets).min(axis=1).max() < 10
    assert (boxes[:, 2] - boxes[:, 0]).max() < 85


@pytest.mark.parametrize("side", [48, 150, 700, 2500])
def test_face_that_fills_the_frame(orl, models, side):
    for person in (1, 4, 6):
        photo = Image.fromarray(orl.photos[person, 0, 22:, 3:-3]).resize((side, side))
        (face,) = fs.find_faces(photo)
        assert face.width > 0.8 * side and abs(face.tilt) < 15


def test_boxes_are_in_the_upright_full_size_photo(scene, tmp_path, either):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = scene((0, 0, 900, 2500, 8, 0), size=(3300, 3600))
    picture.rotate(90, expand=True).save(tmp_path / "phone.jpg", exif=exif)
    (face,) = fs.find_faces(tmp_path / "phone.jpg")
    assert face.box == pytest.approx(fs.find_faces(picture)[0].box, abs=25)
    assert get_center(face.box) == pytest.approx((900, 2600), abs=90)


def test_empty_photo_has_no_detections(rng, either):
    for photo in (np.zeros((200, 200)), rng.random((300, 300)), np.ones((1, 1)), np.ones((2, 900))):
        assert fs.find_faces(photo) == []


def test_group_photo_is_named_and_annotated_without_overwriting(cli, pair, scene, tmp_path):
    scene((1, 4, 90, 150, 1.1, 12), (20, 0, 240, 150, 1.1, 0), (4, 4, 390, 170, 1.4, -8)).save(
        "group.png"
    )
    before = (tmp_path / "group.png").read_bytes()
    rows = cli("identify", "g", "group.png", "--annotate", ".", "--format", "json").rows
    assert [row["name"] for row in rows] == ["Ада", None, "Bo"]
    assert (tmp_path / "group.png").read_bytes() == before
    red, green, _ = Image.open("group-2.png").getpixel(tuple(rows[0]["box"][:2]))
    assert green > red + 50


def test_enroll_rejects_ambiguous_subject(pair, scene):
    with pytest.raises(fs.InputError, match="2 faces"):
        pair.enroll("Cy", scene((6, 0, 120, 150, 1.2, 0), (9, 0, 340, 150, 1.1, 0)))
    assert pair.enroll("Cy", scene((6, 0, 140, 160, 2.2, 0), (9, 0, 380, 150, 0.8, 0))).added == {
        "Cy": 1
    }
    assert pair.verify("Cy", scene((6, 0, 140, 160, 1.5, 5)))


def test_missing_face_raises_except_in_identify(cli, pair):
    Image.new("L", (90, 90), 128).save("blank.png")
    assert cli("identify", "g", "blank.png", "--format", "json").rows[0]["status"] == "no-face"
    assert "no face" in cli("verify", "g", "Bo", "blank.png", status=2).err
    assert "no face" in cli("compare", "blank.png", "blank.png", status=2).err
    assert "--cropped" in cli("enroll", "new", "blank.png", "--name", "Cy", status=2).err


def test_truncated_face_is_not_the_subject(pair, scene):
    assert pair.verify(
        "Bo", scene((4, 4, 125, 125, 1.2, 0), (6, 0, 222, 110, 1.1, 0), size=(250, 250))
    )


def test_close_up_is_enrolled_beside_a_head_at_the_edge(models, scene, tmp_path):
    pair = fs.Gallery(tmp_path / "g")
    photo = scene((6, 0, 56, 120, 1.25, 0), (9, 0, 170, 165, 1.75, 0), size=(350, 350))
    assert len(pair.faces(photo)) == 2 and pair.enroll("Di", photo).added == {"Di": 1}
    assert pair.verify("Di", scene((9, 0, 170, 165, 1.5, 5)))


def test_one_face_of_a_group_can_be_enrolled(cli, pair, scene, portrait):
    scene((6, 0, 120, 150, 1.2, 0), (9, 0, 340, 150, 1.1, 0)).save("two.png")
    assert "--face" in cli("enroll", "g", "two.png", "--name", "Cy", status=2).err
    assert "no face 3" in cli("enroll", "g", "two.png", "--name", "Cy", "--face", 3, status=2).err
    cli("enroll", "g", "two.png", "--name", "Di", "--face", 2)
    pair.enroll("Cy", fs.find_faces("two.png")[0])
    assert [result.name for result in pair.identify("two.png")] == ["Cy", "Di"]
    assert [photo.path for photo in pair.photos("Cy")] == ["two.png"]


@pytest.mark.parametrize("turn", [90, 180, 270])
def test_rotated_photo(pair, scene, turn):
    upright = scene((4, 4, 150, 120, 1.5, 0), size=(420, 260))
    mark = Image.new("L", upright.size)
    mark.paste(255, fs.find_faces(upright)[0].box)
    turned = upright.rotate(turn, expand=True)
    (result,) = pair.identify(turned)
    assert result.name == "Bo"
    assert result.box == pytest.approx(mark.rotate(turn, expand=True).getbbox(), abs=12)
    assert (
        np.corrcoef(*(fs.find_faces(item)[0].crop.ravel() for item in (upright, turned)))[0, 1]
        > 0.9
    )


def test_upright_faces_skip_the_rotation_search(portrait, monkeypatch):
    looked = []
    candidates = HogDetector.propose
    monkeypatch.setattr(
        HogDetector,
        "propose",
        lambda self, image: looked.append(image.size) or candidates(self, image),
    )
    fs.find_faces(portrait(1, 0))
    assert len(looked) == 1
    fs.find_faces(np.zeros((200, 200)))
    whole, *turned = np.prod(looked[1:], axis=1)
    assert len(turned) == 3 and sum(turned) < 0.55 * whole


def test_low_contrast_photo(pair, portrait):
    assert pair.identify(portrait(4, 4).point(lambda value: 100 + value // 10))[0].name == "Bo"


def test_query_selects_the_centered_face(pair, scene):
    photo = scene((6, 0, 285, 70, 1.25, 0), (4, 4, 170, 165, 1.75, 0), size=(350, 350))
    assert pair.verify("Bo", photo) and not pair.verify("Ада", photo)
    with pytest.raises(fs.InputError, match="none is clearly the subject"):
        pair.enroll("Bo", photo)


@pytest.mark.parametrize(
    "faces, kept",
    [([(90, -0.2)], [90]), ([(40, -0.2)], []), ([(90, -0.2), (40, 0.1)], [40])],
    ids=["large", "small", "beside another"],
)
def test_low_confidence_face_must_be_large_and_alone(faces, kept):
    poses = [
        OrientedBox(60 + 120 * index, 100, width, 0, sure)
        for index, (width, sure) in enumerate(faces)
    ]
    detector = SimpleNamespace(
        mode="L",
        upright_confidence=1,
        rotated_zoom=0.4,
        propose=lambda image: poses * (image.size == (240, 200)),
        refine=lambda image, candidate: next(p for p in poses if p.width == candidate.width),
    )
    actual = Search(detector, Image.new("L", (240, 200)), 1).detect_faces()
    assert [item.width for item in actual] == kept


@pytest.mark.parametrize("zoom", [0.07, 0.25, 0.39, 0.625, 1.6])
def test_zoom_keeps_coordinates(zoom):
    ramp = Image.fromarray(np.tile(np.arange(1003, dtype=np.float32) + 0.5, (100, 1)))
    row = np.asarray(_zoom_image(ramp, zoom))[0]
    centers = (np.arange(len(row)) + 0.5) * ramp.width / len(row)
    assert len(row) == round(zoom * ramp.width)
    assert np.abs(row - centers).max() * zoom < 0.5


@pytest.mark.parametrize("angle", [-30, 20])
def test_landmarks_from_a_mirrored_view_keep_their_sides(models, scene, angle, monkeypatch):
    level = scene((1, 4, 150, 150, 1.5, 0), size=(300, 300))
    (expected,) = fs.find_faces(level)
    monkeypatch.setattr(yunet, "_is_turned", lambda box: True)  # Only profiles are mirrored.
    (face,) = fs.find_faces(level.rotate(-angle, Image.BICUBIC))
    expected_points, points = (np.dot(f.landmarks, [1, 1j]) - 150 - 150j for f in (expected, face))
    errors = np.abs(points - expected_points * np.exp(1j * np.radians(angle)))
    assert errors.max() < 0.05 * expected.width
