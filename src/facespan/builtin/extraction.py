"""The edge maps of faces, as the prior sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from facespan._core.face import Face
from facespan._core.probes import Probe, stack_records
from facespan._core.threads import split_range
from facespan.builtin.condition import extract_condition_features
from facespan.builtin.edges import measure_edges
from facespan.builtin.prior import Prior, load_prior

BATCH_SIZE = 12
"""The maps of this many faces fit a core's cache."""


@dataclass(frozen=True)
class FeatureExtractor:
    custom_prior: Prior | None = field(default=None, repr=False)
    """Set in training. The shipped prior is not a field, so that it is never pickled."""

    @property
    def prior(self) -> Prior:
        return self.custom_prior or load_prior()

    @cached_property
    def record_type(self) -> np.dtype:
        """A structured type with a field for each part."""
        numbers = [("shared", "<f4"), ("quality", "<f4")]
        return np.dtype(
            [
                (name, [("vector", "<f2", space.projection.shape[::2]), *numbers])
                for name, space in self.prior.spaces.items()
            ]
        )

    def encode(self, faces: Sequence[Face], as_probes: bool = True) -> list[Probe]:
        """Without `as_probes`, the shifted views are skipped, and the results can only be
        enrolled."""
        batches = split_range(len(faces), BATCH_SIZE) if faces else ()
        return [probe for batch in batches for probe in self._encode_batch(faces[batch], as_probes)]

    def _encode_batch(self, faces: Sequence[Face], as_probes: bool) -> list[Probe]:
        # BLAS rounds a row by its position in a product, so throughout, each face has its own.
        prior, measurements = self.prior, measure_edges(faces, as_probes)
        features = extract_condition_features(measurements, prior.clean)
        records, views = np.zeros(len(faces), self.record_type), {}
        for name, space in prior.spaces.items():
            part, views[name] = records[name], space.project_views(measurements.views[name])
            part["vector"] = views[name][:, 0, :, 0]
            part["shared"] = np.maximum(prior.shared[name](features), 0)
            part["quality"] = prior.quality[name](features).clip(0, 1)
        qualities = np.min([records[name]["quality"] for name in views], axis=0).tolist()
        return [
            Probe(face, records[i : i + 1], qualities[i], {k: v[i] for k, v in views.items()})
            for i, face in enumerate(faces)
        ]


def split_parts(probes: Sequence[Probe]) -> dict[str, tuple[list[np.ndarray], np.ndarray]]:
    """Return each part's views and its field of the probes' records."""
    records = stack_records(probes)
    return {name: ([p.views[name] for p in probes], records[name]) for name in probes[0].views}
