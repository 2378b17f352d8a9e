"""The interface of a face detector."""

from typing import ClassVar, Protocol

from PIL import Image

from facespan._core.geometry import OrientedBox


class Detector(Protocol):
    """A two-stage detector: a fast search of the whole image, and refinement of each candidate.

    A confidence of 0 is the detector's threshold, and a clear face has about 1.
    """

    name: ClassVar[str]
    holds_gil: ClassVar[bool]
    """If so, only processes can run it in parallel."""
    mode: ClassVar[str]
    """Pillow's name for the pixel format that `propose` takes."""
    window: ClassVar[int]
    """The width in pixels of the smallest face that `propose` finds."""
    default_min_face: ClassVar[tuple[int, float]]
    """A width in pixels, and a fraction of the photo's shorter side. The larger applies."""
    upright_confidence: ClassVar[float]
    """From this confidence, a face is known not to be sideways or upside down."""
    rotated_zoom: ClassVar[float]
    """At this scale, three rotated copies cost under half as much to search as the image."""

    def get_zoom(self, shorter_side: float, min_face: float) -> float:
        """The scale at which to search a photo for faces that are `min_face` pixels wide."""

    def propose(self, image: Image.Image) -> list[OrientedBox]:
        """Candidates for upright faces, in descending order of confidence."""

    def refine(self, image: Image.Image, candidate: OrientedBox) -> OrientedBox | None:
        """The exact box of the face at `candidate`, which may have any angle; or None."""
