"""The weights in dlib's network file, whose layout dlib/serialize.h and dlib/dnn/layers.h define.

A file lists its layers from the input up, each as a name followed by its fields. Only the layers
with weights are read, by seeking their names; what lies between them is training state. The
caller has checked the file's hash, so its architecture is known.
"""

import re
from dataclasses import dataclass, replace
from math import prod

import numpy as np

_WEIGHTED = re.compile(rb"\x01(?:\x05con_\d|\x07affine_|\x04fc_\d)")


@dataclass(frozen=True)
class Convolution:
    weights: np.ndarray
    """(outputs × inputs × rows × columns)"""
    biases: np.ndarray
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)

    def fold_affine(self, gain: np.ndarray, offset: np.ndarray) -> Convolution:
        """Fold in an affine map of each output."""
        weights = self.weights * gain[:, None, None, None]
        return replace(self, weights=weights, biases=self.biases * gain + offset)

    def fold_normalization(self, mean: np.ndarray, scale: float) -> Convolution:
        """Fold in (input − mean) / scale, which is exact only without padding."""
        weights = self.weights / np.float32(scale)
        return replace(self, weights=weights, biases=self.biases - weights.sum(axis=(2, 3)) @ mean)


def read_convolutions(content: bytes) -> list[Convolution]:
    """List the layers from the input. A fully connected layer becomes a 1×1 convolution."""
    fields = _FieldReader(content)
    layers: list[Convolution] = []
    while name := fields.seek_layer():
        if name.startswith(b"con"):
            layers.append(_read_convolution(fields))
        elif name.startswith(b"fc"):
            outputs, inputs = fields.read_integers(2)
            weights = fields.read_tensor().reshape(inputs, outputs).T[..., None, None]
            layers.append(Convolution(weights, np.zeros(outputs, np.float32)))
        else:
            layers[-1] = layers[-1].fold_affine(*fields.read_tensor().reshape(2, -1))
    return layers


def _read_convolution(fields: _FieldReader) -> Convolution:
    values = fields.read_tensor()
    outputs, rows, columns, stride, _, padding = fields.read_integers(6)
    weights = values[:-outputs].reshape(outputs, -1, rows, columns)
    return Convolution(weights, values[-outputs:], (stride, stride), (padding, padding))


class _FieldReader:
    def __init__(self, content: bytes) -> None:
        self._content, self._offset = content, 0

    def seek_layer(self) -> bytes | None:
        match = _WEIGHTED.search(self._content, self._offset)
        if match is None:
            return None
        self._offset = match.end()
        return match[0][2:]

    def read_integers(self, count: int) -> list[int]:
        """Each has a byte with its sign and length, and then its magnitude."""
        values = []
        for _ in range(count):
            head, start = self._content[self._offset], self._offset + 1
            self._offset = start + (head & 0x0F)
            magnitude = int.from_bytes(self._content[start : self._offset], "little")
            values.append(-magnitude if head & 0x80 else magnitude)
        return values

    def read_tensor(self) -> np.ndarray:
        _version, *shape = self.read_integers(5)
        values = np.frombuffer(self._content, "<f4", prod(shape), self._offset)
        self._offset += values.nbytes
        return values
