"""Inference on OpenVINO. Each call runs on the caller's thread; photos are spread over cores."""

import hashlib
import io
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from threading import Lock
from typing import Any

import numpy as np

from facespan._core.files import write_atomically
from facespan.models.store import ModelFile, get_cache_directory

type Graph = Any
"""An `openvino.Model`."""

_GRAPH_VERSION = 4
"""Increment it after changing how any graph is built, to invalidate the compiled copies."""
_CONFIG = {
    "NUM_STREAMS": 0,
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
    "INFERENCE_PRECISION_HINT": "f32",  # Some CPUs would default to 16 bits.
    "SNIPPETS_MODE": "DISABLE",  # Fusing elementwise layers gains little, and slows loading.
}
_TELEMETRY_MODULE = "openvino.tools.ovc"

_lock = Lock()


class Session:
    """A network that any number of threads can run at once.

    `key` identifies the graph that `build_graph` returns, which is compiled once and cached.
    """

    def __init__(self, key: str, build_graph: Callable[[], Graph]) -> None:
        self._key, self._build_graph = key, build_graph
        self._idle_requests: list[Any] = []

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The outputs for one (height × width × 3) RGB image, without the batch axis."""
        try:
            request = self._idle_requests.pop()
        except IndexError:
            # Requests of one compiled model would take turns, so each has its own.
            request = self._compile().create_infer_request()
            with _lock:  # Threads that make OpenVINO's first conversion of an array can deadlock.
                outputs = _infer(request, pixels)
        else:
            outputs = _infer(request, pixels)
        self._idle_requests.append(request)
        return outputs

    def _compile(self) -> Any:
        """A cache file holds the compiled model and then its CRC-32."""
        with _lock:
            core = _get_core()
        cpu = [
            core.get_property("CPU", k) for k in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        identity = repr((self._key, _GRAPH_VERSION, import_openvino().__version__, cpu))
        path = get_cache_directory() / "networks" / hashlib.sha256(identity.encode()).hexdigest()
        with suppress(OSError):
            content = path.read_bytes()
            if (blob := content[:-4]) and content[-4:] == zlib.crc32(blob).to_bytes(4):
                return core.import_model(blob, "CPU", _CONFIG)
        with _lock:
            compiled = core.compile_model(self._build_graph(), "CPU", _CONFIG)
        compiled.export_model(stream := io.BytesIO())
        with suppress(OSError):  # Without a writable cache, each process compiles for itself.
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as draft:
                draft.write_bytes(stream.getvalue() + zlib.crc32(stream.getvalue()).to_bytes(4))
        return compiled


@cache
def import_openvino() -> Any:
    """Import it without its model converter, which sends telemetry as soon as it is imported."""
    if "openvino" not in sys.modules:
        sys.modules[_TELEMETRY_MODULE] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if sys.modules.get(_TELEMETRY_MODULE) is None:
            sys.modules.pop(_TELEMETRY_MODULE, None)
    return openvino


def read_graph(file: ModelFile) -> Graph:
    return _get_core().read_model(file.path.read_bytes())


def accept_pixels(graph: Graph) -> Graph:
    """Make a graph whose input is (n × 3 × height × width) floats take RGB bytes instead."""
    openvino = import_openvino()
    processor = openvino.preprocess.PrePostProcessor(graph)
    processor.input().tensor().set_element_type(openvino.Type.u8)
    processor.input().tensor().set_layout(openvino.Layout("NHWC"))
    processor.input().model().set_layout(openvino.Layout("NCHW"))
    return processor.build()


def list_layers(graph: Graph) -> list[Any]:
    """The convolutions and fully connected layers, from the input on."""
    kinds = ("Convolution", "GroupConvolution", "MatMul")
    return [node for node in graph.get_ordered_ops() if node.get_type_name() in kinds]


def find_source(node: Any, kind: str) -> Any:
    """The nearest operation of this kind, following each operation's first input."""
    while node.get_type_name() != kind:
        node = node.input_value(0).get_node()
    return node


def get_weights(layer: Any) -> np.ndarray:
    """Its second input, which may be a constant that is reshaped."""
    source = layer.input_value(1)
    return find_source(source.get_node(), "Constant").get_data().reshape([*source.get_shape()])


def _infer(request: Any, pixels: np.ndarray) -> list[np.ndarray]:
    tensor = import_openvino().Tensor(np.array(pixels[None], order="C"), shared_memory=True)
    return [output[0] for output in request.infer(tensor).to_tuple()]


@cache
def _get_core() -> Any:
    return import_openvino().Core()
