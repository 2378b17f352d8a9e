"""Nearest neighbors with Faiss; or, on a platform that it has no build for, exactly with NumPy."""

from importlib.util import find_spec
from typing import Any

import numpy as np
lazy import faiss

from facespan._core.progress import track
from facespan._core.threads import map_threads, sample_evenly, split_range

_MAX_EXACT_PAIRS = 4 * 10**9
"""Up to this many pairs of a query and a vector, all are compared exactly."""
_MAX_SCANNED_PAIRS = 6 * 10**10
"""Beyond that, vectors are quantized, and each query scans only the cells that this allows."""
_CELL_COUNT, _MAX_SCANNED_CELLS = 1024, 128
_TRAINING_SIZE, _TRAINING_ITERATIONS = 60_000, 5
_QUERIES_PER_TASK, _TASKS_PER_STEP = 2048, 16
_SCORES_PER_BATCH = 2**24
_HAS_FAISS = find_spec("faiss") is not None


class _NumpyIndex:
    """An exact index: float vectors by dot product, and packed bits by Hamming distance."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []

    def add(self, vectors: np.ndarray) -> None:
        self._blocks = [np.concatenate([*self._blocks, vectors])]

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        (vectors,), neighbors = self._blocks, np.full((len(queries), count), -1)
        if not (count := min(count, len(vectors))):
            return neighbors
        for batch in split_range(len(queries), max(_SCORES_PER_BATCH // len(vectors), 1)):
            if vectors.dtype == np.uint8:
                differences = queries[batch, None].view(np.uint64) ^ vectors.view(np.uint64)
                costs = np.bitwise_count(differences).sum(axis=2)
            else:
                costs = -queries[batch] @ vectors.T
            neighbors[batch, :count] = np.argpartition(costs, count - 1)[:, :count]
        return neighbors


def create_binary_index(bit_count: int) -> Any:
    return faiss.IndexBinaryFlat(bit_count) if _HAS_FAISS else _NumpyIndex()


def find_neighbors(vectors: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """For each index in `queries`, those of the `count` nearest `vectors`, or −1 for none."""
    pair_count, size = len(queries) * len(vectors), vectors.shape[1]
    index: Any
    if not _HAS_FAISS:
        index = _NumpyIndex()
    elif pair_count <= _MAX_EXACT_PAIRS:
        index = faiss.IndexFlatIP(size)
    else:
        description = f"IVF{_CELL_COUNT},PQ{size // 2}x4fs"
        index = faiss.index_factory(size, description, faiss.METRIC_INNER_PRODUCT)
        index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1
        index.cp.niter = index.pq.cp.niter = _TRAINING_ITERATIONS
        index.train(np.ascontiguousarray(sample_evenly(vectors, _TRAINING_SIZE)))
        index.nprobe = min(_MAX_SCANNED_CELLS, -(-_CELL_COUNT * _MAX_SCANNED_PAIRS // pair_count))
    index.add(vectors)

    def search_batch(batch: slice) -> np.ndarray:
        return search_index(index, vectors[queries[batch]], count)

    batches = split_range(len(queries), _QUERIES_PER_TASK)
    steps = split_range(len(batches), _TASKS_PER_STEP)
    return np.concatenate(
        [
            neighbors
            for step in track(steps, "Grouping", len(steps))
            for neighbors in map_threads(search_batch, batches[step])
        ]
    )


def search_index(index: Any, queries: np.ndarray, count: int) -> np.ndarray:
    """Search on the calling thread only, since the pool uses the other cores."""
    if isinstance(index, _NumpyIndex):
        return index.search(queries, count)
    thread_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        return index.search(queries, count)[1]
    finally:
        faiss.omp_set_num_threads(thread_count)
