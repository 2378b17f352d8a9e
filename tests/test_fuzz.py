"""Damaged files are read or refused with a reason, within caps on memory and time."""

import io
from contextlib import suppress

import pytest
import requests
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import facespan as fs
from facespan.io.photos import Header
from facespan.io.regions import Region, Regions
from facespan.models.dlib_weights import read_convolutions
from facespan.models.registry import DLIB_RESNET, SFACE, YUNET

pytestmark = [pytest.mark.usefixtures("capped"), pytest.mark.filterwarnings("ignore:::PIL")]

EDITS = st.lists(
    st.tuples(
        st.integers(0, 99) | st.integers(0, 2**20),  # Headers are where sizes are stated.
        st.integers(0, 4) | st.just(2**20),
        st.binary(max_size=4) | st.sampled_from([b"\xff\xff\xff\x7f", b"<", b'"', b"-1", b"nan"]),
    ),
    min_size=1,
    max_size=4,
)
HEADER = Header(200, 100, 6, b"")


def mutate_bytes(examples):
    chosen = settings(max_examples=examples, suppress_health_check=[*HealthCheck])
    return lambda test: chosen(given(edits=EDITS)(test))


def edited(content, edits):
    """Each edit replaces so many bytes, from a place, by others."""
    for place, count, new in edits:
        place %= len(content) or 1
        content = content[:place] + new + content[place + count :]
    return content


def saved(image, kind):
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.fixture
def face(orl):
    return Image.fromarray(orl.photos[0, 0, ::3, ::3])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM"])
@mutate_bytes(40)
def test_photos(face, kind, edits):
    try:
        assert fs.read_image(edited(saved(face, kind), edits)).ndim == 2
    except fs.InputError as error:
        assert "memory" not in str(error).removeprefix("the photo in memory")


@mutate_bytes(300)
def test_xmp(edits):
    ours = [Region("Zoë", (10, 20, 50, 70))]
    content = edited(Regions(b"", HEADER, "theirs").replace_ours(ours), edits)
    try:
        regions = Regions(content, HEADER, "ours")
        before, written = regions.list_foreign(), regions.replace_ours(ours)
    except fs.InputError:
        return  # Refusing the input is fine. What we write must be readable.
    after = Regions(written or content, HEADER, "ours")
    assert after.list_foreign() == before and after.has_ours()


@mutate_bytes(20)
def test_changed_model_file_is_never_parsed(sface_directory, tmp_path_factory, face, edits):
    folder, whole = tmp_path_factory.mktemp("models"), (sface_directory / YUNET.name).read_bytes()
    (folder / SFACE.name).symlink_to(sface_directory / SFACE.name)
    (folder / YUNET.name).write_bytes(content := edited(whole, edits))
    if content != whole:
        with pytest.raises(fs.InputError, match="damaged, or not the pretrained model"):
            fs.find_faces(face, model=folder)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@mutate_bytes(100)
def test_model_reader_stays_within_the_file(dlib_directory, edits):
    whole = (dlib_directory / DLIB_RESNET.name).read_bytes()[:400_000]
    content = edited(whole[whole.index(b"\x01\x05con_") :], edits)
    with suppress(ValueError, IndexError, OverflowError, TypeError):
        assert sum(layer.weights.nbytes for layer in read_convolutions(content)) <= len(content)


@pytest.fixture
def server(serve, orl, tmp_path):
    fs.Gallery(tmp_path / "g", cropped=True).enroll("Ada", orl.photos[0, :2])
    return serve()


@mutate_bytes(60)
def test_uploads(server, face, edits):
    token = {"Authorization": "Bearer t0ken"}
    photo = {"photo": ("a.png", saved(face, "PNG"))}
    body = requests.Request("POST", server.url, files=photo, data={"name": "Ada"}).prepare().body
    boundary = body.split()[0][2:]
    form = {"Content-Type": "multipart/form-data; boundary=edge"}
    for call, content, headers in [
        ("verify", body.replace(boundary, b"edge"), form),
        ("identify", saved(face, "JPEG"), {}),
        ("rename", b'{"old": "Nobody", "new": "Bo"}', {"Content-Type": "application/json"}),
    ]:
        url = f"{server.url}/api/{call}"
        answer = requests.post(url, edited(content, edits), headers=token | headers)
        assert answer.status_code == 200 or (answer.status_code == 400 and answer.json()["error"])
