"""Where streams are kept: a file, a PostgreSQL database, or memory."""

import os
from pathlib import Path
from typing import TypeAlias

from tsbatch.errors import InputError

Address: TypeAlias = Path | str | None
"""Text is the URL of a database."""

_SCHEMES = "postgresql://", "postgres://"


def as_address(given: str | os.PathLike[str] | None) -> Address:
    if given is None or (isinstance(given, str) and given.startswith(_SCHEMES)):
        return given
    if isinstance(given, str) and "://" in given:
        raise InputError(
            "State is kept in a file, or at an address that starts with postgresql://."
        )
    return Path(given)
