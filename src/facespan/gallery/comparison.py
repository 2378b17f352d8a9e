"""Two photos, with no gallery."""

from dataclasses import replace

from facespan._core.embedding import infer_model
from facespan._core.errors import InputError
from facespan.detection.subjects import find_subject
from facespan.gallery.decisions import verify_claim
from facespan.gallery.results import Verification
from facespan.io.sources import Photo, buffer_source, get_path, get_title
from facespan.models.store import StrPath
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.factory import choose_finder, create_encoder
from facespan.recognition.methods import DEFAULT, has_prior
from facespan.storage.settings import Settings


def compare(
    a: Photo,
    b: Photo,
    *,
    cropped: bool = False,
    method: str = DEFAULT,
    false_accept_rate: float = Settings.false_accept_rate,
    model: StrPath | None = None,
    min_face: int | None = None,
) -> Verification:
    """Are these two photos of the same person? The order does not matter; `box` is in `b`.

    `method` is "default", which uses a pretrained model if one is there, or "built-in".
    `model` is as for `Gallery`; for an `Embedding`, it is by default the embedding's.

    Parameters
    ----------
    a : path, bytes, binary file, image, array, Face or Embedding
    b : path, bytes, binary file, image, array, Face or Embedding
    cropped : bool, default False
        Each image is already one face.
    method : str
    false_accept_rate : float, default Settings.false_accept_rate
        The fraction of false claims that may pass.
    model : str or path, optional
    min_face : int, optional
        The width in pixels of the smallest face to look for.
    """
    asked = {"cropped": cropped, "method": method, "false_accept_rate": false_accept_rate}
    model = model or infer_model([a, b])
    settings = Settings.from_overrides(asked | ({"model": model} if model else {}))
    if not has_prior(method):
        raise InputError(f"The method {method} needs a gallery; compare with default or built-in")
    opened = settings.locate_model()
    finder, encoder = choose_finder(opened, [a, b], cropped, min_face), create_encoder(opened)
    photos = {"the first photo": buffer_source(a), "the second photo": buffer_source(b)}
    faces = [find_subject(finder, photo, name, by_framing=True) for name, photo in photos.items()]
    probes = encoder.encode(faces)
    score, poorer = encoder.score_pair(*probes), int(probes[1].quality < probes[0].quality)
    calibration = Calibration.from_statistics(encoder.statistics)
    result = verify_claim(probes[poorer], score, calibration, settings)
    name, photo = [*photos.items()][poorer]
    reason = result.reason and f"{get_title(photo, name)}: {result.reason}"
    return replace(result, path=get_path(b), box=faces[1].known_box, reason=reason)
