"""Picture files. Matplotlib loads only when a command is to draw one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from tsbatch.cli.flags import PlotFlags
from tsbatch.cli.session import Session
from tsbatch.errors import InputError
from tsbatch.files import replacing
from tsbatch.tables.results import ResultRows
from tsbatch.tables.table import SeriesTable


class Picture:
    """A picture file that appears, like the tables, only if the whole command succeeds."""

    def __init__(self, session: Session, path: Path) -> None:
        if path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"Cannot draw {path}: its name must end in .png, .svg or .pdf.")
        session.claim(path)
        self._format = path.suffix.lower()[1:]
        self._scratch = session.enter_context(replacing(path))

    @contextmanager
    def _axes(self, heights: Sequence[float], sharex: bool = False) -> Iterator[Any]:
        from tsbatch.plots.figure import stacked_axes

        with stacked_axes(heights, sharex) as (figure, axes):
            yield axes
        figure.write(self._scratch, self._format)


class ResultPicture(Picture):
    """What `tsbatch.plot` draws, for a result that comes table by table."""

    def __init__(self, session: Session, flags: PlotFlags, threshold: float | None = None) -> None:
        from tsbatch.plots.plot import Plot

        assert flags.plot
        super().__init__(session, flags.plot)
        self._plot = Plot(flags.chosen, threshold)

    def consider(self, table: SeriesTable, result: pa.Table) -> None:
        self._plot.consider(ResultRows.of(table, result))

    def save(self) -> None:
        self._plot.figure().write(self._scratch, self._format)
