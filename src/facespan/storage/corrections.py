"""Erasing, renaming and unnaming. Each needs only the file: no model, and no photo encoded."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral

from facespan._core.errors import InputError, truncate_text
from facespan.io.text import fold_name, normalize_name
from facespan.storage import names
from facespan.storage.annotations import Annotation
from facespan.storage.history import discard_erased_entries, remove_unused_people
from facespan.storage.index import Index
from facespan.storage.metadata import merge_metadata
from facespan.storage.records import Records


def find_people(people: Mapping[int, str], queries: Iterable[str]) -> list[int]:
    ids, name_index = [*people], names.NameIndex([*people.values()])
    return [ids[name_index.get_index(name)] for name in queries]


def erase_people(
    records: Records, queries: Iterable[str], photos: Collection[int], anchors: Collection[int]
) -> list[str]:
    """Erase these people and `photos`, and the library's faces that have these `anchors`.

    Returns the erased names, including anyone who is left with no photo or face.
    """
    people, owners = records.read_people(), records.read_owners()
    named = {*find_people(people, queries)}
    for photo in photos:
        if not isinstance(photo, Integral) or photo not in owners:
            raise InputError(f"There is no photo with the id {truncate_text(repr(photo))}")
    kept = {
        photo: owner
        for photo, owner in owners.items()
        if owner not in named and photo not in photos
    }
    erased_people = {key: people[key] for key in sorted(named)}
    records.erase_pictures(owners.keys() - kept.keys())
    records.rewrite({key: name for key, name in people.items() if key not in erased_people}, kept)
    if named and (index := Index(records)).exists():
        anchors = {*anchors, *index.annotations.find_named(named)}
        _erase_faces(index, anchors, [people[key] for key in named])
    erased_people |= remove_unused_people(records)
    discard_erased_entries(records, erased_people, anchors)
    return [*erased_people.values()]


def unenroll_photos(records: Records, digests: Collection[str | None]) -> list[str]:
    """Take these photos from their owners. Returns a note on anyone who is left with none."""
    people, owners, stored = records.read_people(), records.read_owners(), records.read_digests()
    kept = {photo: person for photo, person in owners.items() if stored[photo] not in digests}
    if len(kept) < len(owners):
        records.rewrite(people, kept)
    return [
        f"{people[person]!r} has no photo left, and is no longer enrolled"
        for person in sorted({*owners.values()} - {*kept.values()})
    ]


def unname_person(records: Records, name: str) -> int:
    """Returns the number of the library's faces that had been named."""
    people, anchors = records.read_people(), []
    del people[person := find_people(people, [name])[0]]
    records.rewrite(
        people, {photo: owner for photo, owner in records.read_owners().items() if owner != person}
    )
    if (index := Index(records)).exists():
        anchors = index.annotations.find_named([person])
        index.annotations.update(anchors, person=0, enrolled=None)
    return len(anchors)


def attach_metadata(records: Records, name: str, text: str) -> None:
    """Replace the person's metadata. An unknown name is added, with no photo."""
    records.set_person_metadata(_find_or_add_person(records, name), text)


def move_photo(records: Records, photo: int, name: str) -> None:
    """To someone who is enrolled, or to a new person. The face that it came from goes with it."""
    owners, name = records.read_owners(), names.check_name(name)
    if photo not in owners:
        raise InputError(f"There is no photo with the id {truncate_text(repr(photo))}")
    person = _find_or_add_person(records, name)
    records.rewrite(records.read_people(), owners | {photo: person})
    if (index := Index(records)).exists():
        digest, enrolled = records.read_digests()[photo], index.annotations.find_with("enrolled")
        anchors = (anchor for anchor, value in enrolled.items() if value.enrolled == digest)
        index.annotations.update(anchors, person=person)


def rename_person(records: Records, old: str, new: str) -> bool:
    """Returns whether someone else already had the new name, so that the two were merged."""
    people, new = records.read_people(), names.check_name(new)
    del people[person := find_people(people, [old])[0]]
    target = next(
        (key for key in people if normalize_name(people[key]) == normalize_name(new)), person
    )
    if target == person:
        names.check_new_name(new)
        people[person] = new
    elif person in (metadata := records.read_person_metadata()):
        records.set_person_metadata(target, merge_metadata(metadata[person], metadata.get(target)))
    owners = records.read_owners().items()
    records.rewrite(
        people, {photo: target if owner == person else owner for photo, owner in owners}
    )
    if target != person and (index := Index(records)).exists():
        annotations = index.annotations
        annotations.update(annotations.find_named([person]), person=target)
        annotations.write(
            {
                anchor: annotation._replace(not_people=(*annotation.not_people, target))
                for anchor, annotation in annotations.read().items()
                if person in annotation.not_people
            }
        )
    return target != person


def _find_or_add_person(records: Records, name: str) -> int:
    is_known = fold_name(name) in map(fold_name, (people := records.read_people()).values())
    return find_people(people, [name])[0] if is_known else records.add_person(name)


def _erase_faces(index: Index, anchors: Collection[int], erased_names: Collection[str]) -> None:
    index.erase_faces([face.id for face in index.read_faces(anchors, by="anchor")])
    keys, state = {*map(fold_name, erased_names)}, index.read_state()
    # The name that a tag gave them counts too, unless it is now someone else's.
    former = {fold_name(a.tagged) for a in index.annotations.read(anchors).values() if a.tagged}
    keys |= former - {*map(fold_name, index.records.read_people().values())}
    tagged = (
        anchor
        for anchor, annotation in index.annotations.read().items()
        if annotation.tagged and fold_name(annotation.tagged) in keys
    )
    index.annotations.update(tagged, tagged=None, is_pending=False)
    erased = Annotation(erased_until=index.records.get_next_photo_id())
    index.annotations.write(dict.fromkeys(anchors, erased))
    index.rewrite_tables("annotations")
    index.update_state(erased_names=sorted({*state.erased_names, *map(state.hash_name, keys)}))
