"""Rejecting faces of too low a quality."""

from facespan._core.probes import Probe

MIN_QUALITY = 0.25
"""A face 100 pixels wide falls below this when it is blurred by about 7, or is cut to 10 cells."""
_DARK_LEVEL = 20
"""A mean grey level, and below it a width in pixels. They only choose the reason to give."""
_SMALL_WIDTH = 30


def get_rejection_reason(probe: Probe) -> str | None:
    if probe.quality >= MIN_QUALITY:
        return None
    cause = "blurred, grainy or covered"
    if probe.face.crop.size and probe.face.crop.mean() < _DARK_LEVEL:
        cause = "dark"
    elif 0 < probe.face.width < _SMALL_WIDTH:
        cause = "small"
    return f"the face is too {cause} to tell who it is"
