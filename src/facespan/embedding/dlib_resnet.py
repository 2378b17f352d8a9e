"""dlib's ResNet, with the five-point alignment that face_recognition's encodings have."""

import cmath
from dataclasses import dataclass, replace
from functools import cache
from math import degrees, sqrt
from typing import Any

import numpy as np
from PIL import Image

from facespan._core.face import PORTRAIT_FACE_WIDTH, Alignment
from facespan._core.geometry import FaceRegion, OrientedBox, fit_similarity
from facespan.embedding.base import NetworkOutput
from facespan.models.dlib_weights import read_convolutions
from facespan.models.runtime import Graph, Session, accept_pixels, import_openvino
from facespan.models.store import Model, ModelFile

_CHIP_SIDE, _TEMPLATE_SIDE = 150, 100
_TEMPLATE = np.array([0.8595675, 0.6460605, 0.1205751, 0.3340851, 0.4901123]) - (0.5 + 0.5j)
_TEMPLATE += 1j * np.array([0.2134981, 0.2289674, 0.2137274, 0.2290642, 0.6277975])
"""Where dlib's chips have the landmarks, as x + iy from the centre of a square of side 1."""
_MEAN_COLOR = (122.782, 117.001, 104.298)
"""dlib subtracts this from RGB pixels, and divides by 256."""
_VIEW_SIDE, _VIEW_FACE_WIDTH = 180, 120
_MAX_TILT = 8
"""A face that leans by more degrees is levelled, and its landmarks are predicted again."""


@dataclass(frozen=True)
class DlibResNet:
    model: Model

    name = "dlib"

    def locate_landmarks(self, image: Image.Image, box: OrientedBox) -> np.ndarray:
        # The predictor expects HOG's square, which lies below the centre of YuNet's taller box.
        square = box.translate(0, box.width * (box.aspect - 1) / 4)
        square = OrientedBox(square.x, square.y, box.width * sqrt(box.aspect), box.angle)
        region = FaceRegion(image, square)
        pose = _fit_pose(points := self._predict_landmarks(region, square))
        if abs(pose.rotate(-square.angle).angle) > _MAX_TILT:
            points = self._predict_landmarks(region, replace(square, angle=pose.angle))
        return points

    def align(self, image: Image.Image, points: np.ndarray) -> Alignment:
        pose, shape = _fit_pose(points), (_CHIP_SIDE, _CHIP_SIDE)
        region = FaceRegion(image, pose)
        return Alignment(
            region.extract_view(pose, pose.width / PORTRAIT_FACE_WIDTH, shape, "RGB"), pose
        )

    def run(self, chip: np.ndarray) -> NetworkOutput:
        return NetworkOutput(*_get_session(self.model.files[0]).run(chip))

    def _predict_landmarks(self, region: FaceRegion, square: OrientedBox) -> np.ndarray:
        import dlib

        view = region.extract_view(
            square, square.width / _VIEW_FACE_WIDTH, (_VIEW_SIDE, _VIEW_SIDE)
        )
        start = (_VIEW_SIDE - _VIEW_FACE_WIDTH) // 2
        end = start + _VIEW_FACE_WIDTH - 1
        shape = _load_predictor(self.model.files[1])(view, dlib.rectangle(start, start, end, end))
        points = np.array([complex(point.x, point.y) for point in shape.parts()])
        return square.locate((points - (_VIEW_SIDE - 1) / 2 * (1 + 1j)) / _VIEW_FACE_WIDTH)


def _fit_pose(points: np.ndarray) -> OrientedBox:
    center, factor = fit_similarity(_TEMPLATE, points)
    width = abs(factor) * PORTRAIT_FACE_WIDTH / _TEMPLATE_SIDE
    return OrientedBox(center.real, center.imag, width, degrees(cmath.phase(factor)))


@cache
def _load_predictor(file: ModelFile) -> Any:
    import dlib

    return dlib.shape_predictor(str(file.path))


@cache
def _get_session(file: ModelFile) -> Session:
    return Session(file.sha256, lambda: _build_graph(file))


def _build_graph(file: ModelFile) -> Graph:
    openvino, layers = import_openvino(), read_convolutions(file.path.read_bytes())
    ops, no_padding = openvino.opset13, ([0, 0], [0, 0])
    layers[0] = layers[0].fold_normalization(np.array(_MEAN_COLOR, np.float32), 256)

    def convolve(maps: Any) -> Any:
        layer = layers.pop(0)
        weights, padding = np.array(layer.weights, order="C"), layer.padding
        maps = ops.convolution(maps, weights, layer.stride, padding, padding, [1, 1])
        return ops.add(maps, layer.biases.reshape(1, -1, 1, 1).copy())

    def pad_to(maps: Any, shape: np.ndarray) -> Any:
        missing = shape - [*maps.get_output_shape(0)]
        return ops.pad(maps, 0 * missing, missing, "constant") if missing.any() else maps

    pixels = ops.parameter([1, 3, _CHIP_SIDE, _CHIP_SIDE], np.float32)
    stem = ops.max_pool(ops.relu(convolve(pixels)), [2, 2], [1, 1], *no_padding, [3, 3])
    maps, stages = stem.output(0), []
    while len(layers) > 1:
        is_downsampling = layers[0].stride == (2, 2)
        residual = convolve(ops.relu(convolve(maps)))
        if is_downsampling:
            stages.append(ops.reduce_mean(maps, [2, 3]))
            maps = ops.avg_pool(maps, [2, 2], *no_padding, [2, 2], True)
            # dlib adds tensors of unequal shapes by padding the smaller with zeros.
            shape = np.maximum([*maps.get_output_shape(0)], [*residual.get_output_shape(0)])
            maps, residual = pad_to(maps, shape), pad_to(residual, shape)
        maps = ops.relu(ops.add(maps, residual))
    embedding = ops.reshape(convolve(ops.reduce_mean(maps, [2, 3], True)), [1, -1], False)
    return accept_pixels(openvino.Model([embedding, ops.concat(stages[:3], 1)], [pixels]))
