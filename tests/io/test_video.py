import io
from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest

import facespan as fs
from facespan.io import video
from facespan.io.sources import buffer_source

av = pytest.importorskip("av")
built_in = pytest.mark.parametrize("either", ["built-in"], indirect=True)

ADA, BO, STRANGER = 1, 4, 20


@pytest.fixture
def film(scene):
    """Ten frames a second. Each shot lasts 1.2 seconds, and shows its people from the left."""

    def make(*shots, form="mp4", store=lambda picture: picture, prepare=None, **options):
        file = io.BytesIO()
        with av.open(file, "w", form, **options) as container:
            stream = container.add_stream("mpeg4", 10, {"g": "4"}, bit_rate=2_000_000)
            codec = stream.codec_context
            codec.width, codec.height = store(scene(size=(320, 160))).size
            if prepare:
                prepare(stream)
            for number, people in enumerate(shot for shot in shots for _ in range(12)):
                faces = (
                    (person, 4, 70 + 130 * index + number, 80, 1, 0)
                    for index, person in enumerate(people)
                )
                picture = store(scene(*faces, size=(320, 160))).convert("RGB")
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
            container.mux(stream.encode())
        return file.getvalue()

    return make


def list_names(results):
    return [result.name or result.status for result in results]


@pytest.mark.parametrize(
    ("codec", "form", "options"),
    [
        ("libx264", "mp4", {"x264-params": "bframes=3:b-adapt=0"}),
        ("libx264", "mpegts", {"x264-params": "bframes=7:b-adapt=0"}),
        ("mpeg2video", "matroska", {"bf": "2"}),
    ],
)
def test_skipping_b_frames_changes_no_sample(codec, form, options, rng, monkeypatch):
    backdrop, file = rng.integers(0, 256, (48, 64, 3), np.uint8), io.BytesIO()
    with av.open(file, "w", form) as container:
        stream = container.add_stream(codec, 25, options, width=64, height=48)
        for number in range(57):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(backdrop, number, 1))))
        container.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode()]
    monkeypatch.setattr(video, "check_size", check_size := Mock())  # It sees each decoded frame.
    frames = [*video.Video(buffer_source(file.getvalue()), 0.4)]
    indices = [0, 10, 20, 30, 40, 50, 56]
    assert [frame.seconds for frame in frames] == pytest.approx(np.divide(indices, 25))
    assert np.array_equal([frame.pixels for frame in frames], np.array(expected)[indices])
    assert check_size.call_count < 45


def test_appearances_have_names_and_times(cli, pair, film, tmp_path):
    (tmp_path / "clip.mp4").write_bytes(film([ADA], [BO], [STRANGER]))
    rows = cli("identify", "g", "clip.mp4", "--format", "json").rows
    assert [row["name"] for row in rows] == ["Ада", "Bo", None]
    spans = [(row["start"], row["end"]) for row in rows]
    np.testing.assert_allclose(spans, [(0, 1.1), (1.2, 2.3), (2.4, 3.5)], atol=0.4)


@built_in
def test_name_is_given_once_in_a_frame(pair, film):
    assert sorted(list_names(fs.identify_video(pair, film([BO, BO])))) == ["Bo", "unknown"]


@pytest.mark.parametrize("turn, mirrored", [(90, False), (180, False), (0, True), (270, True)])
def test_display_matrix_is_applied(film, scene, turn, mirrored):
    def store(picture):
        return (picture.transpose(0) if mirrored else picture).rotate(-turn, expand=True)

    content = film(
        [ADA], store=store, prepare=lambda s: s.set_display_rotation(turn, hflip=mirrored)
    )
    frame = next(iter(video.Video(buffer_source(content), 1)))
    assert (
        np.abs(
            frame.pixels[..., 1] - np.float32(scene((ADA, 4, 70, 80, 1, 0), size=(320, 160)))
        ).mean()
        < 3
    )


@built_in
def test_pixels_that_are_not_square(pair, film):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    content = film([ADA, BO], store=lambda picture: picture.resize((160, 160)), prepare=widen)
    assert list_names(fs.identify_video(pair, content)) == ["Ада", "Bo"]


@built_in
@pytest.mark.parametrize(
    "form, name", [("mpegts", "a.m2ts"), ("mpegts", "a.ts"), ("matroska", "a")]
)
@pytest.mark.slow
def test_video_is_detected_by_content(cli, pair, film, tmp_path, form, name):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(content := film([BO], form=form))
    (tmp_path / "in/code.ts").write_text("Greet(name: string)\n" * 99)
    for source in ("in", "-"):
        assert [
            row["name"]
            for row in cli("identify", "g", source, "--format", "json", stdin=content).rows
        ] == ["Bo"]


@built_in
def test_timestamps_that_restart(pair, film):
    results = fs.identify_video(
        pair, b"".join(film([person], form="mpegts") for person in (ADA, BO, STRANGER))
    )
    assert list_names(results)[:3] == ["Ада", "Bo", "unknown"]
    assert results[2].start == pytest.approx(2.4, abs=0.4)


@built_in
def test_metadata_that_is_not_utf_8(pair, film):
    content = film(
        [BO], form="avi", prepare=lambda stream: stream.container.metadata.update(title="Zoe")
    )
    assert list_names(fs.identify_video(pair, content.replace(b"Zoe\0", b"Zo\xeb\0"))) == ["Bo"]


@built_in
@pytest.mark.parametrize("form", ["matroska", "avi"])
@pytest.mark.slow
def test_truncated_file(pair, film, form):
    content = film([ADA], [ADA], [BO], [BO], [BO], form=form)
    assert list_names(fs.identify_video(pair, content)) == ["Ада", "Bo"]
    results = fs.identify_video(pair, content[: len(content) // 3])
    assert list_names(results) == ["Ада", "unreadable"] and "cut short" in results[1].error


@built_in
def test_corrupt_packets(cli, pair, film, tmp_path):
    content = bytearray(film([ADA], [], [BO]))
    with av.open(io.BytesIO(content)) as container:
        for packet in [*container.demux()][16:19]:
            content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    (tmp_path / "clip.mp4").write_bytes(content)
    result = cli("identify", "g", "clip.mp4", "--format", "json", status=2)
    assert [row["name"] for row in result.rows] == ["Ада", "Bo", None] and "damaged" in result.err


@built_in
def test_broken_or_overlong_video_is_unreadable(cli, pair, film, tmp_path, monkeypatch):
    (tmp_path / "clip.mp4").write_text("not a video")
    (row,) = cli("identify", "g", "clip.mp4", "--format", "json", status=2).rows
    assert row["status"] == "unreadable"
    monkeypatch.setattr(video, "MAX_FRAMES", 5)
    with pytest.raises(fs.InputError, match="limit of 5 frames"):
        fs.identify_video(pair, film([BO]))
