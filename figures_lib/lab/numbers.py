"""Read numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .._checks import Floats

SPACES = " \u00a0\u202f\u2009'’"  # each is used somewhere to group thousands


def _pattern(decimal: str, other: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{SPACES}][0-9]{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return re.compile(rf"[-+−]?(?:{digits})(?:[eE][-+−]?[0-9]+)?")


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + SPACES, ""))
    for mark, other in [(".", ","), (",", ".")]
}

MAX_EXACT_DIGITS = 15
FIXED_POINT_NUMBER = re.compile(r"[-+]?([0-9]*)(?:\.([0-9]*))?")


class TypedCell(str):
    """The text of a cell, with its value and format in a workbook. `source` is openpyxl's cell."""

    __slots__ = ("number_format", "source", "value")
    value: Any
    number_format: str
    source: Any

    def __new__(
        cls, text: str, value: Any, number_format: str = "General", source: Any = None
    ) -> Self:
        cell = super().__new__(cls, text)
        cell.value = value
        cell.number_format = number_format
        cell.source = source
        return cell

    @property
    def is_numeric(self) -> bool:
        return type(self.value) in (int, float)


class ParsedNumbers(NamedTuple):
    values: Floats
    decimal_marks: str  # those that suit every cell: ".", "," or both


def is_numeric_cell(cell: str) -> bool:
    return isinstance(cell, TypedCell) and cell.is_numeric


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text.strip()) for pattern in PATTERNS.values())


def is_canonical_number(text: str, decimal_marks: str) -> bool:
    """Whether untyped text is a number that a spreadsheet would display just as it was typed."""
    if isinstance(text, TypedCell):
        return False
    pattern = rf"-?(0|[1-9][0-9]*)([{decimal_marks}][0-9]+)?(?:[eE][-+][0-9]{{1,2}})?"
    match = re.fullmatch(pattern, text.strip())
    return match is not None and len(match[1]) <= MAX_EXACT_DIGITS


def convert_to_number(cell: str, decimal_marks: str) -> str:
    """`cell` as a `TypedCell` that shows the same digits, or unchanged if it has no one value."""
    text = cell.strip()
    spellings = {
        text.translate(PLAIN[mark]) for mark in decimal_marks if PATTERNS[mark].fullmatch(text)
    }
    if is_numeric_cell(cell) or len(spellings) != 1:
        return cell
    spelling = spellings.pop()
    number_format = "General"
    if digits := FIXED_POINT_NUMBER.fullmatch(spelling):
        whole, fraction = digits.groups("")
        number_format = "0" * len(whole) if whole.startswith("0") else "0"
        number_format += f".{'0' * len(fraction)}" if fraction else ""
    return TypedCell(spelling, float(spelling), number_format)


def parse_numbers(
    cells: list[str], where: Callable[[int], str], decimal: str | None, commas_likely: bool
) -> ParsedNumbers:
    """One decimal mark must suit all the text cells. `where` names a cell in a message."""
    # A workbook's numeric cells have their values already, whatever the decimal mark.
    values = np.array([cell if is_numeric_cell(cell) else np.nan for cell in cells], dtype=float)
    indices = np.flatnonzero(np.isnan(values))
    texts = [cells[index] for index in indices.tolist()]
    parsed = _parse_texts(texts, lambda i: where(int(indices[i])), decimal, commas_likely)
    values[indices] = parsed.values
    return ParsedNumbers(values, parsed.decimal_marks)


def _parse_texts(
    cells: list[str], where: Callable[[int], str], decimal: str | None, commas_likely: bool
) -> ParsedNumbers:
    readings, misfits = {}, {}
    for mark in decimal or ".,":
        misfit = next((i for i, c in enumerate(cells) if not PATTERNS[mark].fullmatch(c)), None)
        if misfit is not None:
            misfits[mark] = misfit
            continue
        readings[mark] = np.array([cell.translate(PLAIN[mark]) for cell in cells], dtype=float)
        if not commas_likely and not any("," in cell for cell in cells):
            break
    if not readings:
        bad = next((i for i, cell in enumerate(cells) if not is_number(cell)), None)
        if bad is not None:
            fault = f"{cells[bad][:40]!r} is not a number" if cells[bad] else "the cell is empty"
            raise ValueError(f"{where(bad)}: {fault}")
        first, last = min(misfits.values()), max(misfits.values())
        other = f"--decimal {decimal}" if decimal else f"{cells[first]!r} in {where(first)}"
        raise ValueError(f"{where(last)}: the decimal mark of {cells[last]!r} differs from {other}")
    values, *others = readings.values()
    if others and (differ := values != others[0]).any():
        i = int(differ.argmax())
        raise ValueError(
            f"{where(i)}: {cells[i]!r} could be {values[i]:g} or {others[0][i]:g}. Say which mark "
            "is the decimal one, with --decimal . or --decimal ,"
        )
    if not np.isfinite(values).all():
        i = int(np.isfinite(values).argmin())
        raise ValueError(f"{where(i)}: {cells[i][:40]!r} is too large a number")
    return ParsedNumbers(values, "".join(readings))
