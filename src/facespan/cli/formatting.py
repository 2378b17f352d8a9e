"""A gallery's answers, in words that a person can read."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from facespan._core.errors import truncate_text
from facespan.recognition.methods import has_prior
from facespan.reports.tables import TextTable, format_percent

if TYPE_CHECKING:
    from facespan.fitting.custom_model import CalibrationReport
    from facespan.gallery.results import EnrolledPhoto, Info, Presence, Verification
    from facespan.library.results import Group, LibraryFace, Scan


def format_method(name: str, model: str | None) -> str:
    if not has_prior(name):
        return f"the method {name}"
    return f"the pretrained model {model}" if model else "the built-in recogniser"


def format_enrollment(added: dict[str, int], method_text: str) -> str:
    if not added:
        return f"No new photos; the settings are stored. The gallery uses {method_text}."
    subject = next(iter(added)) if len(added) == 1 else f"{len(added):,} people"
    photos = format_count(sum(added.values()), "photo")
    return f"Enrolled {photos} of {subject}, with {method_text}."


_MAX_PATHS_SHOWN = 10


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_scan(outcome: Scan) -> str:
    others = {
        "unchanged": outcome.unchanged,
        "moved": outcome.moved,
        "deleted": outcome.deleted,
        "unreadable": len(outcome.errors),
    }
    files = [f"Read {format_count(outcome.read, 'photo')}"]
    files += [f"{count:,} {label}" for label, count in others.items() if count]
    text = f"{'; '.join(files)}. The library has {format_count(outcome.faces, 'face')}."
    if named := sum(outcome.named.values()):
        text += f" The photos' own tags named {named:,} of them."
    moves = [f"Moved {old} to {new}" for old, new in outcome.moves.items()]
    deletions = [f"Removed {path} from the library" for path in outcome.deletions]
    lines = []
    for paths in (moves, deletions):
        lines += paths[:_MAX_PATHS_SHOWN]
        if len(paths) > _MAX_PATHS_SHOWN:
            lines.append(f"and {len(paths) - _MAX_PATHS_SHOWN:,} more")
    return "\n".join([*lines, text])


def tabulate_groups(groups: Sequence[Group]) -> TextTable:
    rows = [[str(group.number), f"{group.size:,}", group.faces[0].path] for group in groups]
    return TextTable(["Group", "Faces", "For example"], rows, (2,))


def tabulate_faces(faces: Sequence[LibraryFace]) -> TextTable:
    rows = [
        [
            face.path
            + (f", page {face.page}" if face.page > 1 else "")
            + (
                f", {_format_time(face.start)}–{_format_time(face.end or 0)}"
                if face.start is not None
                else ""
            ),
            face.name or "",
            f"{face.score:.1f}",
            " ".join(map(str, face.box)),
            str(face.id),
        ]
        for face in faces
    ]
    return TextTable(["File", "Who", "Score", "Box", "Id"], rows, (0, 1, 3))


def tabulate_identifications(results: Sequence[dict[str, Any]]) -> TextTable:
    from facespan.gallery.decisions import NO_MATCH_REASON

    timed = any("start" in result for result in results)
    # The default reason is not shown.
    reasons = [(result["reason"] or "").replace(NO_MATCH_REASON, "") for result in results]
    rows, has_reasons = [], any(reasons)
    has_candidates = any(result["candidates"] for result in results)
    for result, reason in zip(results, reasons, strict=True):
        scored = result["score"] is not None
        page = result["page"] or 1
        time_range = (
            f"{_format_time(result['start'])}–{_format_time(result['end'])}"
            if scored and "start" in result
            else ""
        )
        rows.append(
            [
                truncate_text(result["path"] or "", 300) + (f", page {page}" if page > 1 else ""),
                result["name"] or f"({result['status']})",
                result["candidate"] if result["status"] == "unknown" else "",
                f"{result['score']:.1f}" if scored else "",
                _format_rate(result["stranger_rate"]) if scored else "",
                " ".join(map(str, result["box"] or ())),
                *[time_range] * timed,
                *[reason] * has_reasons,
                *[format_candidates(result["candidates"])] * has_candidates,
            ]
        )
    header = ["File", "Who", "Nearest", "Score", "Strangers as high", "Box", *["When"] * timed]
    header += ["Why"] * has_reasons + ["Candidates"] * has_candidates
    return TextTable(header, rows, (0, 1, 2, 5, 6, 7, 8))


def format_presence(result: Presence) -> str:
    label = result.name or f"(unknown: {result.reason})"
    return f"{(result.time or '')[:19].replace('T', ' ')}  {label}  score {result.score:.1f}"


def format_verification(result: Verification) -> str:
    subject = result.name or "the same person"
    verdict = (
        f"Yes, this is {subject}" if result.match else f"No, this is not shown to be {subject}"
    )
    if result.reason:
        return f"{verdict}: {result.reason}."
    odds = _format_rate(result.stranger_rate)
    return f"{verdict}. The score is {result.score:.1f}; {odds} strangers would score as high."


def tabulate_people(counts: dict[str, int]) -> TextTable:
    return TextTable(["Name", "Photos"], [[name, str(count)] for name, count in counts.items()])


def tabulate_photos(enrolled: Sequence[EnrolledPhoto]) -> TextTable:
    rows = [[str(photo.id), photo.name, photo.path or ""] for photo in enrolled]
    return TextTable(["Id", "Name", "File"], rows, (1, 2))


def format_info(info: Info) -> str:
    lines = [
        f"People: {len(info.people):,}, with {sum(info.people.values()):,} photos",
        f"Method: {info.method}, on {'face crops' if info.cropped else 'faces found in photos'}",
        *(
            [f"Recognition: by {format_method(info.method, info.model)}"]
            if has_prior(info.method)
            else []
        ),
        *([f"Pretrained model: SHA-256 {info.model_hash}"] if info.model_hash else []),
        *(f"Scanned: {directory}" for directory in info.folders),
    ]
    if info.problem:
        return "\n".join([*lines, f"It cannot answer now. {info.problem}"])
    source = f"measured on {info.held_out_people} people held out in turn"
    if not info.held_out_people:
        source = "from a calibration on other people"
    estimate = "no estimate yet, as there are too few photos"
    if info.recognition_rate is not None:
        estimate = f"about {info.recognition_rate:.0%}, for photos like those enrolled"
    return "\n".join(
        [
            *lines,
            f"Strangers named: at most {100 * info.stranger_rate:g}%",
            f"False claims accepted: at most {100 * info.false_accept_rate:g}%",
            f"Enrolled people named: {estimate}",
            f"Thresholds: {source}",
        ]
    )


def _format_rate(rate: float) -> str:
    if rate < 1e-4:
        return "under 0.1 in 1000"
    return f"{1000 * rate:.{int(rate < 0.02)}f} in 1000"


def _format_time(seconds: float) -> str:
    return f"{int(seconds // 60)}:{seconds % 60:04.1f}"


def format_threshold(record: dict[str, Any]) -> str:
    rule = "dot product is at least" if record["metric"] == "dot" else "distance is at most"
    return (
        f"Two embeddings of {record['model']} match if their {rule} {record['threshold']:.4f}. "
        f"About {100 * record['false_accept_rate']:g}% of false pairs do, or fewer."
    )


def format_calibration(report: CalibrationReport) -> str:
    asked, people = f"{100 * report.false_accept_rate:g}%", report.gallery_size
    return "\n".join(
        [
            f"Wrote the model {report.model}; use it with --model {shlex.quote(report.directory)}",
            f"It was fitted on {report.training_people:,} people. "
            f"On {report.held_out_people:,} others:",
            f"False pairs accepted: {format_percent(report.false_pairs_accepted)}, "
            f"for a stated {asked}",
            f"True pairs accepted: {format_percent(report.true_pairs_accepted)}",
            f"Strangers named among {people} people: {format_percent(report.strangers_named)}, "
            "for a stated 1%",
            f"Enrolled people named: {format_percent(report.enrolled_named)}",
        ]
    )


def format_candidates(candidates: Sequence[dict[str, Any]]) -> str:
    return ", ".join(f"{candidate['name']} {candidate['score']:.1f}" for candidate in candidates)
