"""A pipeline that ends in a matcher."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline


class MatchingPipeline(Pipeline):
    def score_clients(self, X: Any) -> np.ndarray:
        return self[-1].score_clients(self[:-1].transform(X))


def build_pipeline(*steps: Any) -> MatchingPipeline:
    return MatchingPipeline(make_pipeline(*steps).steps)
