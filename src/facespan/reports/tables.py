"""Tables of text, which the terminal and the report both show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

lazy from rich.cells import cell_len

from facespan.io.text import escape_controls


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    """These are set to the left; the others hold numbers."""

    def __str__(self) -> str:
        # Rich's own table takes a second for each 8,000 rows.
        lines = [
            line
            for row in (self.header, *self.rows)
            for line in zip_longest(
                *(escape_controls(cell).split("\n") for cell in row), fillvalue=""
            )
        ]
        columns = [
            _pad_cells(cells, index in self.text_columns)
            for index, cells in enumerate(zip(*lines, strict=True))
        ]
        return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _pad_cells(cells: Sequence[str], is_left_aligned: bool) -> list[str]:
    """Pad each cell to the terminal width of the widest."""
    widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
    pad, column_width = str.ljust if is_left_aligned else str.rjust, max(widths)
    return [
        pad(cell, column_width - width + len(cell))
        for cell, width in zip(cells, widths, strict=True)
    ]


def format_percent(rate: float) -> str:
    return f"{rate:.2%}" if rate == 0 or rate >= 0.0005 else f"{100 * rate:.2g}%"


_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rank1": ("Rank-1", format_percent),
    "accuracy": ("Accuracy", format_percent),
    "standard_error": ("Standard error", format_percent),
    "eer": ("EER", format_percent),
    "evaluation_eer": ("EER on evaluation", format_percent),
    "tar_at_far_0_001": ("TAR at 0.1% FAR", format_percent),
    "tar_at_far_0_01": ("TAR at 1% FAR", format_percent),
    "eer_threshold": ("EER at", "{:.6g}".format),
    "threshold": ("Threshold", "{:.6g}".format),
    "fmr": ("FMR", format_percent),
    "fnmr": ("FNMR", format_percent),
    "ter": ("TER", format_percent),
    "hter": ("HTER", format_percent),
    "fpir": ("FPIR", format_percent),
    "fnir": ("FNIR", format_percent),
    "genuine_claims": ("Genuine claims", "{:,}".format),
    "impostor_claims": ("Impostor claims", "{:,}".format),
    "failures_to_acquire": ("Claims not acquired", "{:,}".format),
    "pairs_without_a_face": ("Pairs without a face", "{:,}".format),
    "fit_seconds": ("Fit", "{:.2f} s".format),
    "probe_seconds": ("Per probe", lambda seconds: f"{1000 * seconds:.2f} ms"),
}


def tabulate_figures(results: Sequence[dict[str, Any]]) -> TextTable:
    """A row for each method, with intervals on a second line; for one alone, a row per figure."""
    keys = [key for key in _COLUMNS if any(key in figures for figures in results)]
    headings = [_COLUMNS[key][0] for key in keys]
    if len(results) == 1:
        rows = [
            [heading, *_format_cell(results[0], key)]
            for heading, key in zip(headings, keys, strict=True)
        ]
        width = 3 if any(row[2] for row in rows) else 2
        return TextTable(
            [results[0]["name"], "", "95% interval"][:width], [r[:width] for r in rows]
        )
    # Counts that are the same for all would crowd the comparison out.
    same = [k for k in keys if k.endswith("_claims") and len({f[k] for f in results}) == 1]
    if not any(figures.get("failures_to_acquire") for figures in results):
        same.append("failures_to_acquire")
    keys = [key for key in keys if key not in ("eer_threshold", "hter", *same)]
    rows = [
        [f["name"], *("\n".join(_format_cell(f, key)).strip() for key in keys)] for f in results
    ]
    return TextTable(["Method", *(_COLUMNS[key][0] for key in keys)], rows)


def _format_cell(figures: dict[str, Any], key: str) -> tuple[str, str]:
    if key not in figures:
        return "", ""
    interval = figures.get(f"{key}_interval")
    if key == "rank1":
        interval = [1 - bound for bound in reversed(figures["rank1_error_interval"])]
    span = "{:.1f}–{:.1f}".format(*(100 * bound for bound in interval)) if interval else ""
    return _COLUMNS[key][1](figures[key]), span
