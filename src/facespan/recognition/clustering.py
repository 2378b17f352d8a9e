"""Sorting faces into people by average linkage, on a graph of nearest neighbors."""

import heapq
from collections.abc import Iterator
from itertools import chain

import numpy as np

from facespan._core.grouping import get_group_starts, split_groups
from facespan._core.threads import limit_blas_threads, map_threads, split_range
from facespan.recognition.feature_space import FeatureSpace
from facespan.recognition.neighbors import find_neighbors

# These were chosen on the training people of LFW and CFP.
_MIN_THRESHOLD, _FEW_PEOPLE = 4.2, 100
_MAX_COSINE = 0.55
"""Caps that threshold for a weak network, whose impostors' cosines are widely spread."""
_THRESHOLD_SLOPE = 0.2
"""The threshold's rise as the number of people grows by e, since more hold more look-alikes."""
_SIZE_PRIOR, _MAX_EVIDENCE = 0.3, 10
"""A face more probably belongs to a large group than to a small one, and two large groups need a
higher score. A pair's score gains `_SIZE_PRIOR` × log(larger size ÷ smaller size²), with each size
capped at `_MAX_EVIDENCE`."""
_STRETCH = 0.7
"""0 is plain average linkage, and 1 compares directions only."""

_MIN_THRESHOLD_DROP = 0.04
"""A smaller fall of the threshold would join too few groups to justify a pass."""
_NEIGHBOR_COUNT = 16
_ROWS_PER_BATCH = 4096
_BURST_COSINE = 0.9
"""From this cosine, faces are copies or shots of one burst, and count as one observation."""
_MAX_COOCCURRENCE = 0.2
"""Two groups may join if at most this fraction of the smaller is pictured with the other, so that
one mirror or collage does not split a person for good."""


def get_threshold(space: FeatureSpace, group_count: int) -> float:
    base = min(_MIN_THRESHOLD, _MAX_COSINE / float(space.impostor_deviation))
    return base + _THRESHOLD_SLOPE * float(np.log(max(group_count / _FEW_PEOPLE, 1)))


def stretch_means(space: FeatureSpace, means: np.ndarray) -> np.ndarray:
    """Rescale in place. A mean of varied faces is shorter, but more informative."""
    identities, conditions, _ = space.split_features(means)
    factors = (np.vecdot(identities, identities)[..., None] + 1e-6) ** (-_STRETCH / 2)
    identities *= factors
    conditions *= factors
    return means


def average_features(labels: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The float32 mean for each label, in the labels' order, and each row's index among those.

    `features` may be float16, and is converted a batch at a time.
    """
    _, indices, counts = np.unique(labels, return_inverse=True, return_counts=True)
    order, starts = np.argsort(indices, kind="stable"), get_group_starts(counts)
    means = np.empty((len(counts), features.shape[1]), np.float32)
    for first, last in split_groups(counts, _ROWS_PER_BATCH):
        sizes, batch = counts[first:last], means[first:last]
        rows, offsets = (
            features[order[starts[first] :][: sizes.sum()]].astype(np.float32),
            get_group_starts(sizes),
        )
        batch[:] = rows[offsets]
        for index in np.flatnonzero(sizes > 1).tolist():  # `reduceat` is slow along this axis.
            np.add.reduce(rows[offsets[index] : offsets[index] + sizes[index]], out=batch[index])
        batch /= sizes[:, None].astype(np.float32)
    return means, indices


def measure_typicality(space: FeatureSpace, features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each face's mean score against its group, itself included."""
    means, indices = average_features(groups, features)
    return np.concatenate(
        [
            np.vecdot(features[batch], space.to_templates(means[indices[batch]]))
            for batch in split_range(len(features), _ROWS_PER_BATCH)
        ]
    )


def cluster_faces(
    space: FeatureSpace,
    features: np.ndarray,
    pictures: np.ndarray,
    people: np.ndarray,
    seeds: np.ndarray,
    is_new: np.ndarray,
) -> np.ndarray:
    """Return, for each face, the index of the first face of its group.

    Faces with the same number in `seeds` start as one group. Only new faces, and the groups that
    they change, are queries. No group has two faces of one picture, and no two groups with
    different nonzero `people` are joined.
    """
    means, nodes = average_features(seeds, features)
    groups, threshold = _Groups(space, means, nodes, pictures, people), np.inf
    with limit_blas_threads():
        # The number of people shows only as they are grouped.
        while (lower := get_threshold(space, groups.count)) < threshold - _MIN_THRESHOLD_DROP:
            threshold, queries = lower, np.unique(groups.find_roots()[nodes[is_new]])
            # An unchanged group can only be joined by one that has changed since its query.
            while len(queries):
                queries = groups.join_pairs(groups.propose_pairs(queries, threshold), threshold)
    labels = _separate_cooccurring(space, groups.find_roots()[nodes], features, pictures)
    _, first_faces, indices = np.unique(labels, return_index=True, return_inverse=True)
    return first_faces[indices]


class _Groups:
    """Disjoint sets of nodes. What is known of a set is kept at its root."""

    def __init__(
        self,
        space: FeatureSpace,
        means: np.ndarray,
        nodes: np.ndarray,
        pictures: np.ndarray,
        people: np.ndarray,
    ) -> None:
        self._space, self._means, self.count = space, means, len(means)
        self._parents, self._evidence = [*range(self.count)], np.bincount(nodes)
        self._people, self._pictures = [0] * self.count, [set[int]() for _ in means]
        for node, picture, person in zip(*(v.tolist() for v in (nodes, pictures, people))):  # noqa: B905
            self._pictures[node].add(picture)
            self._people[node] = self._people[node] or person

    def find_roots(self) -> np.ndarray:
        roots = np.array(self._parents, int)
        while (roots != (parents := roots[roots])).any():
            roots = parents
        return roots

    def propose_pairs(
        self, queries: np.ndarray, threshold: float
    ) -> Iterator[tuple[float, int, int]]:
        """(−score, a, b) for each of the nearest groups that reaches the threshold, best first."""
        roots = np.unique(self.find_roots())
        vectors = np.empty((len(roots), self._space.split_features(self._means)[0].shape[1]), "f4")
        for batch in split_range(len(roots), _ROWS_PER_BATCH):
            vectors[batch] = self._space.split_features(self._get_rows(roots[batch]))[0]
        neighbors = find_neighbors(vectors, np.searchsorted(roots, queries), _NEIGHBOR_COUNT + 1)
        del vectors

        def score_batch(batch: slice) -> tuple[np.ndarray, ...]:
            a, b = np.broadcast_arrays(queries[batch, None], roots[neighbors[batch]])
            scores = self._score(queries[batch, None], b)
            is_kept = (scores >= threshold) & (a != b) & (neighbors[batch] >= 0)
            return -scores[is_kept], a[is_kept], b[is_kept]

        parts = map_threads(
            score_batch, split_range(len(queries), _ROWS_PER_BATCH // _NEIGHBOR_COUNT)
        )
        columns = [*map(np.concatenate, zip(*parts, strict=True))]
        order = np.argsort(columns[0], kind="stable")
        return chain.from_iterable(
            zip(*(column[order[batch]].tolist() for column in columns), strict=True)
            for batch in split_range(len(order), _ROWS_PER_BATCH)
        )

    def join_pairs(self, pairs: Iterator[tuple[float, int, int]], threshold: float) -> np.ndarray:
        """Join the best pairs first. Returns the groups that have changed."""
        deferred: list[tuple[float, int, int]] = []
        changed, seen = set[int](), set[tuple[int, ...]]()
        for pair in chain(pairs, [(np.inf, 0, 0)]):
            heapq.heappush(deferred, pair)
            while deferred and deferred[0][0] <= pair[0]:
                cost, a, b = heapq.heappop(deferred)
                a, b = sorted((self._find_root(a), self._find_root(b)))
                if a == b:
                    continue
                score = float(self._score(a, b)) if a in changed or b in changed else -cost
                if score < -cost - 1e-3:  # One of the two has grown since the pair was queued.
                    if score >= threshold and (key := (a, b, round(1000 * score))) not in seen:
                        seen.add(key)
                        heapq.heappush(deferred, (-score, a, b))
                elif self._may_join(a, b):
                    changed.add(self._join(a, b))
        return np.unique(self.find_roots()[[*changed]])

    def _get_rows(self, nodes: np.ndarray | int) -> np.ndarray:
        return stretch_means(self._space, self._means.take(nodes, axis=0))

    def _score(self, a: np.ndarray | int, b: np.ndarray | int) -> np.ndarray:
        sizes = (
            np.minimum(self._evidence[a], _MAX_EVIDENCE),
            np.minimum(self._evidence[b], _MAX_EVIDENCE),
        )
        scores = np.vecdot(self._space.to_templates(self._get_rows(a)), self._get_rows(b))
        return scores + _SIZE_PRIOR * np.log(np.maximum(*sizes) / np.minimum(*sizes) ** 2)

    def _find_root(self, node: int) -> int:
        while (parent := self._parents[node]) != node:
            node = parent
        return node

    def _may_join(self, a: int, b: int) -> bool:
        if len({self._people[a], self._people[b]} - {0}) > 1:
            return False
        shared_count = len(self._pictures[a] & self._pictures[b])
        return shared_count <= _MAX_COOCCURRENCE * min(self._evidence[a], self._evidence[b])

    def _join(self, a: int, b: int) -> int:
        if len(self._pictures[a]) < len(self._pictures[b]):
            a, b = b, a
        weights = int(self._evidence[a]), int(self._evidence[b])
        is_burst = self._space.compute_cosines(self._means[a], self._means[b]) >= _BURST_COSINE
        self._evidence[a] = max(weights) if is_burst else sum(weights)
        self._means[a] += weights[1] / sum(weights) * (self._means[b] - self._means[a])
        self._parents[b], self._people[a] = a, self._people[a] or self._people[b]
        self._pictures[a] |= self._pictures[b]
        self._pictures[b].clear()
        self.count -= 1
        return a


def _separate_cooccurring(
    space: FeatureSpace, labels: np.ndarray, features: np.ndarray, pictures: np.ndarray
) -> np.ndarray:
    """Keep a group's most typical face in each picture, and make the others singletons."""
    keys = np.unique(pictures, return_inverse=True)[1] * len(labels) + labels
    _, first_faces, counts = np.unique(keys, return_index=True, return_counts=True)
    affected = np.flatnonzero(np.isin(labels, labels[first_faces[counts > 1]]))
    scores = measure_typicality(space, features[affected], labels[affected])
    affected = affected[np.argsort(-scores, kind="stable")]
    evicted = np.delete(affected, np.unique(keys[affected], return_index=True)[1])
    labels[evicted] = -1 - evicted
    return labels
