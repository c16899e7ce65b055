"""Read and write the cells of Excel workbooks, with their types and formats."""

import io
import re
import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any
from zipfile import ZipFile

from .numbers import TypedCell

MAX_UNCOMPRESSED_BYTES = 10**9
MAX_CELL_LENGTH = 32_767  # Excel's limit
MAX_COLUMN_WIDTH = 50
STYLE_ATTRIBUTES = ("font", "fill", "border", "alignment")
XML_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"


@dataclass(frozen=True)
class Worksheet:
    """The rows that are not empty, by row number. Empty columns are left out too."""

    rows: list[tuple[int, list[str]]]
    hidden_row_numbers: set[int]


def read_worksheets(name: str, data: bytes, title: str | None) -> dict[str, Worksheet]:
    """The worksheet called `title`, or all the visible ones."""
    from openpyxl import load_workbook

    stream = io.BytesIO(data)
    try:
        size = sum(member.file_size for member in ZipFile(stream).infolist())
        if size > MAX_UNCOMPRESSED_BYTES:
            raise ValueError(f"it expands to over {MAX_UNCOMPRESSED_BYTES // 10**6} MB")
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(stream, read_only=True, data_only=True)
            return {
                sheet.title: _read_worksheet(sheet)
                for sheet in workbook.worksheets
                if sheet.title == title or (title is None and sheet.sheet_state == "visible")
            }
    except Exception as error:  # a damaged file can fail in any of the library's layers
        raise ValueError(f"{name} cannot be opened as an Excel workbook: {error}") from None


def to_workbook(rows: Sequence[Sequence[str]]) -> bytes:
    """A `TypedCell` keeps its value and format. Any other cell is text, never a formula."""
    from openpyxl import Workbook
    from openpyxl.utils import get_column_letter

    workbook = Workbook()
    sheet = workbook.active
    for column_number, column in enumerate(zip(*rows, strict=True), 1):
        for row_number, cell in enumerate(column, 1):
            _write_cell(sheet.cell(row_number, column_number), cell)
        # Excel shows a date or a number that does not fit its column as ####.
        width = min(max(10, *map(len, column)) + 2, MAX_COLUMN_WIDTH)
        sheet.column_dimensions[get_column_letter(column_number)].width = width
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()


def _read_worksheet(sheet: Any) -> Worksheet:
    hidden_row_numbers, formulas = _scan_worksheet_xml(sheet)
    sheet.reset_dimensions()  # some programs record the wrong size
    sparse_rows: dict[int, dict[int, str]] = {}
    for row_number, row in enumerate(sheet.iter_rows(), 1):
        for column_number, cell in enumerate(row, 1):
            if cell.value is not None:
                text: str = TypedCell(_format_cell(cell), cell.value, cell.number_format, cell)
            else:
                text = formulas.get((row_number, column_number), "")
            if text:
                sparse_rows.setdefault(row_number, {})[column_number] = text
    column_numbers = sorted(set().union(*sparse_rows.values()))
    rows = [
        (row_number, [cells.get(column_number, "") for column_number in column_numbers])
        for row_number, cells in sparse_rows.items()
    ]
    return Worksheet(rows, hidden_row_numbers)


def _scan_worksheet_xml(sheet: Any) -> tuple[set[int], dict[tuple[int, int], str]]:
    """What openpyxl's streaming reader omits: hidden rows, and formulas with no saved value."""
    from openpyxl.utils import coordinate_to_tuple
    from openpyxl.xml.functions import iterparse

    hidden_row_numbers = set()
    formulas = {}
    row_number = 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag != f"{XML_NAMESPACE}row":
                continue
            row_number = int(float(element.get("r", row_number + 1)))
            if element.get("hidden") in ("1", "true") or float(element.get("ht", 1)) == 0:
                hidden_row_numbers.add(row_number)
            for cell in element:
                formula = cell.findtext(f"{XML_NAMESPACE}f")
                has_value = cell.findtext(f"{XML_NAMESPACE}v") or cell.get("t") == "str"
                if formula is not None and not has_value and cell.get("r"):
                    formulas[coordinate_to_tuple(cell.get("r"))] = f"={formula}"
            element.clear()
    return hidden_row_numbers, formulas


def _format_cell(cell: Any) -> str:
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format or ""):
        return f"{cell.value:0{len(cell.number_format)}}"  # an id such as 007
    if isinstance(cell.value, str):
        return cell.value
    return str(cell.value).removesuffix(" 00:00:00")


def _write_cell(destination: Any, cell: str) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if not cell:
        return
    if len(cell) > MAX_CELL_LENGTH:
        raise ValueError(
            f"the cell that starts {cell[:40]!r} has {len(cell)} characters, and a workbook "
            f"allows {MAX_CELL_LENGTH}. Write the output as .csv"
        )
    if not isinstance(cell, TypedCell):
        cell = TypedCell(cell, cell)
    if cell.is_numeric:
        destination.value = repr(cell.value)  # openpyxl would round a float to 16 digits
        destination.data_type = "n"
    elif isinstance(cell.value, str):
        destination.value = ILLEGAL_CHARACTERS_RE.sub("\ufffd", cell.value)
        is_error = cell.source is not None and cell.source.data_type == "e"
        destination.data_type = "e" if is_error else "s"
    else:
        destination.value = cell.value
    destination.number_format = cell.number_format
    if cell.source is not None and cell.source.has_style:
        for attribute in STYLE_ATTRIBUTES:
            setattr(destination, attribute, copy(getattr(cell.source, attribute)))
