"""A text file as blocks of numbered lines."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from monitor.errors import MonitorError
from monitor.events.faults import excerpt

BLOCK_CHARACTERS = 2**21
_FILLER = " \t,;|\x1a"  # spreadsheets save an empty row as bare separators


@dataclass
class Lines:
    texts: list[str]
    numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Lines") -> "Lines":
        return Lines(self.texts + other.texts, [*self.numbers, *other.numbers]) if self.texts else other

    def after(self, count: int) -> "Lines":
        return Lines(self.texts[count:], self.numbers[count:])

    def locate(self, file: str, at: int) -> tuple[str, str]:
        return excerpt(self.texts[at].encode(errors="replace")), f"{file} line {self.numbers[at]}"

    def save(self, path: Path) -> None:
        """Bytes that were not text stay invalid, so that the parser refuses their line."""
        path.write_bytes("\n".join([*self.texts, ""]).encode(errors="surrogateescape"))


class LineReader:
    """Leaves out blank lines."""

    def __init__(self, stream: IO[str], file: str, longest: int) -> None:
        self._stream, self._file, self._longest = stream, file, longest
        self._next = 1
        self.ended = False

    def read(self, characters: int = 0) -> Lines:
        """The next block; an empty one only at the end of the file."""
        while not self.ended:
            if lines := self._read(max(characters, BLOCK_CHARACTERS)):
                return lines
        return Lines([], [])

    def _read(self, characters: int) -> Lines:
        start = self._stream.read(characters)
        rest = self._stream.readline(self._longest + 1)
        self.ended = len(start) < characters
        texts = (start + rest).removesuffix("\n").split("\n")
        numbers = range(self._next, self._next + len(texts))
        self._next += len(texts)
        if len(texts[-1]) > self._longest:
            raise MonitorError(
                f"{self._file} line {numbers[-1]} is longer than `limits.message_bytes`, "
                f"{self._longest:,}: the file needs a line for each row"
            )
        kept = list(map(str.lstrip, texts, itertools.repeat(_FILLER)))
        if all(kept):
            return Lines(texts, numbers)
        return Lines(list(itertools.compress(texts, kept)), list(itertools.compress(numbers, kept)))


def is_text(value: str) -> bool:
    """False if it holds bytes that the file's encoding could not decode."""
    return value.isascii() or not any("\udc80" <= character <= "\udcff" for character in value)


NOT_TEXT = "is not in the expected encoding: save the file as UTF-8, or set `replay.encoding`"
