"""The built-in recognizer's implementation of `Encoder`."""

import json
from functools import cache
from importlib.resources import files

from facespan._core.probes import InMemoryPhotos, Photos, Probe, ScoreStatistics
from facespan.builtin.extraction import FeatureExtractor
from facespan.builtin.recognizer import Recognizer


class BuiltinEncoder(FeatureExtractor):
    name = "edges"

    @property
    def digest(self) -> str:
        return self.prior.digest

    @property
    def statistics(self) -> ScoreStatistics:
        return _load_statistics()

    def create_scorer(self, photos: Photos, adapt: bool = True) -> Recognizer:
        return Recognizer(self, photos, adapt)

    def score_pair(self, first: Probe, second: Probe) -> float:
        # Scores are not symmetric, so the face of lower quality is the probe.
        probe, client = sorted([first, second], key=lambda p: (p.quality, p.face.crop.tobytes()))
        recognizer = self.create_scorer(InMemoryPhotos.from_probes([client]))
        return recognizer.score_clients([probe]).item()


@cache
def _load_statistics() -> ScoreStatistics:
    return ScoreStatistics(**json.loads((files(__package__) / "priors/scores.json").read_bytes()))
