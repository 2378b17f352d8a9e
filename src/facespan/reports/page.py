"""One self-contained HTML page, from sections of text, tables, charts and photos."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from facespan._core.pixels import to_uint8
from facespan.reports.tables import TextTable

_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"]


@dataclass(frozen=True)
class Chart:
    description: str
    draw: Callable[[Any], Any]
    """Draws on the `ax` that it is given."""


@dataclass(frozen=True)
class CaptionedImage:
    pixels: np.ndarray
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: TextTable | None = None
    charts: Sequence[Chart] = ()
    pictures: Sequence[Sequence[CaptionedImage]] = ()
    """Groups that stay together."""
    is_finding: bool = False
    """Whether the text is itself a result, which the terminal shows too."""


@dataclass(frozen=True)
class Report:
    title: str
    text: str
    sections: Sequence[Section]

    def write(self, path: str | os.PathLike[str]) -> None:
        from jinja2 import Environment, PackageLoader

        templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
        templates.filters |= {"chart": _encode_chart, "picture": _encode_picture}
        html = templates.get_template("page.html").render(report=self)
        Path(path).write_text(html, encoding="utf-8", errors="replace")


def _encode_chart(chart: Chart) -> str:
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    style: Any = {
        "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLORS),
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": "#e6e6e6",
        "legend.fontsize": 8.5,
        "svg.fonttype": "none",  # The browser has more scripts than Matplotlib's font.
        "text.parse_math": False,  # A name with dollar signs is not a formula.
    }
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(5.2, 3.9), layout="constrained")
        chart.draw(figure.subplots())
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    return _format_data_uri("svg+xml", content)


def _encode_picture(picture: CaptionedImage) -> str:
    image = Image.fromarray(to_uint8(picture.pixels))
    image.thumbnail((480, 480))
    kind = "jpeg" if image.mode == "RGB" else "png"
    image.save(content := io.BytesIO(), kind, quality=90)
    return _format_data_uri(kind, content)


def _format_data_uri(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
