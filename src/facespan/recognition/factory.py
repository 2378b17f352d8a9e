"""Creating a model's face finder and encoder. A model of None is the built-in recognizer."""

from collections.abc import Sequence
from pkgutil import resolve_name

from facespan._core.embedding import has_only_embeddings
from facespan.detection.finder import FaceFinder
from facespan.detection.yunet import YuNetDetector
from facespan.embedding.base import Network
from facespan.io.sources import Photo
from facespan.models.store import Model
from facespan.recognition.base import Encoder
from facespan.recognition.embedding_encoder import EmbeddingEncoder
lazy from facespan.detection.hog import HogDetector


def create_network(model: Model) -> Network:
    return resolve_name(model.spec.network)(model)


def create_finder(
    model: Model | None, cropped: bool = False, min_face: int | None = None
) -> FaceFinder:
    model = model and model.verify_files()
    detector = YuNetDetector(model.detector) if model and model.detector else HogDetector()
    return FaceFinder(detector, create_network(model) if model else None, cropped, min_face)


def create_vector_finder(model: Model | None) -> FaceFinder:
    """Create a finder for embeddings alone, which need none of the model's files."""
    return FaceFinder(HogDetector(), create_network(model) if model else None)


def choose_finder(
    model: Model | None, photos: Sequence[Photo], cropped: bool, min_face: int | None
) -> FaceFinder:
    if has_only_embeddings(photos):
        return create_vector_finder(model)
    return create_finder(model, cropped, min_face)


def create_encoder(model: Model | None) -> Encoder:
    if model:
        return EmbeddingEncoder(create_network(model))
    from facespan.builtin.encoder import BuiltinEncoder

    return BuiltinEncoder()
