"""Writing a file so that it is either whole or absent."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tsbatch.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if path.exists() and not path.is_file():
        yield path  # a pipe or a device such as /dev/null must not be replaced
        return
    target = path.resolve()
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        scratch.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
