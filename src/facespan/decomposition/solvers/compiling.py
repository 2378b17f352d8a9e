"""How the kernels are compiled: serial, without the GIL, and cached on disk where possible."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import event

_log = logging.getLogger("facespan")


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` when it is first called with each kind of argument."""
    dispatcher = numba.njit(function, nogil=True, fastmath=True, error_model="numpy")
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        _log_once("No folder is writable: set NUMBA_CACHE_DIR to one.")
    return dispatcher


def compile_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that is inlined into kernels."""
    return numba.njit(function, inline="always")


@cache
def _log_once(message: str) -> None:
    _log.info(message)


class _CompileListener(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("facespan."):
            _log_once("Compiling the NMF solver for this CPU; this happens once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
