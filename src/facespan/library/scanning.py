"""A scan: detect the changes, read those files, and store the results every few seconds."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from time import monotonic

from facespan._core.errors import InputError, UnreadableError
from facespan._core.jobs import map_files
from facespan.io.sources import describe_missing
from facespan.library.analysis import FileAnalysis, FileAnalyzer
from facespan.library.change_detection import ChangedFile, Changes, detect_changes
from facespan.library.directories import create_exclusion_test, is_walked, select_under
from facespan.library.erasure import drop_directories
from facespan.library.indexing import Indexer, parse_size, sweep_orphans
from facespan.library.results import Scan
from facespan.library.signatures import check_encoder
from facespan.models.store import Model, StrPath
from facespan.recognition.calibration.model import load_calibration
from facespan.recognition.factory import create_encoder, create_finder
from facespan.storage.database import open_reader, open_writer
from facespan.storage.index import File, Index, State, open_index
from facespan.storage.settings import Settings

_SAVE_SECONDS = 2.0

type Result = tuple[ChangedFile, FileAnalysis | InputError]


def begin_scan(
    path: Path,
    settings: Settings,
    directories: Sequence[StrPath],
    min_face: int | None,
    exclude: Sequence[str],
    include: Sequence[str],
) -> list[str]:
    """Make the library if there is none. Returns the directories to scan: by default, all."""
    roots = [os.path.realpath(Path(directory).expanduser()) for directory in directories]
    known, files = list[str](), dict[str, File]()
    if path.exists() and path.stat().st_size:
        with open_reader(path) as records:
            if (index := Index(records)).exists():
                known = index.list_directories()
                files = {} if all(map(os.path.isdir, roots)) else index.read_files()
    for directory, root in zip(directories, roots, strict=True):
        if Path(root).exists() and not Path(root).is_dir():
            raise UnreadableError(directory, "not a folder; give the folder that holds the photos")
        if not Path(root).exists() and not select_under([root], [*known, *files]):
            raise UnreadableError(directory, describe_missing(directory))
    if not roots and not known:
        raise InputError("Say which folders to scan")
    with open_writer(path) as records:
        if records.get_metadata("settings") is None:
            records.set_metadata("settings", asdict(settings))
        if not (index := Index(records)).exists():
            index.create()
        # A directory inside a scanned one is stored only if it would otherwise be left out.
        is_excluded = read_exclusion_test(index)
        index.set_directories(
            root for root in roots if is_excluded(root) or not is_walked(root, known)
        )
        state = index.read_state()
        for pattern in {*include} - {*state.excludes}:
            raise InputError(f"{pattern!r} is not among the excluded patterns, {state.excludes}")
        excludes = [p for p in dict.fromkeys([*state.excludes, *exclude]) if p not in include]
        index.update_state(min_face=min_face or state.min_face, excludes=excludes)
        known = index.list_directories()
    # One that is named inside a dropped directory is not reached from the directory around both.
    return [*dict.fromkeys([*roots, *select_under(roots, known)])] or known


def create_reader(model: Model, state: State) -> FileAnalyzer:
    finder = replace(create_finder(model, min_face=state.min_face), keeps_pictures=False)
    return FileAnalyzer(finder, create_encoder(model), state.token)


def scan_directories(path: Path, model: Model, roots: Sequence[str]) -> Scan:
    with open_index(path) as index:
        state, files = index.read_state(), index.read_files()
        is_excluded, dropped = read_exclusion_test(index), index.list_directories(dropped=True)
        # To scan the directory around a dropped one is not to ask for its photos.
        named = [d for d in (*index.list_directories(), *roots) if not select_under([d], dropped)]
    analyzer, (space, *_, digest) = create_reader(model, state), load_calibration(model)
    pipeline = f"{analyzer.finder.detector.name} {digest[:16]}"
    with open_index(path) as index:
        sizes, by_size = index.read_sizes(pipeline, state.min_face), defaultdict(list)
    # What was searched in another way counts as changed.
    known = {p: f if f.content in sizes else f._replace(stamp="?") for p, f in files.items()}
    changes = detect_changes(roots, known, is_excluded, os.path.realpath(path))
    outcome = Scan(unchanged=changes.unchanged_count, notes=changes.notes, errors=changes.errors)
    indexer = Indexer(space, pipeline, state.min_face, files, named, outcome)
    for content, size in sizes.items() if changes.changed else ():
        by_size[size].append(content)
    jobs = ((change, frozenset(by_size[parse_size(change.file)])) for change in changes.changed)
    results = map_files(
        analyzer, jobs, analyzer.finder.holds_gil, _get_path, "Scanning", len(changes.changed)
    )
    for batch in _batch_results(zip(changes.changed, results, strict=True)):
        with open_index(path, to_change=True) as index:
            check_encoder(index, digest)
            index.use_encoder(digest)
            if batch:
                index.count_file_change()
            # Another process may have erased a directory since the scan began.
            is_excluded = read_exclusion_test(index)
            last_id = index.thumbnails.get_last_key()
            for change, result in batch:
                if not is_excluded(change.path):
                    _store_result(index, indexer, change, result)
            if index.thumbnails.get_last_key() > last_id:
                index.invalidate_groups()
    with open_index(path, to_change=True) as index:
        check_encoder(index, digest)
        _finish_scan(index, indexer, changes, roots)
    return outcome


def read_exclusion_test(index: Index) -> Callable[[str], bool]:
    directories = index.list_directories(), index.list_directories(dropped=True)
    return create_exclusion_test(*directories, index.read_state().excludes)


def _store_result(
    index: Index, indexer: Indexer, change: ChangedFile, result: FileAnalysis | InputError
) -> None:
    if isinstance(result, InputError):
        indexer.outcome.errors.append(str(result))
        return
    try:
        with index.records.savepoint():
            indexer.store_file(index, change, result)
    except UnreadableError as error:  # The file has changed since it was read.
        indexer.outcome.errors.append(str(error))


def _finish_scan(index: Index, indexer: Indexer, changes: Changes, roots: Sequence[str]) -> None:
    outcome = indexer.outcome
    deleted = {*changes.deleted} - outcome.moves.keys()
    for root in index.list_directories():
        if not os.path.lexists(root):
            # If most of it has turned up elsewhere, it was renamed, and the rest was deleted.
            paths = select_under([root], indexer.files)
            left = [path for path in paths if path not in outcome.moves]
            mounts = {indexer.files[path].mount for path in left}
            if not left or (2 * len(left) < len(paths) and all(map(os.path.ismount, mounts))):
                deleted.update(left)
                index.delete_paths((), [root])
    outcome.deletions = sorted(deleted)
    outcome.moved, outcome.deleted = len(outcome.moves), len(outcome.deletions)
    if deleted:
        index.delete_paths(deleted)
        index.count_file_change()
    sweep_orphans(index, indexer.space)
    for directory, count in indexer.dropped_counts.items():
        outcome.notes.append(
            f"{directory}: photos erased with their folder are skipped ({count:,}); "
            "to index them, scan this folder by name"
        )
        # If it is that directory under a new path, the photos that are new in it stay out too.
        new_paths = select_under([directory], (change.path for change in changes.changed))
        is_new = not select_under([directory], [*indexer.files, *outcome.moves.values()])
        if is_new and 2 * count > len(new_paths) and not _has_earlier_faces(index, new_paths):
            drop_directories(index, [directory])
    unreachable = {*changes.unreachable} - outcome.moves.keys() - deleted
    for root in roots:
        if paths := select_under([root], unreachable):
            unreachable -= {*paths}
            outcome.notes.append(
                f"{root}: {len(paths):,} of its photos are on a disk or in a folder that is not "
                "there; they stay in the library"
            )


def _has_earlier_faces(index: Index, paths: Sequence[str]) -> bool:
    """Whether these files show a face that the library knew before, and may have annotated."""
    files = index.read_files()
    faces = index.read_faces((files[path].content for path in paths if path in files), by="content")
    return any(face.anchor != face.id for face in faces)


def _batch_results(results: Iterable[Result]) -> Iterator[list[Result]]:
    """On Ctrl-C, the pending results are yielded before the interrupt is raised."""
    batch, since = [], monotonic()
    try:
        for result in results:
            batch.append(result)
            if monotonic() - since >= _SAVE_SECONDS:
                yield batch
                batch, since = [], monotonic()
    except KeyboardInterrupt:
        yield batch
        raise
    yield batch


def _get_path(job: tuple[ChangedFile, frozenset[int]]) -> str:
    return job[0].path
