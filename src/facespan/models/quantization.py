"""Post-training quantization of a graph's layers to 8-bit integers."""

import platform
from collections.abc import Sequence

import numpy as np

from facespan.models.runtime import Graph, get_weights, import_openvino, list_layers

_MAX_WEIGHT = 63
"""AVX2 adds two products in 16 bits, which weights of eight bits would overflow."""
_MAX_DEPTHWISE_WEIGHT = 127
"""Depthwise kernels accumulate in 32 bits."""


def is_quantization_supported() -> bool:
    """Elsewhere the speed of OpenVINO's integer kernels is unmeasured, so floats are used."""
    return platform.machine().lower() in ("x86_64", "amd64")


def quantize_graph(graph: Graph, ranges: Sequence[Sequence[float]]) -> None:
    """`ranges` has the minimum and the maximum of each layer's input."""
    ops = import_openvino().opset13
    for layer, limits in zip(list_layers(graph), ranges, strict=True):
        low, high = np.array(limits, np.float32)
        # Rounding commutes with a maximum, so pooling can run on integers too.
        source = layer.input_value(0).get_node()
        consumer = source if source.get_type_name() == "MaxPool" else layer
        inputs = ops.fake_quantize(consumer.input_value(0), low, high, low, high, 256)
        weights, is_depthwise = get_weights(layer), layer.get_type_name() == "GroupConvolution"
        scales = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True, initial=1e-12)
        scales /= _MAX_DEPTHWISE_WEIGHT if is_depthwise else _MAX_WEIGHT
        integers = ops.constant(np.rint(weights / scales).astype(np.int8))
        consumer.input(0).replace_source_output(inputs.output(0))
        layer.input(1).replace_source_output(
            ops.multiply(ops.convert(integers, "f32"), scales).output(0)
        )
    graph.validate_nodes_and_infer_types()
