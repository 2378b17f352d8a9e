"""Reading the data in another program's pickle, without running any code that it names."""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any, override


class RestrictedUnpickler(pickle.Unpickler):
    """A pickle can call only the values of `constructors`, whose keys are "module.name"."""

    def __init__(self, content: bytes, constructors: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(io.BytesIO(content), encoding="bytes")
        self._constructors = constructors

    @override
    def find_class(self, module: str, name: str, /) -> Any:
        if (key := f"{module}.{name}") not in self._constructors:
            raise pickle.UnpicklingError(f"it would call {key[:100]!r}")
        return self._constructors[key]
