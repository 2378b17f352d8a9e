"""Fusing the parts' scores into one."""

import numpy as np

from facespan.builtin.edges import COARSE, FINE

_FINE_WEIGHT = 0.8
"""Coarse gradients are the more accurate part in ordinary lighting."""
_INVERSE_TEMPERATURE = 2.0
"""The inverse temperature of the soft maximum over the parts."""
_LOW_QUALITY_RAMP = (0.3, 0.5)
"""Below this range of quality, little but the head's shape is left, which look-alikes share."""
_LOW_QUALITY_MARGIN = 0.6
"""What such a face's score loses. It was set on Faces94, blurred by 5 pixels."""


def fuse_scores(scores: dict[str, np.ndarray], quality: dict[str, np.ndarray]) -> np.ndarray:
    """Both are by part, and (probes × clients). `quality` is the lower of the two photos'."""
    # A soft maximum: a part with a high score overrides one that fails on shadow or pose.
    logits = (
        _INVERSE_TEMPERATURE * scores[COARSE.name],
        _INVERSE_TEMPERATURE * _FINE_WEIGHT * scores[FINE.name],
    )
    joined = np.logaddexp(*logits) / _INVERSE_TEMPERATURE
    return joined - np.interp(quality[FINE.name], _LOW_QUALITY_RAMP, [_LOW_QUALITY_MARGIN, 0])
