"""A route refuses every parameter that it would not honour."""

from collections.abc import Collection, Iterable
from typing import get_args, get_origin

from fastapi import Request

from facespan._core.errors import InputError, truncate_text


def check_keys(
    kind: str, keys: Iterable[str], allowed: Collection[str], repeatable: Collection[str] = ()
) -> None:
    seen = set()
    for key in keys:
        if key not in allowed:
            choices = ", ".join(f"`{name}`" for name in allowed) or "none"
            raise InputError(f"Unknown {kind} {truncate_text(key)!r}; this call takes {choices}")
        if key in seen and key not in repeatable:
            raise InputError(f"Expected `{key}` once, got it more than once")
        seen.add(key)


def _is_list(annotation: object) -> bool:
    return list in map(get_origin, (annotation, *get_args(annotation)))


async def check_query(request: Request) -> None:
    dependant = request.scope["route"].dependant
    fields = [f for part in (dependant, *dependant.dependencies) for f in part.query_params]
    lists = [field.alias for field in fields if _is_list(field.field_info.annotation)]
    keys = (key for key, _ in request.query_params.multi_items())
    check_keys("query parameter", keys, [field.alias for field in fields], lists)
