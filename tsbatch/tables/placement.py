"""From rows to series on regular steps, by the user's options, for every front end."""

import numpy as np

from tsbatch.arrays import Ints, offsets_of
from tsbatch.errors import InputError
from tsbatch.series.grid import PADDING, STRAY, Grid, padding, place, place_in_order
from tsbatch.series.panel import Panel
from tsbatch.series.time.inference import Hints
from tsbatch.series.time.times import Times
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.rows import Rows
from tsbatch.tables.time_format import TimeFormat


def place_rows(
    rows: Rows,
    offsets: Ints,
    time_format: TimeFormat,
    options: TableOptions,
    requirements: Requirements,
    cutoff: Times | None = None,
    is_wide: bool = False,
) -> Grid:
    """The rows are by series and time. `is_wide` says that series are columns of one table."""
    times = Times(rows["time"], rows.get("utc_offset"), time_format.dated)
    freq = time_format.frequency(options.frequency)
    if requirements.consecutive:
        if cutoff is not None:
            raise InputError("This model takes rows as they come, so cutoff does not apply.")
        return place_in_order(
            times, offsets, Hints(freq, lone=time_format.finest, latest_rate=True)
        )
    # Only a forecast from the very end needs the latest rate more than the earlier rows' detail.
    latest_rate = requirements.forecast and cutoff is None
    hints = Hints(freq, options.fill == "zero", time_format.finest, latest_rate)
    may_be_padded = is_wide and times.dated and freq is None
    if may_be_padded and (blank := padding(times, offsets, ~np.isnan(rows["value"]), hints)).any():
        grid = place(times[~blank], offsets_of(~blank)[offsets], hints, cutoff)
        row_steps = np.full(len(blank), PADDING)
        row_steps[~blank] = grid.row_steps
        grid = Grid(grid.calendars, grid.offsets, row_steps)
    else:
        grid = place(times, offsets, hints, cutoff)
    if not requirements.continued:
        return grid
    # Only their streams know these rows' true steps, so each but the strays gets its own.
    # A row long before the others is no stray here, since it may follow its stream's last point.
    kept = grid.row_steps != STRAY
    before = offsets_of(kept)
    kept |= before[:-1] == before[offsets[:-1]].repeat(np.diff(offsets))
    before = offsets_of(kept)
    return Grid(grid.calendars, before[offsets], np.where(kept, before[:-1], STRAY))


def gather_panel(rows: Rows, grid: Grid, covariates: int, options: TableOptions) -> Panel:
    """This takes memory for every step, so check the grid's size first."""
    if "value" in rows:
        values = grid.gather(rows["value"], options.duplicates, options.fill)
    else:
        values = np.full(grid.offsets[-1], np.nan)
    columns = [rows[f"covariate{at}"] for at in range(covariates)]
    joint = [column for name, column in rows.items() if name.startswith("joint")]
    others = grid.gather_columns(columns, options.duplicates, joint, options.fill)
    implied = options.implied_seasons
    seasons = np.array([implied] * len(grid.calendars)) if implied else grid.calendars.seasons()
    return Panel(values, grid.offsets, seasons, others)
