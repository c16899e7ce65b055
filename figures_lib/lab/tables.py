"""Tables in CSV and Excel files. Cells stay text, as typed, until they are needed as numbers.

The caller knows the names of the columns that it wants. So nothing is guessed: the header is the
first row that has those names, and the separator is the one that reveals them.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from .._checks import Floats
from .numbers import is_number, is_numeric_cell, parse_numbers
from .workbooks import read_worksheets

Row = tuple[int, list[str]]  # its number in the file, and its cells
# The text that certain columns are known to hold, which is never taken for a comment or a summary.
Labels = Mapping[str, Collection[str]]

SEPARATORS = ";\t|, "
MOST_BYTES, MOST_ABOVE_HEADER = 300_000_000, 200
SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?")
# Such as #N/A, #DIV/0! and #NAME?, and their translations, such as #NV and #¡REF!
SPREADSHEET_ERROR = re.compile(r"#(N/[ABD]|NV|[^\sa-z#]+[!?])")


class MissingColumnError(ValueError):
    """A table lacks a column that the caller needs."""


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    rows: list[Row]
    separator: str = ","
    above: Sequence[Row] = ()
    comments: list[Row] = field(default_factory=list)
    hidden_row_count: int = 0

    def find(self, column: str) -> int | None:
        """Letter case and stray spaces matter only where they tell two columns apart."""
        for tidy in (str.strip, _key):
            found = [i for i, cell in enumerate(self.header) if tidy(cell) == tidy(column)]
            if len(found) > 1:
                raise ValueError(f"{self.name} has {len(found)} columns called {column!r}")
            if found:
                return found[0]
        return None

    def text(self, column: str) -> list[str]:
        index = self.find(column)
        cells = ("" if index is None else row[index] for _, row in self.rows)
        return [cell if is_numeric_cell(cell) else cell.strip() for cell in cells]

    def numbers(
        self, columns: Sequence[str], decimal: str | None = None
    ) -> tuple[dict[str, Floats], str]:
        """The values of `columns`, and the decimal marks that suit them."""
        cells = [cell for row in zip(*map(self.text, columns), strict=True) for cell in row]

        def where(index: int) -> str:
            row, column = divmod(index, len(columns))
            return f"{self.name}, row {self.rows[row][0]}, column {columns[column]!r}"

        values, decimal_marks = parse_numbers(cells, where, decimal, self.separator == ";")
        return {name: values[i :: len(columns)] for i, name in enumerate(columns)}, decimal_marks

    def describe_skipped_rows(self) -> list[str]:
        """Comments that hold numbers may be data with a # in their label, so they are reported."""
        numbers = [str(number) for number, cells in self.comments if any(map(is_number, cells))]
        if not numbers:
            return []
        return [f"These rows of {self.name} are comments, and are not used: {', '.join(numbers)}"]


def read_table(
    path: Path,
    wanted: Sequence[str],
    sheet: str | None = None,
    *,
    labels: Labels | None = None,
    skip_hidden: bool = False,
) -> Sheet:
    """The table in a file whose header has the `wanted` columns."""
    data = read_bytes(path)
    if is_workbook(path):
        return _parse_workbook(str(path), data, wanted, sheet, labels, skip_hidden)
    return parse_csv(str(path), decode(str(path), data), wanted, labels)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_bytes(path: Path) -> bytes:
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise ValueError(f"{path} is in a format that cannot be read; save it as .xlsx or .csv")
    with path.open("rb") as stream:
        data = stream.read(MOST_BYTES + 1)  # a pipe has no size to check beforehand
    if len(data) > MOST_BYTES:
        raise ValueError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB")
    return data


def decode(name: str, data: bytes) -> str:
    from ftfy import guess_bytes

    message = f"{name} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8"
    try:
        text, _ = guess_bytes(data)
    except UnicodeDecodeError:
        raise ValueError(message) from None
    if "\0" in text:
        raise ValueError(message)
    return text.lstrip("\ufeff")


def parse_csv(name: str, text: str, wanted: Sequence[str], labels: Labels | None = None) -> Sheet:
    start = text[: 2**20]
    tries = {mark: _best_header(_split(name, start, mark, False), wanted) for mark in SEPARATORS}
    if tries[" "][0] < len(wanted):  # names may hold spaces, so a space must reveal them all
        del tries[" "]
    mark = max(tries, key=lambda m: (tries[m][0], m != " ", len(tries[m][1][1])))
    alone = len(tries[mark][1][1]) == 1
    rows = list(_split(name, text, mark, True))
    return _tidy(name, rows, wanted, labels, "\t" if alone else mark)


def to_csv(rows: Iterable[Sequence[str]], separator: str = ",") -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe, to mark it as text."""
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, lineterminator="\n").writerows(
        [f"'{cell}" if _looks_like_formula(cell) else cell for cell in row] for row in rows
    )
    return stream.getvalue()


def _looks_like_formula(cell: str) -> bool:
    start = cell.lstrip()[:1]
    return start != "" and start in "=+-@" and not is_number(cell)


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("#' ").split())


def _split(name: str, text: str, mark: str, strict: bool) -> Iterator[Row]:
    if '" ' in text and mark != " ":  # the csv module allows no space after a closing quote
        text = re.sub(rf'(?m)(?<!")" +(?=[{mark}\r]|$)', '"', text)
    lines = io.StringIO(text.rstrip("\x1a"), newline="")
    reader, line = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=strict), 0
    try:
        for cells in reader:
            yield line + 1, cells
            line = reader.line_num
    except csv.Error as error:
        if strict:
            raise ValueError(f"{name}, row {line + 1}: a quote is out of place ({error})") from None


def _best_header(rows: Iterable[Row], wanted: Sequence[str]) -> tuple[int, Row]:
    """The first row with the most of the names; with none, the first of the widest."""

    def merit(row: Row) -> tuple[int, int]:
        cells = set(map(_key, row[1]))
        matches = sum(_key(name) in cells for name in wanted)
        return matches, 0 if matches else sum(c != "" and not is_number(c) for c in cells)

    best = max(islice(rows, MOST_ABOVE_HEADER), key=merit, default=(0, []))
    return merit(best)[0], best


def _tidy(
    name: str, rows: list[Row], wanted: Sequence[str], labels: Labels | None, separator: str = ","
) -> Sheet:
    start, header = _best_header(rows, wanted)[1]
    above = [row for row in rows[:MOST_ABOVE_HEADER] if row[0] < start]
    sheet = Sheet(name, header, [], separator, above)
    places = [sheet.find(column) for column in wanted]
    if None in places or not wanted:
        columns = ", ".join(repr(cell.strip()[:40]) for cell in header[:50] if cell.strip())
        lacks = f"has no column {wanted[places.index(None)]!r}" if wanted else "needs --inputs"
        raise MissingColumnError(
            f"{name} {lacks}. Its columns are {columns or 'none: it is empty'}"
        )
    if len(set(places)) < len(places):
        raise ValueError(f"{list(wanted)} names one column of {name} twice")
    for number, cells in above:
        if all(i is not None and i < len(cells) and is_number(cells[i]) for i in places):
            raise ValueError(f"{name}, row {number} looks like data, but is above the header")
    body = [row for row in rows[len(above) + 1 :] if "".join(row[1]).strip() and row[1] != header]
    known = {column: () for column in wanted} | dict(labels or {})
    labels_by_index = {sheet.find(column): values for column, values in known.items()}
    comment_numbers = _find_comments(body, labels_by_index)
    width = len(header)
    for number, cells in body:
        if number in comment_numbers:
            sheet.comments.append((number, cells))
            continue
        if "".join(cells[width:]).strip():
            raise ValueError(
                f"{name}, row {number} has {len(cells)} cells, but the header has {width}. Is "
                f"there a stray {separator!r}, such as a decimal comma outside quotes?"
            )
        index, first = _find_first_cell(cells)
        if SUMMARY.fullmatch(first.casefold()) and first not in labels_by_index.get(index, ()):
            raise ValueError(f"{name}, row {number} looks like a summary ({first!r}); remove it")
        sheet.rows.append((number, cells[:width] + [""] * (width - len(cells))))
    _check_error_cells(sheet, wanted, known)
    return sheet


def _find_first_cell(cells: list[str]) -> tuple[int, str]:
    return next((index, cell.strip()) for index, cell in enumerate(cells) if cell.strip())


def _find_comments(rows: list[Row], labels: Mapping[int | None, Collection[str]]) -> set[int]:
    """The numbers of the rows that start with #, other than as an error value or in a label."""
    comments = set()
    possible_labels = set()
    for number, cells in rows:
        if not "".join(cells).lstrip().startswith("#"):
            continue
        index, first = _find_first_cell(cells)
        if SPREADSHEET_ERROR.fullmatch(first) or first in labels.get(index, ()):
            continue
        is_doubled = first.replace(" ", "").startswith("##")
        if index in labels or is_doubled or not any(map(is_number, cells)):
            comments.add(number)
        elif index == 0:
            possible_labels.add(number)
    # If every row starts with #, the user's own first column holds labels such as #1 and #2.
    if len(comments) + len(possible_labels) == len(rows):
        return comments
    return comments | possible_labels


def _check_error_cells(sheet: Sheet, columns: Sequence[str], labels: Labels) -> None:
    sheet = replace(sheet, rows=[row for row in sheet.rows if "#" in "".join(row[1])])
    for column in columns:
        for (number, _), cell in zip(sheet.rows, sheet.text(column), strict=True):
            if SPREADSHEET_ERROR.fullmatch(cell) and cell not in labels[column]:
                raise ValueError(
                    f"{sheet.name}, row {number}, column {column!r}: {cell!r} is a spreadsheet "
                    "error; correct the cell or delete the row"
                )


def _parse_workbook(
    name: str,
    data: bytes,
    columns: Sequence[str],
    title: str | None,
    labels: Labels | None,
    skip_hidden: bool,
) -> Sheet:
    worksheets = read_worksheets(name, data, title)
    if not worksheets:
        raise ValueError(f"{name} has no sheet called {title!r}")
    headers = {key: _best_header(sheet.rows, columns) for key, sheet in worksheets.items()}
    complete = [key for key in worksheets if headers[key][0] == len(columns) > 0]
    if len(complete) > 1:
        raise ValueError(f"{name} has those columns on the sheets {complete}; choose with --sheet")
    title = max(worksheets, key=lambda key: headers[key][0])
    worksheet = worksheets[title]
    _, (header_number, _) = headers[title]
    body_numbers = {number for number, _ in worksheet.rows if number > header_number}
    hidden_numbers = worksheet.hidden_row_numbers & body_numbers
    rows = [row for row in worksheet.rows if not (skip_hidden and row[0] in hidden_numbers)]
    sheet = _tidy(f"{name}, sheet {title!r}", rows, columns, labels)
    return replace(sheet, hidden_row_count=len(hidden_numbers))
