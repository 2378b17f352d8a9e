"""Work on many files through joblib, so that its settings and its Dask backend apply."""

import signal
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import chain, islice
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from facespan._core.errors import InputError, UnreadableError, truncate_text
from facespan._core.progress import track
from facespan._core.threads import get_cpu_count, get_thread_count, limit_blas_threads

_BATCH_SIZE = 256


def map_files[Result](
    function: Callable[[Any], Result],
    files: Iterable[Any],
    processes: bool = False,
    name: Callable[[Any], object] = str,
    description: str = "Reading",
    total: int | None = None,
    is_serial: bool = False,
) -> Iterator[Result | InputError]:
    """Results in order. One file's error is its result, so that the others are still done.

    Processes take a moment to start: ask for them only for work that holds the GIL for longer.
    """
    total = len(files) if isinstance(files, Sized) else total
    backend, configured_jobs = get_active_backend()
    # Uncapped, joblib's -1 also means all of a cluster.
    jobs = (
        1
        if is_serial or total in (0, 1)
        else configured_jobs or (get_thread_count() if get_thread_count() < get_cpu_count() else -1)
    )
    tasks = (delayed(_call_safely)(function, file, name) for file in files)
    options: dict[str, Any] = {
        "prefer": "processes" if processes else "threads",
        "max_nbytes": None,
    }
    if processes:
        # Ctrl-C reaches every process, and an idle worker would answer with a traceback.
        options |= {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    if backend.supports_return_generator:
        options["return_as"] = "generator"
    # joblib runs ahead of a slow consumer without bound, so it gets a batch at a time.
    batches = (chain([first], islice(tasks, _BATCH_SIZE)) for first in tasks)
    results = (result for batch in batches for result in Parallel(jobs, **options)(batch))
    return track(results, description, total)


def _call_safely[Result](
    function: Callable[[Any], Result], file: Any, name: Callable[[Any], object]
) -> Result | InputError:
    try:
        with limit_blas_threads():
            return function(file)
    except InputError as error:
        return error
    except Exception as error:
        return UnreadableError(
            name(file), f"could not be processed ({truncate_text(repr(error), 200)})"
        )
