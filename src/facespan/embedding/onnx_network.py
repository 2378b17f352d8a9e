"""A user's own ONNX network in ArcFace's convention."""

from functools import cache
from typing import Any

import numpy as np

from facespan._core.errors import InputError
from facespan.embedding.arcface import CHIP_SIDE, ArcFaceNetwork, normalize_pixels
from facespan.embedding.base import NetworkOutput
from facespan.models.runtime import (
    Graph,
    Session,
    accept_pixels,
    import_openvino,
    list_layers,
    read_graph,
)
from facespan.models.store import ModelFile

_INPUT_SHAPE = [1, 3, CHIP_SIDE, CHIP_SIDE]
_MIN_DIMENSION, _MAX_DIMENSION = 16, 4096
_DESCRIBED_SIDE = CHIP_SIDE // 4
"""The activations are those of the last convolution whose input maps have at least this side."""


class OnnxNetwork(ArcFaceNetwork):
    def run(self, chip: np.ndarray) -> NetworkOutput:
        return NetworkOutput(*_get_session(self.model.files[0]).run(chip))


@cache
def _get_session(file: ModelFile) -> Session:
    return Session(f"{file.sha256} onnx", lambda: _build_graph(file))


def _build_graph(file: ModelFile) -> Graph:
    graph, ops = _read_network(file), import_openvino().opset13
    embedding = ops.reshape(graph.get_results()[0].input_value(0), [1, -1], False).output(0)
    # An attention matrix can have the shape of a map, but its mean is the same for every face.
    convolutions = (node for node in list_layers(graph) if "Convolution" in node.get_type_name())
    inputs = (layer.input_value(0) for layer in convolutions)
    early_maps = [maps for maps in inputs if _is_early_map([*maps.get_partial_shape()])]
    # A transformer has no such maps, so its embedding describes the photo's condition too.
    activations = ops.reduce_mean(early_maps[-1], [2, 3]).output(0) if early_maps else embedding
    (pixels,) = graph.get_parameters()
    consumers = pixels.output(0).get_target_inputs()
    if not any(_is_centering(consumer.get_node()) for consumer in consumers):
        normalized = normalize_pixels(pixels).output(0)
        for consumer in consumers:
            consumer.replace_source_output(normalized)
    return accept_pixels(import_openvino().Model([embedding, activations], [pixels]))


def _read_network(file: ModelFile) -> Graph:
    try:
        graph = read_graph(file)
    except Exception:  # OpenVINO's failures share no narrower base class.
        raise InputError(
            f"{file.path}: not an ONNX network that OpenVINO can read, with its weights inside"
        ) from None
    shapes = ", ".join(str(port.get_partial_shape()) for port in graph.inputs)
    try:
        (port,) = graph.inputs
        if not port.get_partial_shape().compatible(import_openvino().PartialShape(_INPUT_SHAPE)):
            raise ValueError
        graph.reshape(_INPUT_SHAPE)
    except RuntimeError, ValueError:
        raise InputError(
            f"{file.path}: expected a network that takes one input of shape {_INPUT_SHAPE}, "
            f"as in ArcFace's convention; its inputs are {shapes}"
        ) from None
    shape = graph.output(0).get_partial_shape()
    if shape.is_dynamic or not _MIN_DIMENSION <= np.prod(shape.to_shape()) <= _MAX_DIMENSION:
        raise InputError(
            f"{file.path}: expected an embedding of {_MIN_DIMENSION} to {_MAX_DIMENSION} numbers "
            f"as the first output, got the shape {shape}"
        )
    return graph


def _is_early_map(shape: list[Any]) -> bool:
    if len(shape) != 4 or any(length.is_dynamic for length in shape):
        return False
    _, channels, rows, columns = (length.get_length() for length in shape)
    return channels > 3 and rows == columns >= _DESCRIBED_SIDE


def _is_centering(node: Any) -> bool:
    """Networks that were converted from MXNet take 0–255, and subtract 127.5 themselves."""
    if node.get_type_name() not in ("Subtract", "Add"):
        return False
    operand = node.input_value(1).get_node()
    return operand.get_type_name() == "Constant" and np.abs(operand.get_data()).min() > 1
