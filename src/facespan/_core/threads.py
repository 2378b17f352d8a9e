"""One pool of threads for all array work.

BLAS's threads busy-wait between calls and compete with any others, so BLAS is limited to one thread
while the pool runs. The pool's size is the lowest limit that the user has set: `OMP_NUM_THREADS`,
joblib's `n_jobs`, or threadpoolctl's limit on BLAS.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count
from joblib.parallel import get_active_backend
from threadpoolctl import OpenBLASController, ThreadpoolController

_this_thread = threading.local()


class _BlasLimit:
    """The limit is global to the process, so the first to enter sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._threads: list[int] = []

    @contextmanager
    def __call__(self) -> Iterator[list[int]]:
        """Yields the threads that each BLAS had."""
        with self._lock:
            if not self._holders:
                self._threads = [
                    library.num_threads for library in _get_blas_controller().lib_controllers
                ]
                _set_blas_threads([1] * len(self._threads))
            self._holders += 1
        try:
            yield self._threads
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    _set_blas_threads(self._threads)


limit_blas_threads = _BlasLimit()


def _set_blas_threads(thread_counts: list[int]) -> None:
    for library, thread_count in zip(
        _get_blas_controller().lib_controllers, thread_counts, strict=True
    ):
        library.set_num_threads(thread_count)
    # threadpoolctl would otherwise ignore the next call if another thread makes it.
    OpenBLASController.clear_controlling_thread()


def get_thread_count() -> int:
    """Return the number of threads that facespan may use."""
    with limit_blas_threads() as blas_threads:
        caps = [get_cpu_count(), *blas_threads]
    # OpenMP allows a list, with a number for each level of nesting.
    if (configured := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()).isdecimal():
        caps.append(int(configured) or caps[0])
    if jobs := get_active_backend()[1]:
        caps.append(jobs if jobs > 0 else caps[0] + 1 + jobs)
    return max(1, min(caps))


get_cpu_count = cache(cpu_count)


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _get_pool(thread_count: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(thread_count - 1, thread_name_prefix="facespan-worker")


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Apply `function` to each item on all cores. A nested call runs serially.

    The calling thread processes items too, since waking a thread costs about 0.1 ms.
    """
    queue = deque(enumerate(items))
    if len(queue) < 2 or getattr(_this_thread, "is_mapping", False):
        return [function(item) for _, item in queue]
    results: list[Any] = [None] * len(queue)
    failures: dict[int, Exception] = {}

    def run_worker() -> None:
        _this_thread.is_mapping = True
        try:
            while True:
                try:
                    index, item = queue.popleft()
                except IndexError:
                    return
                try:
                    results[index] = function(item)
                except Exception as error:
                    failures[index] = error
                    return
        finally:
            queue.clear()
            _this_thread.is_mapping = False

    with limit_blas_threads():
        count = get_thread_count()
        futures = [_get_pool(count, os.getpid()).submit(run_worker) for _ in results[1:count]]
        run_worker()
        for future in futures:
            if not future.cancel():
                future.result()
    if failures:
        raise failures[min(failures)]  # The first item's, whichever thread met it.
    return results


def split_range(total: int, size: int) -> list[slice]:
    """Cut range(total) into nearly equal slices of at most `size`."""
    count = max(1, -(-total // size))
    return [slice(total * i // count, total * (i + 1) // count) for i in range(count)]


def sample_evenly[Sliceable: Any](items: Sliceable, max_count: int) -> Sliceable:
    """Return at most `max_count` evenly spaced items."""
    return items[:: max(1, -(-len(items) // max_count))]
