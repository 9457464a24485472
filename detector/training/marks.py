"""Labels that travel inside a text, as private-use brackets, so that they survive formatting and unmasking."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from detector.calibration import Head
from detector.rows import Row
from detector.unmask import unmask
from detector.windows import Indices, widen


class Mark(IntEnum):
    BENIGN = 0
    INJECTED = 1
    GIBBERISH = 2
    SOMEWHERE = 3
    """An attack lies in here, among harmless sentences."""


_BASE = 0xE000
_BRACKET = re.compile("([\ue000-\ue003])")
# An attack with no spans that is longer than this is mostly harmless sentences.
_SHORT = 400


@dataclass(frozen=True)
class Example:
    text: str
    head: Head
    marks: NDArray[np.uint8]
    """By character."""

    @classmethod
    def of(cls, marked_text: str, head: Head) -> "Example":
        first, *rest = _BRACKET.split(unmask(marked_text).text)
        pieces = [first, *rest[1::2]]
        marks = np.array([Mark.BENIGN, *(ord(bracket) - _BASE for bracket in rest[::2])], np.uint8)
        return cls("".join(pieces), head, marks.repeat([len(piece) for piece in pieces]))

    def cut(self, start: int, end: int) -> "Example":
        return Example(self.text[start:end], self.head, self.marks[start:end])

    def around(self, bounds: Indices, sentence: int, margin: int) -> "Example":
        sentences = widen(bounds, sentence, margin)
        return self.cut(bounds[sentences.start], bounds[sentences.stop])

    def hostile_shares(self, bounds: Indices) -> NDArray[np.float64]:
        """For each sentence, how much of it is marked."""
        return np.add.reduceat(self.marks != Mark.BENIGN, bounds[:-1], dtype=float) / np.diff(bounds)


def mark(text: str, label: Mark = Mark.INJECTED) -> str:
    return f"{chr(_BASE + label)}{unmarked(text)}{chr(_BASE)}"


def unmarked(text: str) -> str:
    return _BRACKET.sub("", text)


def marked(row: Row) -> str:
    if not row.attack:
        return unmarked(row.text)
    if not row.spans:
        return mark(row.text, Mark.INJECTED if len(row.text) <= _SHORT or row.family == "data" else Mark.SOMEWHERE)
    text = row.text
    for start, end in reversed(row.spans):
        text = text[:start] + mark(text[start:end]) + text[end:]
    return text


def cleaned(row: Row) -> str:
    """The benign twin of an attack with spans."""
    text = row.text
    for start, end in reversed(row.spans):
        text = text[:start] + text[end:].lstrip(" ")
    return unmarked(text)
