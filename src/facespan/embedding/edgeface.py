"""Idiap's EdgeFace-S (George and others): an EdgeNeXt with low-rank linear layers, 512 numbers."""

from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from facespan._core.geometry import OrientedBox
from facespan.embedding.arcface import CHIP_SIDE, ArcFaceNetwork, normalize_pixels
from facespan.embedding.base import NetworkOutput
from facespan.models.runtime import Graph, Session, accept_pixels, import_openvino
from facespan.models.store import ModelFile
from facespan.models.torch_weights import read_state_dict

_STAGE_DEPTHS, _HEAD_COUNT, _EPSILON = (3, 3, 9, 3), 8, 1e-6
_POSITION_FEATURES, _POSITION_PERIOD = 32, 10_000
_DESCRIBED_STAGES = 2
"""The activations are the outputs of this many first stages."""
_LANDMARK_SCALE, _LANDMARK_SHIFT = 1.03, 0.025
"""This adjustment of YuNet's landmarks raises EdgeFace's genuine scores on the training people of
both CFP and LFW."""
_MIN_SCALE = 1e-6
"""Training has shrunk most of the last block below this, so those weights are left out."""


class EdgeFace(ArcFaceNetwork):
    def locate_landmarks(self, image: Image.Image, box: OrientedBox) -> np.ndarray:
        points = super().locate_landmarks(image, box)
        center, eyes_to_mouth = points.mean(), points[3:].mean() - points[:2].mean()
        return center + _LANDMARK_SCALE * (points - center) + _LANDMARK_SHIFT * eyes_to_mouth

    def run(self, chip: np.ndarray) -> NetworkOutput:
        return NetworkOutput(*_get_session(self.model.files[0]).run(chip))


@cache
def _get_session(file: ModelFile) -> Session:
    return Session(file.sha256, lambda: _GraphBuilder(read_state_dict(file.path)).build_graph())


class _GraphBuilder:
    """All maps are (1 × channels × rows × columns). Layers are named as in the state dict."""

    def __init__(self, state: dict[str, np.ndarray]) -> None:
        self._state = {key.removeprefix("model."): value for key, value in state.items()}
        self._ops = import_openvino().opset13

    def build_graph(self) -> Graph:
        ops = self._ops
        pixels = ops.parameter([1, 3, CHIP_SIDE, CHIP_SIDE], np.float32)
        maps = self._convolve(normalize_pixels(pixels), "stem.0")
        maps, stage_means = self._normalize(maps, "stem.1"), []
        for stage, depth in enumerate(_STAGE_DEPTHS):
            if stage:
                maps = self._normalize(maps, f"stages.{stage}.downsample.0")
                maps = self._convolve(maps, f"stages.{stage}.downsample.1")
            for block in range(depth):
                maps = self._add_block(maps, f"stages.{stage}.blocks.{block}")
            stage_means.append(ops.reduce_mean(maps, [2, 3], True))
        embedding = self._project(self._normalize(stage_means[-1], "head.norm"), "head.fc")
        activations = ops.concat(stage_means[:_DESCRIBED_STAGES], 1)
        outputs = [ops.reshape(maps, [1, -1], False) for maps in (embedding, activations)]
        return accept_pixels(import_openvino().Model(outputs, [pixels]))

    def _add_block(self, maps: Any, name: str) -> Any:
        if f"{name}.conv_dw.weight" in self._state:
            mixed = self._convolve(maps, f"{name}.conv_dw")
        else:
            mixed = self._convolve_splits(maps, name)
            if np.abs(self._state[f"{name}.gamma_xca"]).max() > _MIN_SCALE:
                mixed = self._add_attention(mixed, name)
        hidden = self._project(self._normalize(mixed, f"{name}.norm"), f"{name}.mlp.fc1")
        hidden = self._ops.gelu(hidden, "erf")
        return self._ops.add(maps, self._project(hidden, f"{name}.mlp.fc2", f"{name}.gamma"))

    def _convolve_splits(self, maps: Any, name: str) -> Any:
        """Each group of channels but the last is added to the previous result, and convolved."""
        ops, width = self._ops, len(self._state[f"{name}.convs.0.weight"])
        count = (maps.get_output_shape(0)[1] - 1) // width
        *splits, rest = ops.variadic_split(maps, 1, [*[width] * count, -1]).outputs()
        results: list[Any] = []
        for index, split in enumerate(splits):
            source = ops.add(results[-1], split) if results else split
            results.append(self._convolve(source, f"{name}.convs.{index}"))
        return ops.concat([*results, rest], 1)

    def _add_attention(self, maps: Any, name: str) -> Any:
        """Cross-covariance attention, in which channels attend to channels."""
        ops, shape = self._ops, [*maps.get_output_shape(0)]
        if (weights := self._state.get(f"{name}.pos_embd.token_projection.weight")) is not None:
            positions = _encode_positions(shape[2]) @ weights[..., 0, 0].T
            maps = ops.add(maps, positions.transpose(2, 0, 1).copy())
            maps = self._add_bias(maps, self._state[f"{name}.pos_embd.token_projection.bias"])
        heads = self._project(self._normalize(maps, f"{name}.norm_xca"), f"{name}.xca.qkv")
        heads = ops.reshape(heads, [3, _HEAD_COUNT, -1, shape[2] * shape[3]], False)
        *pair, values = ops.split(heads, 0, 3).outputs()
        queries, keys = (ops.normalize_l2(rows, [3], 1e-24, "max") for rows in pair)
        logits = ops.matmul(queries, keys, False, True)
        attention = ops.softmax(ops.multiply(logits, self._state[f"{name}.xca.temperature"]), 3)
        attended = ops.reshape(ops.matmul(attention, values, False, False), shape, False)
        return ops.add(maps, self._project(attended, f"{name}.xca.proj", f"{name}.gamma_xca"))

    def _convolve(self, maps: Any, name: str) -> Any:
        """A depthwise convolution that keeps the size, or else a full one over disjoint patches."""
        weights, ones = self._state[f"{name}.weight"], [1, 1]
        if weights.shape[1] == 1:
            padding = [side // 2 for side in weights.shape[2:]]
            maps = self._ops.group_convolution(maps, weights[:, None], ones, padding, padding, ones)
        else:
            maps = self._convolve_patches(maps, weights)
        return self._add_bias(maps, self._state[f"{name}.bias"])

    def _normalize(self, maps: Any, name: str) -> Any:
        """LayerNorm over channels. OpenVINO would split its own `mvn` into twice as many layers."""
        ops, scales = self._ops, self._state[f"{name}.weight"].reshape(1, -1, 1, 1)
        maps = ops.subtract(maps, ops.reduce_mean(maps, [1], True))
        maps = ops.normalize_l2(maps, [1], _EPSILON * scales.size, "add")
        maps = ops.multiply(maps, scales * scales.size**0.5)
        return self._add_bias(maps, self._state[f"{name}.bias"])

    def _project(self, maps: Any, name: str, scale_name: str | None = None) -> Any:
        """A low-rank linear layer, with the scale of each output folded into its weights.

        As convolutions, these need no transposition of the maps, which saves a sixth of the time.
        """
        scale = self._state[scale_name] if scale_name else np.ones(1, np.float32)
        first = self._state[f"{name}.linear1.weight"]
        second = scale[:, None] * self._state[f"{name}.linear2.weight"]
        is_live = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=0) > _MIN_SCALE
        for weights in (first[is_live], second[:, is_live].copy()):
            maps = self._convolve_patches(maps, weights[..., None, None])
        return self._add_bias(maps, scale * self._state[f"{name}.linear2.bias"])

    def _convolve_patches(self, maps: Any, weights: np.ndarray) -> Any:
        return self._ops.convolution(maps, weights, weights.shape[2:], [0, 0], [0, 0], [1, 1])

    def _add_bias(self, maps: Any, bias: np.ndarray) -> Any:
        return self._ops.add(maps, bias.reshape(1, -1, 1, 1))


def _encode_positions(side: int) -> np.ndarray:
    """(side × side × features): sines and cosines of the row, and then of the column."""
    periods = _POSITION_PERIOD ** (np.arange(0, _POSITION_FEATURES, 2) / _POSITION_FEATURES)
    angles = 2 * np.pi * np.arange(1, side + 1)[:, None] / (side + _EPSILON) / periods
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(side, -1)
    return np.concatenate(np.broadcast_arrays(waves[:, None], waves), axis=2, dtype=np.float32)
