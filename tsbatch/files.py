"""Writing a file so that it is either whole or absent."""

import errno
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import gettempdir

from tsbatch.errors import InputError

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40
_scratch_files: set[Path] = set()


def replacing(path: Path) -> AbstractContextManager[Path]:
    """Yield a scratch path whose content goes to `path` once the block has succeeded."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if path.is_fifo() or path.is_char_device() or path.is_block_device():
        return nullcontext(path)  # a pipe or a device such as /dev/null must not be replaced
    if descriptor := _descriptor_behind(path):
        is_ours = descriptor["process"] in (None, Path("/proc/self").resolve().name)
        return _appending(path, int(descriptor["number"]) if is_ours else None)
    if path.is_socket():
        raise InputError(f"Cannot write {path}: it is a socket. Give a file name.")
    return _renaming(path)


def remove_scratch_files() -> None:
    """For a process that is about to end without leaving its blocks."""
    for scratch in _scratch_files.copy():
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def _scratch_file(path: Path) -> Iterator[Path]:
    _scratch_files.add(path)
    try:
        yield path
    finally:
        with suppress(OSError):  # it has been renamed, or could not be made
            path.unlink()
        _scratch_files.discard(path)


def _descriptor_behind(path: Path) -> re.Match[str] | None:
    """Follow links such as /dev/stdout, but not the last one, from a descriptor to its file."""
    for _ in range(_MOST_LINKS):
        path = path.parent.resolve() / path.name
        descriptor = _DESCRIPTOR.fullmatch(str(path))
        if descriptor or not path.is_symlink():
            return descriptor
        path = path.parent / path.readlink()
    raise InputError(f"Cannot write {path}: its links form a loop.")


@contextmanager
def _appending(path: Path, descriptor: int | None) -> Iterator[Path]:
    """For a file that is already open, as after a shell's `>>`. What it holds must stay."""
    with _explained(path):
        # Our own descriptor shares its position with the shell, which may write after us.
        file = path.open("ab") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
    with file, _scratch_file(Path(gettempdir(), f"tsbatch-{secrets.token_hex(8)}")) as scratch:
        with _explained(path):
            os.write(file.fileno(), b"")  # fails now if it is open for reading only
        scratch.touch(0o600, exist_ok=False)
        yield scratch
        with scratch.open("rb") as written:
            shutil.copyfileobj(written, file)
        file.flush()
        _sync(file.fileno())


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    target = path.resolve()
    with _scratch_file(target.with_name(f".{secrets.token_hex(4)}.{target.name}")) as scratch:
        with _explained(path):
            scratch.touch(exist_ok=False)
        yield scratch
        with scratch.open("rb+") as written:
            _sync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
        _sync_folder(target.parent)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _sync_folder(folder: Path) -> None:
    """A rename is on the disk only once its folder is."""
    with suppress(PermissionError):  # on Windows, and for a folder that may not be listed
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
        import fcntl

        with suppress(OSError):  # network file systems lack it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # such as a socket, which has no disk
            raise
