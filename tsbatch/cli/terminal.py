"""What a person at a terminal sees. Users' text is shown as text, never as markup or escapes."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from tsbatch.errors import printable

if TYPE_CHECKING:
    from rich.console import Console


@cache
def console(stderr: bool = True) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: str, style: str | None = None) -> None:
    """One message on standard error."""
    console().print("\n".join(map(printable, message.split("\n"))), style=style, soft_wrap=True)


def show_table(
    header: Sequence[str], rows: Iterable[Iterable[object]], stderr: bool = False
) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        table.add_column(printable(name), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    if not (sys.stderr if stderr else sys.stdout).isatty():
        console(stderr).width = 200
    console(stderr).print(table, crop=False)


def say_serving(host: str, port: int, path: str = "") -> None:
    name = f"[{host}]" if ":" in host else host
    say(f"Serving on http://{name}:{port}{path} (Ctrl-C to stop)")


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
    return printable(str(value))
