"""Reading a PyTorch state dict of float32 tensors, without PyTorch."""

from collections import OrderedDict
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import numpy as np

from facespan._core.restricted_pickle import RestrictedUnpickler


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """The file is a zip archive: a pickle of the layout, and a member for each storage."""
    with ZipFile(path) as archive:
        root = PurePosixPath(archive.namelist()[0]).parts[0]

        class Unpickler(RestrictedUnpickler):
            def persistent_load(self, reference: Any, /) -> np.ndarray:
                return np.frombuffer(archive.read(f"{root}/data/{reference[2]}"), "<f4")

        constructors: dict[str, Any] = {
            "collections.OrderedDict": OrderedDict,
            "torch.FloatStorage": float,
            "torch._utils._rebuild_tensor_v2": _build_tensor,
        }
        return dict(Unpickler(archive.read(f"{root}/data.pkl"), constructors).load())


def _build_tensor(
    storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object
) -> np.ndarray:
    byte_strides = [storage.itemsize * stride for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, storage.itemsize * offset, byte_strides).copy()
