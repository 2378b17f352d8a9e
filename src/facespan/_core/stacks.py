"""Work on a stack of images chunk by chunk, wherever the stack lives.

A stack is anything with a shape that gives an array when sliced: an array in memory, a memory
map, lazily read files, an array on a GPU. A Dask array's chunks are visited on its cluster.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from facespan._core.arrays import Array, get_namespace, is_dask, is_foreign, take_rows
from facespan._core.threads import map_threads, split_range

CHUNK_PIXELS = 2**19
"""A chunk of this size fits a core's cache. A GPU needs far larger chunks."""
DEVICE_CHUNK_PIXELS = 2**26
SAMPLE_PIXELS = 2**23
_CHUNKS_PER_BATCH = 64


def list_chunks(images: Array) -> list[slice]:
    pixels = DEVICE_CHUNK_PIXELS if is_foreign(images) else CHUNK_PIXELS
    return split_range(images.shape[0], max(1, pixels // prod(images.shape[1:])))


def _add_elementwise(first: list[Any], second: list[Any]) -> list[Any]:
    return list(map(add, first, second))


def sum_chunks(function: Callable[[Array], list[Any]], images: Array) -> list[Any]:
    """Add up, item by item, the lists that `function` gives for each chunk."""
    if is_dask(images):
        import dask.bag

        tasks = [dask.delayed(_sum_block)(function, block) for block in images.to_delayed().ravel()]
        return (
            dask.bag.from_delayed(tasks).fold(_add_elementwise).compute(scheduler=_get_scheduler())
        )
    chunks = list_chunks(images)
    totals = (
        reduce(
            _add_elementwise, map_threads(lambda chunk: function(images[chunk, ...]), chunks[batch])
        )
        for batch in split_range(len(chunks), _CHUNKS_PER_BATCH)
    )
    return reduce(_add_elementwise, totals)


def _sum_block(function: Callable[[Array], list[Any]], block: Array) -> list[list[Any]]:
    return [sum_chunks(function, block)] if len(block) else []


def _get_scheduler() -> Any:
    """The user's choice or cluster, else threads: a bag's own default would start processes."""
    import dask.base
    import dask.threaded

    return dask.base.get_scheduler() or dask.threaded.get


def map_chunks(function: Callable[[Array], Array], images: Array) -> Array:
    """Join the rows that `function` gives for each chunk. A Dask array gives a lazy one."""
    if is_dask(images):
        row = function(np.zeros((1, *images.shape[1:]), images.dtype))
        return images.map_blocks(
            partial(map_chunks, function),
            drop_axis=2,
            chunks=(images.chunks[0], row.shape[1:]),
            meta=row[:0],
        )
    chunks = list_chunks(images)
    if len(chunks) == 1:
        return function(images[chunks[0], ...])
    row = function(images[:1, ...])
    shape = (images.shape[0], *row.shape[1:])
    result = get_namespace(row).empty(shape, dtype=row.dtype, device=row.device)

    def fill(chunk: slice) -> None:
        result[chunk, ...] = function(images[chunk, ...])

    map_threads(fill, chunks)
    return result


def get_sample_size(images: Array) -> int:
    return min(images.shape[0], max(1, SAMPLE_PIXELS // prod(images.shape[1:])))


def apply_to_sample(function: Callable[[Array], Any], images: Array, seed: int) -> Any:
    """Call `function` on a bounded random sample of the images; for Dask, on a worker."""
    count, size = images.shape[0], get_sample_size(images)
    if size < count:
        chosen = np.sort(np.random.default_rng(seed).choice(count, size, replace=False))
        images = take_rows(images, chosen)
    if is_dask(images):
        import dask

        return dask.delayed(function)(images).compute()
    return function(images[:, ...])
