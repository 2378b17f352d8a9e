"""The result of an evaluation."""

import os
from dataclasses import dataclass, field
from typing import Any

from facespan.reports.page import Report


@dataclass(frozen=True)
class Outcome:
    """The results of `evaluate` or `measure`. Printing it gives their table."""

    report: Report
    """Its tables are also what the terminal shows."""
    records: list[dict[str, Any]]
    """The figures of each method, as `--format json` has them."""
    unreadable: list[str] = field(default_factory=list)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the report to `path`, as one HTML page."""
        self.report.write(path)

    def __str__(self) -> str:
        tables = (str(section.table) for section in self.report.sections if section.table)
        return "\n\n".join([self.report.text, *tables])
