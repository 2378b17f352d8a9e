"""Measure the range of each layer's input in YuNet and in SFace, for their quantization.

    uv run python -m training.measure_ranges DATA

It takes seconds. Run training.calibrate afterwards.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from facespan.detection import yunet_graph
from facespan.detection.subjects import find_subject
from facespan.embedding import sface
from facespan.models.runtime import Session, accept_pixels, import_openvino, list_layers, read_graph
from facespan.models.store import open_model
from facespan.recognition.factory import create_finder
from training.datasets import list_split

QUANTILE = 0.7
"""Of the images' extremes. Clipping the rare outlier leaves finer steps for all other values."""


def write_ranges(file, graph, images):
    inputs = [layer.input_value(0) for layer in list_layers(graph)]
    graph = accept_pixels(import_openvino().Model(inputs, graph.get_parameters()))
    session = Session(f"{file.name} {len(inputs)}", lambda: graph)
    extremes = [[(-maps.min(), maps.max()) for maps in session.run(image)] for image in images]
    ranges = np.quantile(extremes, QUANTILE, axis=0).astype(float) * [-1, 1]
    file.write_text(json.dumps(ranges.round(4).tolist()) + "\n")


if __name__ == "__main__":
    model, data = open_model("sface"), Path(sys.argv[1])
    paths = np.concatenate([list_split(data, name, False)[0][::23] for name in ("lfw", "cfp")])
    photos = (np.asarray(Image.open(path).convert("RGB").resize((256, 256))) for path in paths)
    write_ranges(yunet_graph.RANGES_FILE, yunet_graph.read_backbone(model.detector, 256), photos)
    faces = (find_subject(create_finder(model), path, by_framing=True) for path in paths)
    write_ranges(sface.RANGES_FILE, read_graph(model.files[0]), (face.chip for face in faces))
