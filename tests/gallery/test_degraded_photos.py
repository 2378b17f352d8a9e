"""What two photos share because both are degraded is no evidence."""

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageFilter

import facespan as fs
from facespan.recognition.assignment import assign_rows

KNOWN, STRANGERS = range(28, 33), range(33, 40)
"""People whom the prior has not seen."""


def blur(pixels):
    return lambda image: image.filter(ImageFilter.GaussianBlur(pixels))


def add_mask(image):
    ImageDraw.Draw(image).polygon([(12, 68), (46, 62), (80, 68), (72, 104), (20, 104)], 200)
    return image


def pixelate(image):
    return image.reduce(3).resize(image.size, Image.NEAREST)


def add_fence(image):
    for x in range(-112, 92, 40):
        ImageDraw.Draw(image).line([(x, 0), (x + 112, 112), (x, 224)], 220, 1)
    return image


def add_ghost(image):
    return Image.blend(image, ImageChops.offset(image, 7, 5), 0.5)


@pytest.fixture
def shots(orl):
    def of(people, numbers, degrade=lambda image: image):
        return [
            degrade(Image.fromarray(orl.photos[person, n])) for person in people for n in numbers
        ]

    return of


def create_gallery(path, photos):
    gallery = fs.Gallery(path, cropped=True)
    gallery.enroll_all(zip(photos, np.repeat(KNOWN, 3), strict=True))
    return gallery


def identify_names(gallery, photos):
    return np.array([int(results[0].name or -1) for results in gallery.identify_all(photos)])


@pytest.mark.parametrize(
    "degrade, floor",
    [(blur(2.5), 0.7), (add_mask, 0.4), (pixelate, 0.3), (add_fence, 0.3)],
    ids="blur mask cells fence".split(),
)
@pytest.mark.slow
def test_impostors_degraded_like_the_gallery_are_rejected(either, shots, tmp_path, degrade, floor):
    known, strangers = shots(KNOWN, range(3), degrade), shots(STRANGERS, range(0, 10, 2), degrade)
    gallery = create_gallery(tmp_path / "g", known)
    assert np.sum(identify_names(gallery, strangers) >= 0) <= 1
    assert not any(fs.compare(known[0], stranger, cropped=True) for stranger in strangers[::3])
    actual = identify_names(gallery, shots(KNOWN, range(3, 6), degrade))
    assert np.all((actual == np.repeat(KNOWN, 3)) | (actual == -1))
    assert np.mean(actual >= 0) >= floor


@pytest.mark.slow
def test_compare_with_unseen_degradation(either, shots):
    first, second = (shots(range(28, 40), [number], add_ghost) for number in (0, 1))
    same = np.array([[fs.compare(a, b, cropped=True).match for a in first] for b in second])
    assert same.sum() - same.trace() <= 1
    assert same.trace() >= 4


@pytest.mark.parametrize("degrade", [blur(2.5), add_mask], ids=["blur", "mask"])
@pytest.mark.slow
def test_one_degraded_photo_attracts_no_impostors(either, shots, tmp_path, degrade):
    first, *rest = shots(KNOWN, range(3))
    gallery, strangers = (
        create_gallery(tmp_path / "g", [degrade(first), *rest]),
        shots(STRANGERS, range(5), degrade),
    )
    assert np.sum(identify_names(gallery, strangers) >= 0) <= 1
    assert not any(gallery.verify(str(KNOWN[0]), stranger) for stranger in strangers[::2])


@pytest.mark.parametrize("degrade, floor", [(blur(1), 0.8), (add_mask, 0.5)], ids=["soft", "mask"])
def test_blurred_and_masked_probes_are_identified(either, shots, tmp_path, degrade, floor):
    gallery = create_gallery(tmp_path / "g", shots(KNOWN, range(3)))
    actual = identify_names(gallery, shots(KNOWN, range(3, 8), degrade))
    assert np.mean(actual == np.repeat(KNOWN, 5)) >= floor
    assert np.all((actual == np.repeat(KNOWN, 5)) | (actual == -1))


def test_low_quality_face_is_rejected_with_a_reason(either, shots, tmp_path):
    gallery = create_gallery(tmp_path / "g", shots(KNOWN, range(3)))
    clean, soft, ruined = (shots(KNOWN[:1], [4], blur(pixels))[0] for pixels in (0, 2, 9))
    results = [gallery.identify(photo)[0] for photo in (clean, soft, ruined)]
    assert 1 >= results[0].quality > results[1].quality > results[2].quality >= 0
    assert results[2].status == "unknown" and "too blurred" in results[2].reason
    for answer in (gallery.verify(str(KNOWN[0]), ruined), fs.compare(ruined, ruined, cropped=True)):
        assert not answer and "too blurred" in answer.reason
    outcome = gallery.enroll(str(KNOWN[0]), [clean, ruined])
    assert outcome.added == {str(KNOWN[0]): 1} and outcome.errors[0].startswith(
        "photo 2: the face is too"
    )


def test_name_is_given_once_in_a_photo(pair, scene):
    enrolled, other = pair.identify(scene((4, 0, 120, 150, 1.2, 0), (4, 4, 340, 150, 1.2, 0)))
    assert (enrolled.name, other.name, other.candidate) == ("Bo", None, "Bo")
    assert "another face" in other.reason and other.stranger_rate < 0.01


def test_faces_are_assigned_together():
    assert assign_rows(np.array([[3.0, 2.5], [2.0, -1]])) == {0: 1, 1: 0}
    assert assign_rows(np.array([[3.0, -1], [2.0, -1], [-1, -1]])) == {0: 0}
    assert assign_rows(np.empty((2, 0))) == {}
