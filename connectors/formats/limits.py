"""How large a file may be, and how far a compressed one may grow. Both are checked before memory is spent."""

import gzip
import io
import zipfile
import zlib
from typing import IO

from rulefeed.engine.errors import InputError, LimitError

MAX_BYTES = 4 * 2**30 - 1
"""The size of one file, once it is unpacked."""

FREE_BYTES = 128 * 2**20
MAX_RATIO = 200
"""A compressed file may unpack to `FREE_BYTES` and this many times its own size. Real records shrink 5 to 50 times."""

MAX_COLUMNS = 100_000

_BLOCK = 2**22
_BYTES_PER_LINE = 16  # A line counts as at least this, since even a blank one becomes a row in memory.


def check_size(unpacked: int, packed: int) -> None:
    """Refuse a file of which `packed` bytes stand for `unpacked` ones, if that is past a limit."""
    if unpacked > MAX_BYTES:
        raise LimitError(
            f"It holds more than {MAX_BYTES / 2**30:.0f} GiB, the limit for one file. "
            "Check that it is the right file. If it is, split it into several."
        )
    if unpacked > FREE_BYTES + MAX_RATIO * packed:
        raise LimitError(
            f"It unpacks to more than {FREE_BYTES >> 20} MiB and {MAX_RATIO} times its size, the limit for a "
            "compressed file. Check that it is the right file. If it is, give it as plain, uncompressed text."
        )


def read_stream(stream: IO[bytes] | gzip.GzipFile, packed: IO[bytes] | None = None) -> bytes:
    """All of `stream`. If it unpacks `packed`, the ratio is checked as it goes, so a refusal comes early."""
    data, size = io.BytesIO(), 0
    while data.write(block := stream.read(_BLOCK)):
        size += max(len(block), _BYTES_PER_LINE * block.count(b"\n")) if packed else len(block)
        check_size(size, (packed or data).tell())
    return data.getvalue()


def gunzip(data: bytes) -> bytes:
    packed = io.BytesIO(data)
    try:
        return read_stream(gzip.GzipFile(fileobj=packed), packed)
    except (OSError, EOFError, zlib.error):
        raise InputError("The gzip data is damaged or cut short. Copy or export it again.") from None


def checked_zip(data: bytes) -> zipfile.ZipFile:
    """The archive, if its members are within the limits and are what its directory says."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_size(sum(member.file_size for member in archive.infolist()), len(data))
    if archive.testzip():  # Python stops at a member's stated size, which another reader may not do.
        raise zipfile.BadZipFile
    return archive
