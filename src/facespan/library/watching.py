"""Waiting for files to arrive in a library's directories."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import monotonic

import watchfiles

_RESCAN_SECONDS = 300
"""Network drives and disks that are plugged in later send no events."""
_QUIET_MILLISECONDS, _MAX_DELAY_MILLISECONDS = 1000, 30_000
"""A scan waits until the events pause, so that it seldom meets a file that is half written."""


def wait_for_changes(directories: Sequence[str], gallery: Path) -> Iterator[None]:
    """Yields whenever a scan is due; first as soon as the directories are being watched."""
    own_files, due = {os.path.realpath(gallery) + suffix for suffix in ("", "-journal")}, 0.0
    for events in watchfiles.watch(
        *filter(os.path.isdir, directories),
        watch_filter=None,
        step=_QUIET_MILLISECONDS,
        debounce=_MAX_DELAY_MILLISECONDS,
        rust_timeout=_QUIET_MILLISECONDS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        if monotonic() >= due or any(path not in own_files for _, path in events):
            yield
            due = monotonic() + _RESCAN_SECONDS
