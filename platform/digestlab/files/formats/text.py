"""A text file, gzipped or not, as lines."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO, cast

import chardet

from digestlab.errors import InputError
from digestlab.files.formats.grid import check_packing
from digestlab.files.options import UnsettledError

MAX_LINE_CHARACTERS = 10_000_000

_AS_EXCEL_SAVES = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SAMPLE_BYTES = 4_000_000


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._share_read = 0.0
        self.encoding = encoding or "utf-8"
        if encoding is None:
            with self._open() as (_, content):
                sample = content.read(_SAMPLE_BYTES)
            found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_AS_EXCEL_SAVES)
            # Past a plain start, UTF-8 is the safe reading: it fails on anything else.
            self.encoding = (found["encoding"] or "utf-8").replace("ascii", "utf-8")

    def lines(self) -> Iterator[str]:
        """Every kind of line end comes out as "\\n"."""
        size = self._path.stat().st_size
        with self._open() as (raw, content), TextIOWrapper(content, self.encoding) as text:
            number, line = 1, text.readline(MAX_LINE_CHARACTERS).removeprefix("\ufeff")
            while line:
                if len(line) >= MAX_LINE_CHARACTERS - 1:
                    raise InputError(f"Line {number} is longer than {MAX_LINE_CHARACTERS:,} characters.")
                if number % 1024 == 0 or len(line) > 10_000:
                    self._share_read = raw.tell() / size
                    check_packing(content.tell(), raw.tell())
                yield line
                number, line = number + 1, text.readline(MAX_LINE_CHARACTERS)

    def progress(self, _line: int) -> float:
        return self._share_read

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        with self._path.open("rb") as raw:
            try:
                gzipped = raw.peek().startswith(b"\x1f\x8b")
                yield raw, cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if gzipped else raw
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise InputError(f"The gzip file is damaged or cut short: {error}.") from None
            except UnicodeError:
                raise UnsettledError(
                    f"The file is not {self.encoding} text throughout.",
                    "Name its encoding, as in --encoding windows-1252.",
                    "Name its encoding, such as windows-1252.",
                ) from None
