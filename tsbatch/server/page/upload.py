"""An uploaded file, in any format that the command line reads."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyarrow.parquet import read_metadata

from tsbatch.errors import InputError, Notices
from tsbatch.server.http.errors import check_limit
from tsbatch.server.http.messages import Buffer
from tsbatch.server.runtime.catalog import SPLIT
from tsbatch.tables.formats.inputs import PARQUET, ZIP, reporting_errors, unpacking

_PIECE = 1 << 20
_CELL_BYTES = 8  # Parquet can store any number of equal cells in a few bytes


@contextmanager
def saved(body: Buffer, path: Path, limit: int, notices: Notices) -> Iterator[Notices]:
    """Put the body at `path`, since only files may be binary. It may unpack to `limit` bytes.

    Errors within, and messages to the notices that this yields, leave the path out.
    """

    def without_path(message: str) -> str:
        return message.replace(str(path), "the file")

    path.write_bytes(body)
    try:
        with reporting_errors(str(path)):
            size = _unpacked_size(path, bytes(body[:8]), limit)
        check_limit(size, limit, "max_body", "The file unpacks to {} bytes or more", SPLIT)
        yield Notices(
            lambda message: notices.warn(without_path(message)),
            lambda message: notices.inform(without_path(message)),
        )
    except InputError as error:
        raise InputError(without_path(str(error))) from None


def _unpacked_size(path: Path, magic: bytes, limit: int) -> int:
    """Counting stops soon after the limit."""
    if magic.startswith(PARQUET):
        metadata = read_metadata(path)
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        return sum(
            max(group.total_byte_size, group.num_rows * group.num_columns * _CELL_BYTES)
            for group in groups
        )
    if magic.startswith(ZIP):
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    size = 0
    with unpacking(path, str(path), magic, lambda _: None) as stream:
        while size <= limit and (piece := stream.read(_PIECE)):
            size += len(piece)
    return size
