"""Progress, which the library reports and only the command line draws."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

Tracker = Callable[[Iterable[Any], str, int | None], Iterator[Any]]

tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


def track[Item](items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    draw = tracker.get()
    return iter(items) if draw is None else draw(items, description, total)
