"""A figure in the package's style. It uses no state of pyplot, so it needs no display."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import matplotlib.figure
from matplotlib import rc_context
from matplotlib.dates import ConciseDateFormatter

INK, BLUE, RED = "#263238", "#1976d2", "#d32f2f"
_STYLE: Any = {
    "text.parse_math": False,  # an id with $ in it is text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "date.converter": "concise",
    "timezone": "UTC",  # times are drawn as each series' own clock shows them
    "font.size": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.xmargin": 0.01,
    "legend.frameon": False,
}


class Figure(matplotlib.figure.Figure):
    def write(self, target: Path | IO[bytes], format: str) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(target, format=format, dpi=110)

    def _repr_png_(self) -> bytes:
        """A notebook shows other figures only once pyplot has been used."""
        self.write(image := io.BytesIO(), "png")
        return image.getvalue()


class _DateLabels(ConciseDateFormatter):
    """Matplotlib names only the last tick's year and month, so December would pass for January."""

    _first = ""

    def format_ticks(self, values: Any) -> Any:
        plain: Any = super()
        plain.format_ticks(values[::-1])
        self._first = plain.get_offset()
        return plain.format_ticks(values)

    def get_offset(self) -> str:
        return " to ".join(dict.fromkeys([self._first, super().get_offset()]))  # type: ignore[no-untyped-call]


@contextmanager
def stacked_axes(heights: Sequence[float], sharex: bool = False) -> Iterator[tuple[Figure, Any]]:
    """Axes of so many inches, one above the other. What is drawn in the block gets one legend."""
    with rc_context(_STYLE):
        figure = Figure((10, sum(heights) + 0.4), layout="constrained")
        axes = figure.subplots(len(heights), squeeze=False, height_ratios=heights, sharex=sharex)
        yield figure, axes[:, 0]
        handles: dict[str, Any] = {}
        for plot in figure.axes:
            if type(plot.xaxis.get_major_formatter()) is ConciseDateFormatter:
                labels = _DateLabels(plot.xaxis.get_major_locator(), "UTC")  # type: ignore[no-untyped-call]
                plot.xaxis.set_major_formatter(labels)
            artists, names = plot.get_legend_handles_labels()
            handles.update(zip(names, artists, strict=True))
        if handles:
            figure.legend(handles=handles.values(), loc="outside upper right", ncols=7)
