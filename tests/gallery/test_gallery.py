import unicodedata

import numpy as np
import pytest

import facespan as fs
from facespan.recognition.calibration.tail import Tail


def create_gallery(path, orl, people, photos, **settings):
    gallery = fs.Gallery(path, cropped=True, **settings)
    gallery.enroll_all((orl.photos[p, n], str(p)) for p in people for n in range(photos))
    return gallery


def list_names(gallery, photos):
    actual = gallery.identify_all([*photos.reshape(-1, 112, 92)])
    return np.array([int(results[0].name or -1) for results in actual])


@pytest.fixture(scope="module")
def thirty(orl, tmp_path_factory):
    return create_gallery(tmp_path_factory.mktemp("thirty") / "g", orl, range(30), 5)


@pytest.mark.slow
def test_identify_accepts_clients_and_rejects_impostors(thirty, orl):
    assert np.mean(list_names(thirty, orl.photos[:30, 5:]) == np.arange(30).repeat(5)) >= 0.93
    assert np.mean(list_names(thirty, orl.photos[30:]) >= 0) <= 0.02
    assert thirty.info().recognition_rate > 0.8


def test_stranger_rate_sets_the_threshold(thirty, orl):
    lax = fs.Gallery(thirty.path, stranger_rate=0.3)
    results = [actual[0] for actual in lax.identify_all([*orl.images[300:]])]
    assert all((result.status == "match") == (result.stranger_rate <= 0.3) for result in results)
    assert 0.03 < np.mean([result.status == "match" for result in results]) < 0.45


def test_verify(thirty, orl):
    claim = thirty.verify("3", orl.photos[3, 7])
    assert claim and claim.score == pytest.approx(
        thirty.identify(orl.photos[3, 7])[0].score, abs=1e-3
    )
    assert not any(thirty.verify("3", photo) for photo in orl.photos[4:, 7])


@pytest.mark.parametrize("people, photos", [(1, 1), (1, 5), (2, 1), (5, 2), (8, 1), (15, 1)])
@pytest.mark.slow
def test_small_gallery_rejects_impostors(orl, tmp_path, people, photos):
    gallery = create_gallery(tmp_path / "g", orl, range(10, 10 + people), photos)
    assert np.mean(list_names(gallery, orl.photos[25:]) >= 0) <= 0.02
    actual, truth = (
        list_names(gallery, orl.photos[10 : 10 + people, 5:]),
        np.arange(10, 10 + people).repeat(5),
    )
    assert np.mean(actual == truth) >= (0.9 if photos == 5 else 0.6)
    assert np.all((actual == truth) | (actual == -1))


def test_blank_images_and_noise_get_no_name(thirty, orl, tmp_path, rng):
    ramp = np.indices((112, 92))[1] * 2.0
    junk = np.array(
        [ramp * 0, ramp * 0 + 200, ramp, *rng.integers(0, 255, (20, 112, 92))], np.uint8
    )
    for gallery in (thirty, create_gallery(tmp_path / "g", orl, [0], 3)):
        assert (list_names(gallery, junk) == -1).all()


def test_compare(orl):
    same = fs.compare(orl.photos[1, 0], orl.photos[1, 4], cropped=True)
    assert same.match and same.stranger_rate < 0.001
    assert fs.compare(orl.photos[1, 4], orl.photos[1, 0], cropped=True).score == same.score
    assert not any(fs.compare(orl.photos[1, 0], other, cropped=True) for other in orl.photos[2:, 0])


def test_classical_method_works_or_reports_an_error(orl, tmp_path):
    with pytest.raises(fs.InputError, match="at least 8 people"):
        create_gallery(tmp_path / "g", orl, range(3), 3, method="cskda")
    assert not (tmp_path / "g").exists()
    gallery = create_gallery(tmp_path / "g", orl, range(8), 4, method="cskda", stranger_rate=0.1)
    assert np.mean(list_names(gallery, orl.photos[:8, 4:]) == np.arange(8).repeat(6)) > 0.5
    assert gallery.info().held_out_people == 8
    gallery.remove("7")
    assert "at least 8 people" in gallery.info().problem


def test_duplicate_is_stored_once_and_rejected_under_another_name(orl, tmp_path):
    gallery = create_gallery(tmp_path / "g", orl, [0], 2)
    outcome = gallery.enroll("0", orl.photos[0, [1, 2, 2]])
    assert outcome.added == {"0": 1}
    assert len(outcome.notes) == 2
    with pytest.raises(fs.InputError, match="both '0' and 'b'"):
        gallery.enroll("b", [orl.photos[5, 0], orl.photos[0, 0]])
    assert gallery.info().people == {"0": 3}


@pytest.mark.parametrize("people", [2, 12])
def test_enroll_warns_on_photo_of_another_client(orl, tmp_path, people):
    gallery = create_gallery(tmp_path / "g", orl, range(people), 4)
    (note,) = gallery.enroll("0", [orl.photos[0, 6], orl.photos[1, 4]]).notes
    assert note == "photo 2: enrolled as '0', but looks more like '1'"


def test_names(orl, tmp_path):
    gallery = fs.Gallery(tmp_path / "g", cropped=True)
    typed = ["Zoë", "007", "x'); DROP TABLE people;--", "李 明"]
    gallery.enroll_all(zip(orl.photos[:4, 0], typed, strict=True))
    gallery.enroll(unicodedata.normalize("NFD", "Zoë"), orl.photos[0, 1])
    assert gallery.info().people == dict(zip(typed, [2, 1, 1, 1], strict=True))
    with pytest.raises(fs.InputError, match="nearest names are 'Zoë'"):
        gallery.remove("007", "zoe")
    with pytest.raises(fs.InputError, match="printable"):
        gallery.enroll("\x1b[2J", orl.photos[9, 0])
    assert len(gallery.info().people) == 4


def test_incremental_enrollment_matches_batch(orl, tmp_path):
    grown, fresh = (
        create_gallery(tmp_path / name, orl, range(n), 2) for name, n in (("a", 9), ("b", 10))
    )
    grown.enroll("9", orl.photos[9, :2])
    probes = [*orl.photos[8:12, 4]]
    assert [*grown.identify_all(probes)] == [*fresh.identify_all(probes)]


def test_tail_rate_holds_on_new_scores(rng):
    def real_rate(people):
        seen = rng.normal(size=(people, 20)).max(axis=1)
        tail = Tail.fit(seen, np.arange(people), np.median(seen))
        assert tail.get_rate(tail.get_threshold(0.01, 3), 3) == pytest.approx(0.01)
        return np.mean(unseen >= tail.get_threshold(0.01))

    unseen = rng.normal(size=(20000, 20)).max(axis=1)
    for people in (8, 30, 300):
        assert 0.001 < np.mean([real_rate(people) for _ in range(200)]) < 0.015


def test_identify_all_accepts_single_and_unreadable_photos(thirty, orl):
    assert len(list(thirty.identify_all(orl.photos[0, 0]))) == 1
    actual = thirty.identify_all([np.full((9, 9), np.nan), orl.photos[0, 0]])
    assert [results[0].status for results in actual] == ["unreadable", "match"]


def test_only_a_match_is_true(pair, portrait):
    photos = portrait(1, 5), portrait(20, 0), np.zeros((200, 200), np.uint8), b"no image"
    assert {result.status: bool(result) for (result,) in pair.identify_all(photos)} == {
        "match": True,
        "unknown": False,
        "no-face": False,
        "unreadable": False,
    }


@pytest.mark.parametrize("path", [":memory:", "file::memory:?cache=shared"])
def test_in_memory_paths_are_rejected(path):
    with pytest.raises(fs.InputError, match="always a file"):
        fs.Gallery(path)
