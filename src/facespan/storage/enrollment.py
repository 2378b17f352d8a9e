"""Adding prepared photos to the file, in one short transaction."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from facespan._core.errors import InputError
from facespan.io.text import fold_name, normalize_name
from facespan.storage.names import describe_conflict
from facespan.storage.pictures import StoredFace
from facespan.storage.records import Records

MAX_PHOTOS = 100_000
STORED_ONCE = "stored once"


@dataclass
class Enrolment:
    """The result of adding photos."""

    added: dict[str, int] = field(default_factory=dict)
    """New photos, by name."""
    notes: list[str] = field(default_factory=list)
    """Photos that were there already or may be misfiled, and names that may be of one person."""
    errors: list[str] = field(default_factory=list)
    """Photos that were left out, and why."""


class Candidate(NamedTuple):
    name: str
    title: str
    face: StoredFace
    record: bytes


def add_photos(
    records: Records, encoder: str, candidates: Iterable[Candidate], aliases: Collection[str]
) -> tuple[Enrolment, dict[int, str]]:
    """Also returns the title of each new photo, by its id. `aliases` holds each normalized
    spelling that may join a person whose name differs only in case."""
    outcome, people, owners = Enrolment(), records.read_people(), records.read_owners_by_digest()
    by_spelling = {normalize_name(name): person_id for person_id, name in people.items()}
    by_person = {fold_name(name): person_id for person_id, name in reversed(people.items())}
    titles, conflicts = {}, {}
    for name, photo_title, face, record in candidates:
        person_id = by_spelling.get(normalize_name(name), by_person.get(fold_name(name)))
        is_new_spelling = normalize_name(name) not in by_spelling
        if person_id is not None and is_new_spelling and normalize_name(name) not in aliases:
            conflicts[name] = describe_conflict(name, people[person_id])
            continue
        if (owner := owners.get(face.digest)) is not None:
            if owner != person_id:
                raise InputError(
                    f"{photo_title}: the same photo cannot be both {people[owner]!r} and {name!r}; "
                    "nothing was enrolled"
                )
            outcome.notes.append(
                f"{photo_title}: a duplicate of a photo of {name!r}; {STORED_ONCE}"
            )
            continue
        if person_id is None:
            try:
                person_id = records.add_person(name)
            except InputError as error:
                conflicts[name] = str(error)
                continue
            by_spelling[normalize_name(name)] = by_person[fold_name(name)] = person_id
            people[person_id] = name
        elif is_new_spelling:
            by_spelling[normalize_name(name)] = person_id
            outcome.notes.append(
                f"{name!r} differs only in case from {people[person_id]!r}, "
                "and was enrolled as them"
            )
        photo = records.add_photo(person_id, face)
        records.get_feature_table(encoder).add(photo, record)
        owners[face.digest], titles[photo] = person_id, photo_title
        outcome.added[people[person_id]] = outcome.added.get(people[person_id], 0) + 1
    outcome.errors += conflicts.values()
    if conflicts and not titles:
        raise InputError("\n".join(outcome.errors))
    check_size(len(owners))
    return outcome, titles


def check_size(photos: int) -> None:
    if photos > MAX_PHOTOS:
        raise InputError(
            f"A gallery holds at most {MAX_PHOTOS:,} photos, and this makes {photos:,}"
        )
