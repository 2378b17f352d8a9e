"""Results as pictures in a notebook."""

import base64
import html
import io
from collections.abc import Callable, Iterable
from typing import Any

from PIL import Image

_SIDE, _MAX_FIGURES = 112, 60


class FigureList[Item](list[Item]):
    """A list that a notebook shows as a row of faces. It is pickled as a plain list."""

    def __init__(
        self, items: Iterable[Item] = (), format_item: Callable[[Item], str] | None = None
    ) -> None:
        super().__init__(items)
        self._format_item: Callable[[Any], str] = format_item or (lambda item: item._repr_html_())

    def __reduce__(self) -> tuple[Any, ...]:
        return list, ([*self],)

    def _repr_html_(self) -> str | None:
        rest = f"<p>and {len(self) - _MAX_FIGURES:,} more</p>" * (len(self) > _MAX_FIGURES)
        return "".join(map(self._format_item, self[:_MAX_FIGURES])) + rest or None


def format_figure(image: Image.Image | None, caption: str) -> str:
    tag = ""
    if image:
        size = max(1, round(_SIDE * image.width / image.height)), _SIDE
        # A new image has none of the photo's metadata.
        small = Image.frombytes("RGB", size, image.convert("RGB").resize(size).tobytes())
        small.save(content := io.BytesIO(), "JPEG", quality=88)
        encoded = base64.b64encode(content.getvalue()).decode()
        tag = f'<img alt="" src="data:image/jpeg;base64,{encoded}">'
    return (
        '<figure style="display:inline-block;vertical-align:top;margin:4px;text-align:center">'
        f"{tag}<figcaption>{html.escape(caption)}</figcaption></figure>"
    )
