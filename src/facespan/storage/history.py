"""The log of changes that `undo` reverses.

An entry has the value before and after of each name, photo owner, annotation and person's
metadata that one action changed. A photo that it took from its owner keeps its picture for as
long as the entry lasts.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from facespan._core.errors import InputError
from facespan.io.text import fold_name, normalize_name
from facespan.storage.annotations import EMPTY, Annotation, format_annotation, parse_annotation
from facespan.storage.index import Index
from facespan.storage.pictures import VECTOR_PREFIX
from facespan.storage.records import Records

MAX_ENTRIES = 100

type Diff[Value] = dict[int, tuple[Value, Value]]


@dataclass
class Entry:
    description: str
    names: Diff[str | None]
    owners: Diff[int | None]
    annotations: Diff[Annotation]
    digests: dict[int, str]
    """The digests of the photos that lost their owner."""
    metadata: Diff[str | None]

    def to_bytes(self) -> bytes:
        # Without the tags, which `undo` does not restore and an erasure would have to find.
        texts = {
            key: [format_annotation(side.replace_tag(EMPTY)) for side in pair]
            for key, pair in self.annotations.items()
        }
        tables = self.names, self.owners, texts, self.digests, self.metadata
        return json.dumps([self.description, *([*table.items()] for table in tables)]).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        description, names, owners, texts, digests, *metadata = json.loads(content)
        annotations = {key: (parse_annotation(a), parse_annotation(b)) for key, (a, b) in texts}
        return cls(
            description, dict(names), dict(owners), annotations, dict(digests), dict(*metadata)
        )

    def list_people(self) -> set[int | None]:
        """The ids of everyone whom it concerns."""
        annotations = {side for pair in self.annotations.values() for side in pair}
        named = (person for side in annotations for person in (side.person, *side.not_people))
        owners = (side for pair in self.owners.values() for side in pair)
        return {*self.names, *self.metadata, *owners, *named}


@contextmanager
def record_change(records: Records, description: str | None) -> Iterator[None]:
    """Log what is done inside. Without a `description`, the change cannot be undone."""
    people, owners, digests = records.read_people(), records.read_owners(), records.read_digests()
    metadata = records.read_person_metadata()
    records.journal.clear()
    yield
    remove_unused_people(records)
    annotations = Index(records).annotations.read(records.journal) if records.journal else {}
    changed_owners = _compute_diff(owners, records.read_owners())
    entry = Entry(
        description or "",
        _compute_diff(people, records.read_people()),
        changed_owners,
        _compute_diff(records.journal, annotations),
        {photo: digests[photo] for photo, (_, owner) in changed_owners.items() if not owner},
        _compute_diff(metadata, records.read_person_metadata()),
    )
    if not description:
        records.erase_pictures(entry.digests)
    elif entry.names or entry.owners or entry.annotations or entry.metadata:
        records.history.add(key := records.history.get_last_key() + 1, entry.to_bytes())
        _discard_entries(records, [key - MAX_ENTRIES])


def compute_version(records: Records) -> str:
    """Return a hash that changes with each user's change, and not with a scan that adds faces."""
    keys = records.list_history_keys()
    return hashlib.sha256(f"{records.compute_fingerprint()} {keys}".encode()).hexdigest()[:16]


def describe_last_change(records: Records) -> str | None:
    keys = records.list_history_keys()
    return json.loads(records.history.read(keys[-1:])[keys[-1]])[0] if keys else None


def undo_change(records: Records) -> str:
    """Undo the last entry, and return its description. Names that a scan imported since stay."""
    if not (keys := records.history.list_keys()):
        raise InputError("There is no change to undo")
    entry = Entry.from_bytes(records.history.read(keys[-1:])[keys[-1]])
    people, owners, digests = records.read_people(), records.read_owners(), records.read_digests()
    # A scan may have imported a name that this entry took away.
    ids_by_name = {
        normalize_name(name): key for key, name in people.items() if key not in entry.names
    }
    id_mapping: dict[Any, int] = {}
    for person, (name, _) in entry.names.items():
        if name and normalize_name(name) not in ids_by_name:
            people[person] = name
        elif name:
            id_mapping[person] = ids_by_name[normalize_name(name)]
    enrolled = {digest for photo, digest in digests.items() if photo not in entry.owners}
    for photo, (owner, _) in entry.owners.items():
        digest, owner = entry.digests.get(photo) or digests.get(photo), id_mapping.get(owner, owner)
        if owner in people and digest and digest not in enrolled:
            owners[photo] = owner
        else:
            owners.pop(photo, None)
    if entry.names or entry.owners:
        owners = {photo: id_mapping.get(owner, owner) for photo, owner in owners.items()}
        records.erase_pictures(entry.owners.keys() - owners.keys())
        records.rewrite(people, owners, entry.digests)
    for person, (text, _) in entry.metadata.items():
        records.set_person_metadata(id_mapping.get(person, person), text)
    if entry.annotations:
        table = Index(records).annotations
        current, restored = table.read(entry.annotations), {}
        for anchor, (before, after) in entry.annotations.items():
            if (annotation := current.get(anchor)) and annotation == after.replace_tag(annotation):
                person = id_mapping.get(before.person, before.person)
                restored[anchor] = before.replace_tag(annotation)._replace(person=person)
        table.write(restored)
    for person, target in id_mapping.items() if Index(records).exists() else ():
        Index(records).annotations.update(
            Index(records).annotations.find_named([person]), person=target
        )
    remove_unused_people(records)
    records.history.erase_rows(keys[-1:])
    return entry.description


def discard_erased_entries(
    records: Records,
    people: Mapping[int, str],
    anchors: Collection[int],
    *,
    marks_gaps: bool = False,
) -> None:
    """After an erasure, discard each entry that holds anything of what was erased.

    With `marks_gaps`, one about people who were not erased leaves a placeholder, so that `undo`
    does not reverse an earlier change in its place.
    """
    erased_people, discarded, irreversible = {*people}, [], []
    names = {*map(fold_name, people.values())}
    for key in reversed(records.history.list_keys()):
        entry = Entry.from_bytes(records.history.read([key])[key])
        has_erased_person = erased_people & entry.list_people() or names & {
            fold_name(name) for pair in entry.names.values() for name in pair if name
        }
        has_erased_face = entry.digests and any(anchor in entry.annotations for anchor in anchors)
        if marks_gaps and has_erased_face and not has_erased_person:
            irreversible.append(key)
        if has_erased_person or has_erased_face:
            # People whom it merged or unnamed cannot be restored, so earlier entries are void too.
            erased_people |= {person for person, (_, name) in entry.names.items() if not name}
            discarded.append(key)
    _discard_entries(records, discarded)
    placeholder = Entry("nothing, since an erasure made that change final", {}, {}, {}, {}, {})
    for key in irreversible:
        records.history.replace_row(key, placeholder.to_bytes())


def discard_vector_entries(records: Records) -> int:
    """Discard the entries that would restore an embedding of the old model, and count them."""
    entries = records.history.read(records.history.list_keys())
    keys = [
        key
        for key, content in entries.items()
        if any(d.startswith(VECTOR_PREFIX) for d in Entry.from_bytes(content).digests.values())
    ]
    _discard_entries(records, keys)
    return len(keys)


def remove_unused_people(records: Records) -> dict[int, str]:
    """A person lasts while they have a photo, a named face or metadata. Returns the others."""
    people, owners, index = records.read_people(), records.read_owners(), Index(records)
    unused = people.keys() - owners.values() - records.read_person_metadata().keys()
    if unused and index.exists():
        named = index.annotations.read(index.annotations.find_named(unused))
        unused -= {annotation.person for annotation in named.values()}
    if unused:
        records.rewrite({key: name for key, name in people.items() if key not in unused}, owners)
    return {key: people[key] for key in sorted(unused)}


def _discard_entries(records: Records, keys: Iterable[int]) -> None:
    entries = records.history.read(keys)
    for content in entries.values():
        records.erase_pictures(Entry.from_bytes(content).digests)
    records.history.erase_rows(entries)


def _compute_diff(before: Mapping[int, Any], after: Mapping[int, Any]) -> Diff[Any]:
    keys = sorted({key for key, _ in before.items() ^ after.items()})
    return {key: (before.get(key), after.get(key)) for key in keys}
