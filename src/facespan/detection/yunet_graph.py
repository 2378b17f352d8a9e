"""YuNet's graph, rewritten for speed. It computes the same function as the published file."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from facespan.models.quantization import is_quantization_supported, quantize_graph
from facespan.models.runtime import (
    Graph,
    Session,
    accept_pixels,
    find_source,
    get_weights,
    import_openvino,
    list_layers,
    read_graph,
)
from facespan.models.store import ModelFile

STRIDES = (8, 16, 32)
RANGES_FILE = files(__package__) / "yunet-ranges.json"
"""The range of each layer's input. training/measure_ranges.py writes it."""


@cache
def get_session(file: ModelFile, side: int = -1, is_quantized: bool = False) -> Session:
    """A fixed square `side` is faster. With -1, the session takes any size."""
    is_quantized = is_quantized and is_quantization_supported()
    ranges = json.loads(RANGES_FILE.read_bytes()) if is_quantized else None

    def build_graph() -> Graph:
        graph = read_backbone(file, side)
        features = [result.input_value(0) for result in graph.get_results()]
        if ranges:
            quantize_graph(graph, ranges)
        results = read_graph(file).get_results()
        outputs = [
            _merge_heads(maps, results[i :: len(STRIDES)]) for i, maps in enumerate(features)
        ]
        return accept_pixels(import_openvino().Model(outputs, graph.get_parameters()))

    return Session(f"{file.sha256} {side} {ranges}", build_graph)


def read_backbone(file: ModelFile, side: int) -> Graph:
    """Return a graph from RGB to the feature maps that the heads of each stride share."""
    openvino, graph = import_openvino(), read_graph(file)
    graph.reshape(openvino.PartialShape([1, 3, side, side]))
    # The network expects BGR. Reordering the first layer's weights is free at run time.
    first = list_layers(graph)[0]
    swapped = openvino.opset13.constant(get_weights(first)[:, ::-1].copy())
    first.input(1).replace_source_output(swapped.output(0))
    heads = graph.get_results()[-len(STRIDES) :]
    features = [find_source(head, "Convolution").input_value(0) for head in heads]
    return openvino.Model(features, graph.get_parameters())


def _merge_heads(features: Any, heads: list[Any]) -> Any:
    """Four heads as one, since each operation has a fixed cost that small images notice.

    The output is (16 × rows × columns): two logits, four numbers for the box, and five points.
    """
    ops, parts = import_openvino().opset13, []
    for head in heads:  # Each is a pointwise and then a depthwise convolution, both with biases.
        last_bias = find_source(head, "Add")
        depthwise = last_bias.input_value(0).get_node()
        first_bias = find_source(depthwise, "Add")
        parts.append(
            [
                get_weights(find_source(first_bias, "Convolution")),
                get_weights(first_bias)[0],
                get_weights(depthwise).reshape(-1, 1, 1, 3, 3),
                get_weights(last_bias)[0],
            ]
        )
    pointwise, first_bias, depthwise, last_bias = map(np.concatenate, zip(*parts, strict=True))
    ones, zeros = [1, 1], [0, 0]
    maps = ops.add(ops.convolution(features, pointwise, ones, zeros, zeros, ones), first_bias[None])
    return ops.add(ops.group_convolution(maps, depthwise, ones, ones, ones, ones), last_bias[None])
