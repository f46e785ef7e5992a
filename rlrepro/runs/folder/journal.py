"""The finished parts of the iteration under way: records of a length, a CRC-32 and the bytes."""

import struct
from pathlib import Path
from zlib import crc32

from rlrepro.files import writing

_HEADER = struct.Struct("<QI")


class JournalFile:
    """Never synced: a power cut can only tear its end, and that work is done again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._end: int | None = None  # of the last sound record, once the file has been read

    def records(self) -> list[bytes]:
        content = self._path.read_bytes() if self._path.exists() else b""
        records, self._end = [], 0
        while (start := self._end + _HEADER.size) <= len(content):
            length, checksum = _HEADER.unpack_from(content, self._end)
            record = content[start : start + length]
            if len(record) < length or checksum != _checksum(record):
                break
            records.append(record)
            self._end = start + length
        return records

    def append(self, record: bytes) -> None:
        if self._end is None:
            self.records()
        with writing(self._path), self._path.open("ab") as file:
            file.truncate(self._end)
            file.write(_HEADER.pack(len(record), _checksum(record)) + record)
            file.flush()
            self._end = file.tell()

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
        self._end = 0


def _checksum(record: bytes) -> int:
    return crc32(record, 1)  # not from 0, or a stretch of zeros would read as empty records
