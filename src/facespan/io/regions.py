"""Named faces in XMP: the Metadata Working Group's regions, and Microsoft's older rectangles.

Both are fractions of the picture as it is stored, before its EXIF orientation is applied.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from facespan._core.errors import InputError
from facespan._core.face import Box
from facespan.io import xmp
from facespan.io.photos import Header

_MIRRORED = {2: [0], 3: [0, 1], 4: [1], 6: [0], 7: [0, 1], 8: [1]}
"""By EXIF orientation, the axes that run backwards once 5 to 8 have swapped the two."""
_SAME_SHAPE = 0.02
_PLACEHOLDER = re.compile(
    r"\W*|f{16}|(unknown|unnamed|unconfirmed|unidentified|untitled|ignored|no name|unbekannt"
    r"|inconnue?|desconocid[oa]|sconosciut[oa]|onbekend)( person| people| face)?\W*\d*"
    r"|(person|face)[ _#]*\d+",
    re.IGNORECASE,
)
"""What programs call a face that has no name. Picasa writes sixteen times f."""


class Region(NamedTuple):
    name: str
    box: Box
    """In the upright photo."""


def is_placeholder(name: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(name)) and name.isascii()


class Regions:
    """The regions in one packet, for the photo with `header`. `token` signs those that we write."""

    def __init__(self, content: bytes, header: Header, token: str) -> None:
        self._packet, self._header, self._token = xmp.Packet(content), header, token
        self._info = self._packet.find_property("mwg-rs:Regions")
        self._upright = np.array(header.upright, float)
        rotations = (xmp.get_text(entry, "mwg-rs:Rotation") for entry in self._iter_entries())
        self._rotation = next(filter(None, rotations), "")
        """Adobe's programs write it. They state the upright size, but use the stored frame."""

    def list_foreign(self, with_microsoft: bool = True) -> list[Region]:
        """The named faces that a person or another program put there."""
        named = [
            Region(name, self._read_box(entry))
            for entry in self._iter_entries()
            if not is_placeholder(name := xmp.get_text(entry, "mwg-rs:Name"))
            and xmp.get_text(entry, "mwg-rs:Type").lower() in ("face", "")
            and not self._is_ours(entry)
        ]
        if named or not with_microsoft:
            return named
        return [
            region for region in self._iter_microsoft_regions() if not is_placeholder(region.name)
        ]

    def list_unboxed_names(self) -> list[str]:
        """IPTC's people in the image."""
        people = xmp.iter_items(self._packet.find_property("Iptc4xmpExt:PersonInImage"))
        return [(item.text or "").strip() for item in people]

    def list_values(self) -> list[str]:
        return self._packet.list_values()

    def is_resized(self) -> bool:
        """Whether the regions were made for a picture of another size, as before a crop."""
        return sorted(self._read_applied_size()) != sorted(self._upright)

    def remove_ours(self, is_stale: Callable[[str], bool]) -> bytes | None:
        """The packet without our regions whose name is stale; None for no change."""
        entries = filter(self._is_ours, self._iter_entries())
        stale = [entry for entry in entries if is_stale(xmp.get_text(entry, "mwg-rs:Name"))]
        for entry in stale:
            entry.getparent().remove(entry)
        return self._packet.serialize() if stale else None

    def remove_regions(self, is_stale: Callable[[Region], bool]) -> None:
        """Remove stale regions of any author. All are stale if the picture's aspect has changed."""
        for entry in [*self._iter_entries()]:
            name = xmp.get_text(entry, "mwg-rs:Name")
            if not self._list_fitting_orientations() or is_stale(
                Region(name, self._read_box(entry))
            ):
                entry.getparent().remove(entry)

    def has_ours(self) -> bool:
        return any(map(self._is_ours, self._iter_entries()))

    def replace_ours(self, regions: Iterable[Region]) -> bytes | None:
        """Return the packet with our regions replaced by `regions`, or None for no change."""
        before, remaining = self._packet.serialize(), {box: name for name, box in regions}
        for entry in [*filter(self._is_ours, self._iter_entries())]:
            # One that stays is changed where it is, since another program may have added to it.
            if self._list_fitting_orientations() and (
                name := remaining.pop(self._read_box(entry), None)
            ):
                xmp.set_text(entry, "mwg-rs:Name", name)
                xmp.set_text(
                    xmp.find_field(entry, "mwg-rs:Extensions"),
                    "facespan:Mark",
                    self._compute_mark(name),
                )
            else:
                entry.getparent().remove(entry)
        if remaining and not [*self._iter_entries()]:
            self._record_size()
        for box, name in remaining.items():
            self._add(Region(name, box))
        return None if (after := self._packet.serialize()) == before else after

    def _iter_entries(self) -> Iterator[xmp.Node]:
        return xmp.iter_items(xmp.find_field(self._info, "mwg-rs:RegionList"))

    def _read_box(self, entry: xmp.Node) -> Box:
        area = xmp.find_field(entry, "mwg-rs:Area")
        is_circle, applied = bool(xmp.get_text(area, "stArea:d")), self._read_applied_size()
        keys = "xydd" if is_circle else "xywh"
        center, size = _parse_area(xmp.get_text(area, f"stArea:{key}") for key in keys)
        if self._rotation and self._header.orientation > 4:
            applied = np.sort(applied)[:: 1 if self._header.width < self._header.height else -1]
        if xmp.get_text(area, "stArea:unit") == "pixel":
            center, size = center / applied, size / applied
        elif is_circle:  # A normalized diameter is a fraction of the shorter side.
            size *= applied.min() / applied
        corners = np.array([center - size / 2, center + size / 2])
        return self._to_box(corners, self._get_orientation())

    def _iter_microsoft_regions(self) -> Iterator[Region]:
        for entry in xmp.iter_items(
            xmp.find_field(self._packet.find_property("MP:RegionInfo"), "MPRI:Regions")
        ):
            if rectangle := xmp.get_text(entry, "MPReg:Rectangle"):
                corner, size = _parse_area(rectangle.split(","))
                box = self._to_box(np.array([corner, corner + size]), self._header.orientation)
                yield Region(xmp.get_text(entry, "MPReg:PersonDisplayName"), box)

    def _read_applied_size(self) -> np.ndarray:
        """The size of the picture that the regions were made for."""
        size = xmp.find_field(self._info, "mwg-rs:AppliedToDimensions")
        with suppress(ValueError):
            return _parse_numbers(xmp.get_text(size, f"stDim:{side}") for side in "wh").clip(1)
        return np.array(self._header[:2])

    def _list_fitting_orientations(self) -> list[int]:
        """The orientations under which that is the photo's shape. Some programs go by the upright
        picture."""
        orientation = self._header.orientation
        frames = (
            (self._header[:2], orientation),
            (self._upright, orientation if self._rotation else 1),
        )
        return [
            turn
            for size, turn in frames
            if np.ptp(np.log(self._read_applied_size() / size)) < _SAME_SHAPE
        ]

    def _get_orientation(self) -> int:
        if not (fits := self._list_fitting_orientations()):
            raise InputError("its face regions were made for a picture of another shape")
        return fits[0]

    def _record_size(self) -> None:
        self._rotation = ""
        if self._info is None:
            self._info = self._packet.add_property("mwg-rs:Regions")
        if (old := xmp.find_field(self._info, "mwg-rs:AppliedToDimensions")) is not None:
            old.getparent().remove(old)
        width, height = map(str, self._header[:2])
        size = {"stDim:w": width, "stDim:h": height, "stDim:unit": "pixel"}
        xmp.add_structure(self._info, "mwg-rs:AppliedToDimensions", size)

    def _to_box(self, corners: np.ndarray, orientation: int) -> Box:
        corners = _mirror_corners(corners[:, ::-1] if orientation > 4 else corners, orientation)
        pixels = np.sort(corners.clip(0, 1), axis=0) * self._upright
        return tuple(np.rint(pixels).astype(int).ravel().tolist())

    def _add(self, region: Region) -> None:
        orientation = self._get_orientation()
        corners = _mirror_corners(np.reshape(region.box, (2, 2)) / self._upright, orientation)
        corners = corners[:, ::-1] if orientation > 4 else corners
        numbers = (*corners.mean(axis=0), *np.ptp(corners, axis=0))
        area = {f"stArea:{key}": f"{value:.6f}" for key, value in zip("xywh", numbers, strict=True)}
        entry = xmp.add_structure(
            xmp.ensure_bag(self._info, "mwg-rs:RegionList"),
            "rdf:li",
            {"mwg-rs:Name": region.name, "mwg-rs:Type": "Face"}
            | ({"mwg-rs:Rotation": self._rotation} if self._rotation else {}),
        )
        xmp.add_structure(entry, "mwg-rs:Area", area | {"stArea:unit": "normalized"})
        xmp.add_structure(
            entry, "mwg-rs:Extensions", {"facespan:Mark": self._compute_mark(region.name)}
        )

    def _is_ours(self, entry: xmp.Node) -> bool:
        mark = xmp.get_text(xmp.find_field(entry, "mwg-rs:Extensions"), "facespan:Mark")
        return mark == self._compute_mark(xmp.get_text(entry, "mwg-rs:Name"))

    def _compute_mark(self, name: str) -> str:
        """The mark hashes the name, so a region that someone has renamed is no longer ours."""
        return hashlib.sha256(f"{self._token} {name.strip()}".encode()).hexdigest()[:16]


def _mirror_corners(corners: np.ndarray, orientation: int) -> np.ndarray:
    return np.where(np.isin([0, 1], _MIRRORED.get(orientation, [])), 1 - corners, corners)


def _parse_numbers(texts: Iterable[str]) -> np.ndarray:
    return np.asarray_chkfinite([*map(float, texts)])


def _parse_area(texts: Iterable[str]) -> np.ndarray:
    try:
        return _parse_numbers(texts).reshape(2, 2)
    except ValueError:
        raise InputError("a face region's area is not four numbers") from None
