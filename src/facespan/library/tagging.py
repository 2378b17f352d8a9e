"""Writing the library's names to sidecars, and taking out those that no longer hold."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from facespan._core.errors import InputError, UnreadableError
from facespan._core.files import get_stamp
from facespan._core.progress import track
from facespan.io.media_types import MediaType, detect_media_type
from facespan.io.photos import Header, read_header
from facespan.io.regions import Region, Regions
from facespan.io.sidecars import find_sidecars, read_sidecar, write_sidecar
from facespan.io.text import fold_name
from facespan.library.boxes import find_box
from facespan.library.directories import walk_directories
from facespan.library.results import LibraryFace, Tagging
from facespan.storage.index import State, open_index
from facespan.storage.names import is_valid

_NO_PHOTO = Header(1, 1, 1, b"")


def write_tags(path: Path, named: Iterable[LibraryFace], short_names: bool) -> Tagging:
    with open_index(path) as index:
        files, names = index.read_files(), index.records.read_people().values()
        directories = [*index.list_directories(), *index.list_directories(dropped=True)]
        writer = _Writer(index.read_state(), {*map(fold_name, names)})
    by_photo, outcome = defaultdict(list), writer.outcome
    for face in named:
        if not is_valid(face.name):  # An earlier release may have stored it.
            outcome.errors.append(f"{face.name!a} cannot be written to XMP; use `rename`")
        elif face.page == 1 and face.start is None:  # Regions cannot give a page or a time.
            by_photo[face.path].append(Region(face.name or "", face.box))
    outcome.errors = [*dict.fromkeys(outcome.errors)]
    # A photo with no names may have a sidecar with names that have since been taken back.
    sidecars, visited = find_sidecars(files, short_names), set[str]()
    photos = [p for p in sorted(files) if p in by_photo or get_stamp(sidecars[p][-1])]
    for photo in track(photos, "Tagging", len(photos)):
        if get_stamp(photo) != files[photo].stamp:
            outcome.errors.append(f"{photo}: it has moved or changed; scan again")
        elif detect_media_type(Path(photo)) != MediaType.VIDEO:
            visited.update(sidecars[photo])
            writer.tag_photo(photo, sidecars[photo], by_photo[photo])
    # A sidecar stays behind when its photo is renamed or deleted, or its directory is dropped.
    for _, entries in walk_directories([*filter(os.path.isdir, directories)], lambda _: False, []):
        for entry in entries or ():
            if entry.name.lower().endswith(".xmp") and entry.path not in visited:
                writer.clean_sidecar(entry.path)
    for directory in directories if writer.state.erased_names else ():
        if not Path(directory).is_dir():
            outcome.notes.append(f"{directory}: not there, so its sidecars may keep erased names")
    return outcome


@dataclass
class _Writer:
    state: State
    name_keys: set[str]
    """The folded names of everyone in the gallery."""
    outcome: Tagging = field(default_factory=Tagging)

    def tag_photo(self, photo: str, sidecars: Sequence[str], faces: Sequence[Region]) -> None:
        for sidecar in sidecars:
            with self._report_errors(sidecar):
                header, content = read_header(photo), read_sidecar(sidecar)
                if not content.strip() and faces:
                    regions = self._copy_embedded(header, faces)
                else:
                    regions = Regions(content, header, self.state.token)
                if sidecar == sidecars[0] or regions.has_ours():
                    self._write(
                        sidecar,
                        regions.replace_ours(self._select_untagged(sidecar, regions, faces)),
                    )
                self._report_erased(sidecar, regions)

    def clean_sidecar(self, sidecar: str) -> None:
        """Remove stale names from a sidecar that belongs to no photo in the library."""
        with self._report_errors(sidecar):
            if (content := read_sidecar(sidecar)) and (
                self.state.erased_names or b"facespan" in content
            ):
                regions = Regions(content, _NO_PHOTO, self.state.token)
                self._write(
                    sidecar, regions.remove_ours(lambda n: fold_name(n) not in self.name_keys)
                )
                self._report_erased(sidecar, regions)

    def _copy_embedded(self, header: Header, faces: Sequence[Region]) -> Regions:
        """Programs prefer a sidecar to the photo's own XMP, so a new one starts from that."""
        boxes = [face.box for face in faces]
        with suppress(InputError):  # The scan has reported what is wrong with it.
            regions = Regions(header.xmp, header, self.state.token)
            regions.remove_regions(
                lambda region: (
                    find_box(region.box, boxes) is not None or self._is_erased(region.name)
                )
            )
            return regions
        return Regions(b"", header, self.state.token)

    def _select_untagged(
        self, sidecar: str, regions: Regions, faces: Sequence[Region]
    ) -> list[Region]:
        others, boxes = (
            regions.list_foreign(with_microsoft=False) if faces else [],
            [f.box for f in faces],
        )
        tagged = {find_box(region.box, boxes): region.name for region in others}
        for number, face in enumerate(faces):
            if fold_name(name := tagged.get(number, face.name)) != fold_name(face.name):
                self.outcome.notes.append(
                    f"{sidecar}: it names a face {name!r}, not {face.name!r}; left unchanged"
                )
        untagged = (face for number, face in enumerate(faces) if number not in tagged)
        return sorted(untagged, key=lambda region: region.box)

    def _write(self, sidecar: str, content: bytes | None) -> None:
        if content:
            write_sidecar(sidecar, content)
            self.outcome.written.append(sidecar)

    def _is_erased(self, name: str) -> bool:
        is_erased = self.state.hash_name(name) in self.state.erased_names
        return is_erased and fold_name(name) not in self.name_keys

    def _report_erased(self, sidecar: str, regions: Regions) -> None:
        """Other programs copy a name into regions and keywords of their own, such as People/Ada."""
        values = {*regions.list_values()} if self.state.erased_names else ()
        parts = {part.strip() for value in values for part in (value, *re.split(r"[/|]", value))}
        for name in sorted(filter(self._is_erased, parts)):
            self.outcome.notes.append(
                f"{sidecar}: it keeps the erased name {name!r}, in what another program wrote"
            )

    @contextmanager
    def _report_errors(self, sidecar: str) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            cause = getattr(error, "strerror", None) or getattr(error, "cause", str(error))
            self.outcome.errors.append(f"{UnreadableError(sidecar, cause)}; it was left as it is")
