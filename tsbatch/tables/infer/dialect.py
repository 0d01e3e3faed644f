"""How one table was read, so that a later and perhaps tiny one of its kind is read alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tsbatch.tables.options import TableOptions, as_names
from tsbatch.tables.words import is_unnamed


@dataclass(frozen=True)
class Dialect:
    """Streams store these fields as JSON, so their names never change."""

    columns: Sequence[str] = ()
    ids: Sequence[str] = ()
    time: Sequence[str] = ()
    values: Sequence[str] = ()
    by_file: bool = False
    date_order: str | None = None
    decimal: str | None = None
    weeks: bool = False
    """Times such as 2024-05 are weeks."""
    step_digits: int = 0
    """The length of the largest time, if times are plain numbers."""

    @staticmethod
    def of(stored: Mapping[str, Any] | None) -> "Dialect":
        return Dialect(**(stored or {}))

    def for_columns(self, names: Sequence[str]) -> "Dialect":
        """The part that applies to a table with these columns; none, if it is of another kind."""
        if not {*self.ids, *self.time} <= set(names):
            return Dialect()
        if {*self.values} <= set(names) and (self.ids or _named(names) == _named(self.columns)):
            return self
        # A wide table may gain and lose series.
        is_wide = not self.ids and len(self.values) > 1 and {*self.values} & set(names)
        return replace(self, values=()) if is_wide else Dialect()

    def applied_to(self, options: TableOptions) -> TableOptions:
        """Fill in the column options that the user left out."""
        if not self.columns:
            return options
        usual = {"id_col": self.ids, "time_col": self.time, "target_col": self.values or None}
        given = {name: getattr(options, name) for name in usual}
        taken = {column for names in given.values() for column in as_names(names)}
        kept: dict[str, Any] = {
            name: columns
            for name, columns in usual.items()
            if given[name] is None and not taken.intersection(columns or ())
        }
        return replace(options, **kept)


def _named(names: Sequence[str]) -> set[str]:
    return {name for name in names if not is_unnamed(name)}
