"""The results of a library's calls. The fields are those of the commands' JSON."""

from dataclasses import dataclass, field

from facespan._core.face import Box
from facespan.io.excerpts import format_excerpt
from facespan.storage.enrollment import Enrolment

_FACES_SHOWN = 4


@dataclass(frozen=True)
class LibraryFace:
    """One face in one file. Exact copies of a file share their faces' ids."""

    group: int | None
    path: str
    box: Box
    id: int
    page: int = 1
    name: str | None = None
    score: float | None = None
    """How like the person, the example or the rest of its group it is."""
    start: float | None = None
    """In a video, the seconds at which the face comes into view and leaves it."""
    end: float | None = None

    def _repr_html_(self) -> str:
        return format_excerpt(self.path, self.box, self.page, self.name or f"face {self.id}")


@dataclass(frozen=True)
class Group:
    """The faces of one unnamed person, the most typical first."""

    number: int
    faces: list[LibraryFace]

    @property
    def size(self) -> int:
        """How many faces it has, counting those in copies of a file once."""
        return len({face.id for face in self.faces})

    def _repr_html_(self) -> str:
        figures = "".join(face._repr_html_() for face in self.faces[:_FACES_SHOWN])
        return f"<div><p>Group {self.number}: {self.size:,} faces</p>{figures}</div>"


@dataclass
class Scan:
    """The result of a scan. All numbers but `faces` count files."""

    read: int = 0
    unchanged: int = 0
    moved: int = 0
    deleted: int = 0
    faces: int = 0
    """The number of faces in the whole library."""
    named: dict[str, int] = field(default_factory=dict)
    """Faces that took a name from a photo or a sidecar, by name."""
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Files that could not be read, and why. The next scan tries them again."""
    moves: dict[str, str] = field(default_factory=dict)
    """The new path of each file that has moved, by its old one."""
    deletions: list[str] = field(default_factory=list)
    """The paths that have left the library."""


@dataclass
class Naming(Enrolment):
    """The result of naming faces. `added` has the few that were enrolled."""

    named: dict[str, int] = field(default_factory=dict)
    """Faces, by name."""


@dataclass
class Tagging:
    """The result of writing names to sidecars."""

    written: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Faces that another program has given another name, and sidecars that keep an erased name."""
    errors: list[str] = field(default_factory=list)


@dataclass
class Export:
    """The result of updating an export. The numbers count links or copies."""

    added: int = 0
    unchanged: int = 0
    deleted: int = 0
    notes: list[str] = field(default_factory=list)
    """Files that someone has changed since they were exported, which were left."""
    errors: list[str] = field(default_factory=list)
