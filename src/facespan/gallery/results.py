"""The results of a gallery's calls. The fields are those of the commands' JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal

from facespan._core.face import Box
from facespan.io.excerpts import format_excerpt
from facespan.io.sources import Photo


@dataclass(frozen=True)
class Candidate:
    """One of the people who are most like a face. It need not be a match."""

    name: str
    score: float
    stranger_rate: float
    """The fraction of strangers expected to score as high for anyone."""
    person_id: int
    metadata: dict[str, Any] | None = field(default=None, hash=False)


@dataclass(frozen=True)
class Identification:
    """One face in a photo; or a photo that has none, or cannot be read.

    True, as a condition, only if it is a match.
    """

    path: str | None
    status: Literal["match", "unknown", "no-face", "unreadable"]
    name: str | None = None
    """None unless the status is "match"."""
    candidate: str | None = None
    """The most similar person."""
    score: float | None = None
    stranger_rate: float | None = None
    """The fraction of strangers expected to score as high."""
    box: Box | None = None
    error: str | None = None
    """Why the file, or part of it, is unreadable."""
    quality: float | None = None
    """From 0 to 1: the face's expected match with a clean photo of itself."""
    reason: str | None = None
    """Why the face is unknown."""
    page: int | None = None
    """Counted from 1, in a file of pages or an animation."""
    person_id: int | None = field(default=None, kw_only=True)
    """The named person's id. It survives a renaming, and is never reused."""
    metadata: dict[str, Any] | None = field(default=None, kw_only=True, hash=False)
    """The named person's metadata, as `enroll` was given it."""
    candidates: list[Candidate] = field(default_factory=list, kw_only=True, hash=False)
    """The `top_k` most similar people, in descending order of score."""

    def __bool__(self) -> bool:
        return self.status == "match"

    def _repr_html_(self, photo: Photo | None = None) -> str:
        caption = self.name or self.error or f"({self.status})"
        caption += "" if self.score is None else f", {self.score:.1f}"
        return format_excerpt(self.path if photo is None else photo, self.box, self.page, caption)


@dataclass(frozen=True)
class Appearance(Identification):
    """One face in a video, from `start` to `end` in seconds. The box is where it was first seen."""

    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class Presence(Appearance):
    """One face in live video. The box is where it was last seen, at `end`."""

    track: int = 0
    """The same number for as long as the face stays in view."""
    time: str | None = None
    """When it was last recognised: this machine's date and time, in ISO 8601."""


@dataclass(frozen=True)
class Verification:
    """The answer to a claim. True, as a condition, if the claim is accepted."""

    path: str | None
    status: Literal["match", "no-match"]
    match: bool
    name: str | None
    """Who was claimed; None from `compare`."""
    score: float
    stranger_rate: float
    """The fraction of false claims expected to score as high."""
    box: Box | None
    """None for an embedding that came without one."""
    quality: float | None = None
    """The face's quality; from `compare`, the lower of the two."""
    reason: str | None = None
    """Set if a face's quality is too low for a decision."""
    networks: bool = False
    """Whether the pretrained models took part."""
    person_id: int | None = None
    """The claimed person's id."""
    metadata: dict[str, Any] | None = field(default=None, hash=False)
    """The claimed person's metadata."""

    def __bool__(self) -> bool:
        return self.match

    def _repr_html_(self) -> str:
        verdict = " for ".join(filter(None, [self.status, self.name]))
        return format_excerpt(self.path, self.box, 1, f"{verdict}, {self.score:.1f}")


@dataclass(frozen=True)
class EnrolledPhoto:
    """One photo in a gallery."""

    id: int
    """It never changes, and is never given to another photo."""
    name: str
    path: str | None
    """As it was given at enrolment; None for a photo from memory, or from gallery format 1."""


@dataclass(frozen=True)
class Person:
    """Someone who is enrolled."""

    name: str
    photos: int
    """How many."""
    first_photo: int
    """Its id."""
    person_id: int
    """It survives a renaming, and is never given to anyone else."""
    metadata: dict[str, Any] | None = field(default=None, hash=False)


@dataclass(frozen=True)
class Info:
    """A gallery's people and settings, and what to expect of it."""

    people: dict[str, int]
    """Photo counts, by name. It is 0 for someone who has only metadata."""
    method: str
    cropped: bool
    model_hash: str | None
    """The SHA-256 of the pretrained network, if one is used."""
    stranger_rate: float
    false_accept_rate: float
    threshold: float | None
    held_out_people: int
    """How many people the thresholds were measured on. With 0, they come from the prior."""
    recognition_rate: float | None
    """The fraction of enrolled people's new photos expected to be named, if it can be estimated."""
    problem: str | None = None
    """Why the gallery cannot answer at present."""
    networks: bool = False
    """Whether the pretrained models are used."""
    folders: list[str] = field(default_factory=list)
    """Those of its library."""
    model: str | None = None
    """The name of the pretrained model, if one is used."""
