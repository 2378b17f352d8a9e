"""What the user has decided about a library's faces.

An annotation is keyed by an *anchor*: the id that a face had when its picture was first indexed.
The same face in any later version or copy of that picture has the same anchor.
"""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from facespan.storage.blobs import IN_ID_LIST, format_id_list
from facespan.storage.records import Records

COLUMNS = "anchor INTEGER PRIMARY KEY, annotation TEXT"
MAX_REFERENCES = 8
"""The most anchors that one rejection adds to `apart_from`."""


class Annotation(NamedTuple):
    person: int = 0
    enrolled: str | None = None
    """The digest of the photo that was enrolled from the face."""
    not_people: tuple[int, ...] = ()
    apart_from: tuple[int, ...] = ()
    """The anchors of a few faces of each group or person that it was rejected from."""
    rejections: int = 0
    is_ignored: bool = False
    erased_until: int = 0
    """Nonzero if the face is erased. Photos that are enrolled from this id on can restore it."""
    tagged: str | None = None
    """The name that the photo or its sidecar last gave it."""
    is_pending: bool = False
    """Whether that name is still to be imported."""

    def replace_tag(self, source: Annotation) -> Annotation:
        """A copy with the fields that a scan sets taken from `source`."""
        return self._replace(tagged=source.tagged, is_pending=source.is_pending)


EMPTY = Annotation()


class Annotations:
    """The table, inside one transaction. Even an empty row keeps its anchor from being swept."""

    def __init__(self, records: Records) -> None:
        self._records, self._run = records, records.connection.execute

    def read(self, anchors: Iterable[int] | None = None) -> dict[int, Annotation]:
        if anchors is None:
            return self._select("true")
        return self._select(f"anchor {IN_ID_LIST}", *format_id_list(anchors))

    def find_with(self, field: str) -> dict[int, Annotation]:
        """Return the annotations in which `field` is set."""
        return self._select("instr(annotation, ?) AND annotation ->> ?", field, f"$.{field}")

    def find_named(self, people: Iterable[int]) -> list[int]:
        query = (
            f"SELECT anchor FROM library_annotations WHERE annotation ->> '$.person' {IN_ID_LIST}"
        )
        return [anchor for (anchor,) in self._run(query, format_id_list(people))]

    def write(self, annotations: Mapping[int, Annotation]) -> None:
        stored = self.read(annotations)
        for anchor in annotations:
            self._records.journal.setdefault(anchor, stored.get(anchor, EMPTY))
        rows = zip(annotations, map(format_annotation, annotations.values()), strict=True)
        query = "INSERT OR REPLACE INTO library_annotations VALUES (?, ?)"
        self._records.connection.executemany(query, rows)
        # A face is grouped only with those that were rejected as often.
        regrouped = [
            anchor
            for anchor, annotation in annotations.items()
            if annotation.rejections != stored.get(anchor, EMPTY).rejections
            and not annotation.erased_until
        ]
        if regrouped:
            query = f"UPDATE library_faces SET cluster = NULL WHERE anchor {IN_ID_LIST}"
            self._run(query, format_id_list(regrouped))
            invalidate_groups(self._records)

    def update(self, anchors: Iterable[int], **fields: Any) -> None:
        stored = self.read(anchors := [*anchors])
        self.write({key: stored.get(key, EMPTY)._replace(**fields) for key in anchors})

    def delete(self, anchors: Iterable[int]) -> None:
        self._run(
            f"DELETE FROM library_annotations WHERE anchor {IN_ID_LIST}", format_id_list(anchors)
        )

    def _select(self, condition: str, *parameters: str) -> dict[int, Annotation]:
        rows = self._run(f"SELECT * FROM library_annotations WHERE {condition}", parameters)
        return {anchor: parse_annotation(text) for anchor, text in rows}


def invalidate_groups(records: Records) -> None:
    """Erase the groups' cached means. Call it after any change of the faces."""
    state = records.get_metadata("library")
    records.set_metadata("library", state | {"changes": state["changes"] + 1})
    records.connection.execute("DELETE FROM library_means")


# Both are cached, since the faces of a named group all have the same annotation.
@lru_cache(maxsize=4096)
def format_annotation(annotation: Annotation) -> str:
    return json.dumps({k: v for k, v in annotation._asdict().items() if v}, ensure_ascii=False)


@lru_cache(maxsize=4096)
def parse_annotation(text: str) -> Annotation:
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in json.loads(text).items()
    }
    return Annotation(**fields)
