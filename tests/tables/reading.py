"""Shorthand for reading a table and looking at what came of it."""

import io

import numpy as np

from tsbatch.errors import Notices
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.reader import read_files, read_frame
from tsbatch.tables.write.writer import ResultWriter


class Read:
    """Reads text, bytes, a list of paths or a frame."""

    def __init__(self, data, requirements=None, **options):
        self.warnings, self.notes = [], []
        notices = Notices(self.warnings.append, self.notes.append, options.pop("strict", False))
        arguments = TableOptions(**options), requirements or Requirements(forecast=True), notices
        data = data.encode() if isinstance(data, str) else data
        if isinstance(data, bytes | list):
            (self.table,) = read_files(data if isinstance(data, list) else [data], *arguments)
        else:
            self.table = read_frame(data, *arguments)

    @property
    def series(self):
        """Each series' values by its id, with None for a missing one."""
        panel = self.table.panel
        values = [None if np.isnan(value) else value for value in panel.values.tolist()]
        pieces = map(slice, panel.offsets[:-1], panel.offsets[1:])
        return {i: values[p] for i, p in zip(self.table.labels.to_pylist(), pieces, strict=True)}

    def following(self, horizon=1):
        """The CSV lines of the steps after each series, header first."""
        return as_text(self.table.per_future_step(horizon, {})).splitlines()

    def next_times(self, horizon=1):
        return [line.rsplit(",", 1)[1] for line in self.following(horizon)[1:]]

    def warned(self, text):
        return any(text in warning for warning in self.warnings)


def as_text(result, **options):
    buffer = io.BytesIO()
    with ResultWriter(buffer, **options) as writer:
        writer.write(result)
    return buffer.getvalue().decode()


def one_series(times):
    return "ds,y\n" + "".join(f'"{time}",{value}\n' for value, time in enumerate(times))
