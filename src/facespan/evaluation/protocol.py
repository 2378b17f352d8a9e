"""The protocols by their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facespan import protocols
from facespan._core.errors import InputError
from facespan.io.text import read_lines

_DESCRIPTIONS = {
    "first": "Each person is enrolled from their first {k} {noun}, and the others are probes.",
    "random": "Each person is enrolled from {k} random {noun} and the others are probes, {repeats} "
    "times over.",
    "open-set": "Three fifths of the people are enrolled from {k} random {noun}, {repeats} times "
    "over. Another fifth set the threshold for an FPIR of {rate:g}%, and the last fifth judge it.",
    "verification": "Each person is enrolled from their first {k} {noun}, the next two set "
    "the threshold at the equal error, and the others judge it.",
    "orl": "Yuan and Wu's protocol: photos 1–2 are enrolled, photos 1–4 set the threshold at the "
    "equal error, and the others judge it.",
    "lausanne-1": "XM2VTS's Lausanne protocol, configuration I.",
    "lausanne-2": "XM2VTS's Lausanne protocol, configuration II.",
}
_WITH_K = ("first", "random", "open-set", "verification")
Splits = Sequence[protocols.Split | protocols.ThreeWaySplit]


@dataclass(frozen=True)
class Protocol:
    """A protocol as the command names it: "first-5", "open-set", "lausanne-2"."""

    name: str = "first"
    repeats: int = 10
    """How many splits the random protocols draw."""
    seed: int = 0
    stranger_rate: float = 0.01
    """The FPIR that "open-set" sets its threshold for."""
    impostor_lists: tuple[Path | None, Path | None] = (None, None)
    """For Lausanne: the files of the evaluation impostors' ids, and of the test impostors'."""

    def __post_init__(self) -> None:
        if self.name not in _DESCRIPTIONS and self.kind not in _WITH_K:
            raise InputError(
                f"There is no protocol {self.name!r}; choose from first-K, random-K, open-set-K, "
                "verification-K, orl, lausanne-1 and lausanne-2, with a number for K"
            )

    @property
    def kind(self) -> str:
        """The name without its K."""
        return self.name if self.name in _DESCRIPTIONS else re.sub(r"[-:=]\d{1,6}$", "", self.name)

    def k(self, labels: np.ndarray) -> int:
        """Return K from the name, or else half of the median photo count, from 1 to 5.

        Parameters
        ----------
        labels : array of shape (n_photos,)
            The person in each photo.
        """
        if stated := re.search(r"\d+$", self.name):
            return int(stated[0])
        return int(np.clip(np.median(np.unique(labels, return_counts=True)[1]) // 2, 1, 5))

    def splits(self, labels: np.ndarray) -> Splits:
        """Return the indices of the photos to enrol, to set the threshold on, and to test.

        Parameters
        ----------
        labels : array of shape (n_photos,)
            The person in each photo.
        """
        k = self.k(labels)
        match self.kind:
            case "first":
                return protocols.first_k(labels, k)
            case "random":
                return protocols.random_k(labels, k, self.repeats, self.seed)
            case "open-set":
                return protocols.open_set(labels, k, self.repeats, self.seed)
            case "verification":
                return protocols.verification(labels, k)
            case "orl":
                return protocols.orl_verification(labels)
        evaluation, test = self.impostor_lists
        if evaluation is None or test is None:
            raise InputError(
                "Lausanne needs the lists of ids that come with XM2VTS: "
                "add --evaluation-impostors FILE and --test-impostors FILE"
            )
        return protocols.lausanne(labels, k, _read_ids(evaluation), _read_ids(test))

    def describe(self, labels: np.ndarray, noun: str = "photos") -> str:
        """The data set and the protocol, in words.

        Parameters
        ----------
        labels : array of shape (n_photos,)
            The person in each photo.
        noun : str, default "photos"
            The plural word for the samples.
        """
        facts = {"k": self.k(labels), "repeats": self.repeats, "rate": 100 * self.stranger_rate}
        text = _DESCRIPTIONS[self.kind].format(noun=noun[:-1] if facts["k"] == 1 else noun, **facts)
        return f"{len(labels):,} {noun} of {len(set(labels)):,} people. {text}"


def _read_ids(path: Path) -> list[str]:
    return [word for line in read_lines(path) for word in re.findall(r"[^\s,;]+", line)]
