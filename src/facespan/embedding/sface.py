"""OpenCV's SFace (Zhong and others), a MobileNet that gives 128 numbers."""

import json
from functools import cache
from importlib.resources import files

import numpy as np

from facespan.embedding.arcface import ArcFaceNetwork
from facespan.embedding.base import NetworkOutput
from facespan.models.quantization import is_quantization_supported, quantize_graph
from facespan.models.runtime import (
    Graph,
    Session,
    accept_pixels,
    import_openvino,
    list_layers,
    read_graph,
)
from facespan.models.store import ModelFile

RANGES_FILE = files(__package__) / "sface-ranges.json"
"""The range of each layer's input. training/measure_ranges.py writes it."""
_ACTIVATIONS_LAYER = 11
"""Its input is 256 channels of 28 × 28. Of the layers tried, it separates degradations best."""


class SFace(ArcFaceNetwork):
    def run(self, chip: np.ndarray) -> NetworkOutput:
        session = _get_session(self.model.files[0], is_quantization_supported())
        return NetworkOutput(*session.run(chip))


@cache
def _get_session(file: ModelFile, is_quantized: bool) -> Session:
    ranges = json.loads(RANGES_FILE.read_bytes()) if is_quantized else None

    def build_graph() -> Graph:
        openvino, graph = import_openvino(), read_graph(file)
        if ranges:
            quantize_graph(graph, ranges)
        maps = list_layers(graph)[_ACTIVATIONS_LAYER].input_value(0)
        outputs = [graph.output(0).get_node().input_value(0)]
        outputs.append(openvino.opset13.reduce_mean(maps, [2, 3]).output(0))
        return accept_pixels(openvino.Model(outputs, graph.get_parameters()))

    return Session(f"{file.sha256} {ranges}", build_graph)
