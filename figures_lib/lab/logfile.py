"""The text of a measurement log, format 1. docs/formats.md describes it."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path

import numpy as np

from ..sequential.readings import Reading, Readings
from .numbers import convert_to_number, parse_numbers
from .tables import (
    MissingColumnError,
    Row,
    Sheet,
    decode,
    is_workbook,
    parse_csv,
    read_bytes,
    read_table,
    to_csv,
)

STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\+00:00")
EXAMPLE_STAMP = "2000-01-01T00:00:00.000+00:00"


@dataclass(frozen=True)
class Contents:
    sheet: Sheet
    readings: list[Reading]
    data: bytes
    torn: bytes  # the start of a line that was never finished
    remarks: list[str]
    waiting: list[Row]  # for their readings
    decimal_marks: str = "."


class Layout:
    """The columns of one experiment's log.

    A row opens with its time and closes with the model's name. So a row that was cut short can be
    told from one that was typed by hand, and is never read as a shorter number.
    """

    def __init__(self, readings: Readings) -> None:
        self.readings = readings
        candidates, model = readings.candidates, readings.model
        self.settings = list(candidates.columns)
        ends = [str(i + 1) for i in range(readings.shape[0])] if readings.shape else [""]
        self.ys = [candidates.spare_name(f"y{end}") for end in ends]
        self.sds = [candidates.spare_name(f"sd{end}") for end in ends]
        self.time, self.model = map(candidates.spare_name, ("logged_at", "model"))
        self.header = [self.time, *self.settings, *self.ys, *self.sds, self.model]
        function = getattr(model._function.raw, "__name__", "function").strip("<>")
        self.name = f"{function}({' '.join(sorted(model._prior.where))})"
        self.labels: dict[str, set[str]] = {self.time: set()}
        for name, column in candidates.columns.items():
            if not candidates.numeric[name]:
                self.labels[name] = set(map(str, column.tolist()))

    def rows(self, readings: list[Reading], extras: int) -> list[list[str]]:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        return [[now, *self.cells(each), *[""] * extras, self.name] for each in readings]

    def read(self, path: Path, decimal: str | None, sheet_title: str | None = None) -> Contents:
        wanted, remarks, data, torn = [*self.settings, *self.ys], [], b"", b""
        if not path.exists():
            return Contents(Sheet(str(path), self.header, []), [], b"", b"", [], [])
        if is_workbook(path):
            sheet = read_table(path, wanted, sheet_title, labels=self.labels)
        else:
            data = read_bytes(path)
            torn = self._torn(data)
            text = decode(str(path), data[: len(data) - len(torn)])
            if torn:
                shown = torn.decode(errors="replace").replace("\0", "")[:200]
                remarks.append(
                    f"The last line of {path}, {shown!r}, was cut short and never acknowledged. "
                    "It is not used"
                )
            sheet = self._parse(path, text, wanted)
            if sheet.rows and not text.endswith(("\n", "\r")) and not sheet.text(self.model)[-1]:
                last = sheet.separator.join(sheet.rows[-1][1])
                remarks.append(f"{path} has no final line end; check that {last!r} is complete")
            if self._has_standard_header(sheet, data) and not self._has_commas_in_numbers(sheet):
                decimal = "."  # `decimal` described the typed file that this one replaced
        remarks += sheet.describe_skipped_rows()
        if sheet.hidden_row_count:
            remarks.append(f"Hidden rows of {path} are used too: {sheet.hidden_row_count}")
        self._check_names(sheet)
        # People write a setting down before they measure there.
        rows = zip(sheet.text(self.time), *map(sheet.text, self.ys), strict=True)
        made = [any(ys) or bool(STAMP.fullmatch(time)) for time, *ys in rows]
        waiting = [row for row, done in zip(sheet.rows, made, strict=True) if not done]
        sheet = replace(sheet, rows=list(compress(sheet.rows, made)))
        if waiting:
            numbers = ", ".join(str(number) for number, _ in waiting)
            remarks.append(f"These rows of {path} have no reading yet: {numbers}")
        if unused := [sheet.header[i].strip() for i in self.extras(sheet) if sheet.header[i]]:
            remarks.append(f"These columns of {path} are not used: {', '.join(map(repr, unused))}")
        readings, decimal_marks = self._readings(sheet, decimal)
        return Contents(sheet, readings, data, torn, remarks, waiting, decimal_marks)

    def extras(self, sheet: Sheet) -> list[int]:
        ours = {sheet.find(name) for name in self.header}
        return [i for i in range(len(sheet.header)) if i not in ours]

    def is_standard(self, contents: Contents, data: bytes) -> bool:
        """Whether rows can be appended to the file as it stands."""
        return (
            self._has_standard_header(contents.sheet, data)
            and "." in contents.decimal_marks
            and decode("", data).encode() == data
        )

    def full_header(self, sheet: Sheet) -> list[str]:
        return [*self.header[:-1], *(sheet.header[i] for i in self.extras(sheet)), self.model]

    def standard_text(self, contents: Contents) -> str:
        """The same readings, comments and user's columns, in the form that is appended to."""
        sheet, extras = contents.sheet, self.extras(contents.sheet)
        rows = zip(sheet.text(self.time), contents.readings, sheet.rows, strict=True)
        body = {
            number: [time, *self.cells(reading), *(cells[i] for i in extras), self.name]
            for time, reading, (number, cells) in rows
        }
        for number, cells in contents.waiting:
            row = [self._format_pending_cell(contents, cells, name) for name in self.header[:-1]]
            body[number] = [*row, *(cells[i] for i in extras), ""]
        for number, cells in sheet.comments:
            body[number] = [sheet.separator.join(cells).strip(f"{sheet.separator} ")]
        return to_csv([self.full_header(sheet), *(body[number] for number in sorted(body))])

    def cells(self, reading: Reading) -> list[str]:
        sds = [""] * len(self.sds) if reading.sd is None else reading.sd.tolist()
        values = [*reading.setting, *reading.y.tolist(), *sds]
        return [str(int(value) if isinstance(value, bool) else value) for value in values]

    def _has_standard_header(self, sheet: Sheet, data: bytes) -> bool:
        return data.startswith(to_csv([self.full_header(sheet)]).encode())

    def _has_commas_in_numbers(self, sheet: Sheet) -> bool:
        names = [name for name in self.header[:-1] if name not in self.labels]
        return any("," in cell for name in names for cell in sheet.text(name))

    def _format_pending_cell(self, contents: Contents, cells: list[str], name: str) -> str:
        """Numbers get a decimal point, as in the other rows: 1.200 may have meant 1200."""
        index = contents.sheet.find(name)
        if index is None:
            return ""
        if name in self.labels:
            return cells[index]
        return convert_to_number(cells[index], contents.decimal_marks)

    def _torn(self, data: bytes) -> bytes:
        """The last line, if it is the beginning of one of ours. A power cut can leave zeros."""
        last = data[data.rfind(b"\n") + 1 :]
        text = last.rstrip(b"\0").decode(errors="replace")
        if last == data:
            return last if to_csv([self.header]).encode().startswith(last.rstrip(b"\0")) else b""
        header = data[: data.find(b"\n")].decode(errors="replace").split(",")
        if (header[0], header[-1].strip()) != (self.time, self.model):
            return b""
        if self.name in text:
            return last[len(last.rstrip(b"\0")) :]
        opening = text[: len(EXAMPLE_STAMP)]
        return last if STAMP.fullmatch(opening + EXAMPLE_STAMP[len(opening) :]) else b""

    def _parse(self, path: Path, text: str, wanted: list[str]) -> Sheet:
        if not text.strip():
            return Sheet(str(path), self.header, [])
        try:
            return parse_csv(str(path), text, wanted, self.labels)
        except MissingColumnError as error:
            raise ValueError(
                f"{error}. This experiment needs {', '.join(wanted)}. Rename the columns, unless "
                "it is another model's log"
            ) from None

    def _check_names(self, sheet: Sheet) -> None:
        if sheet.find(self.model) is None:
            return
        rows = zip(sheet.rows, sheet.text(self.time), sheet.text(self.model), strict=True)
        for (number, _), time, name in rows:
            if _spelling(name) == _spelling(self.name) or not (name or STAMP.fullmatch(time)):
                continue
            if self.name.startswith(name):
                raise ValueError(
                    f"{sheet.name}, row {number} was cut short, or its {self.model!r} cell was "
                    f"cleared. Check the row and set that cell to {self.name!r}, or delete the row"
                )
            raise ValueError(
                f"{sheet.name}, row {number} is from another model, {name!r}; this one is "
                f"{self.name!r}. Name another log; or, to use those readings with this model, "
                f"delete the column {self.model!r} in a copy"
            )

    def _readings(self, sheet: Sheet, decimal: str | None) -> tuple[list[Reading], str]:
        """The readings, and the decimal marks that suit their cells."""
        candidates = self.readings.candidates
        numeric = [name for name in self.settings if candidates.numeric[name]]
        columns = {name: sheet.text(name) for name in [*self.settings, *self.ys, *self.sds]}
        # An empty sd means the model's own noise.
        places = [
            (row, name)
            for row in range(len(sheet.rows))
            for name in [*numeric, *self.ys, *self.sds]
            if name not in self.sds or any(columns[sd][row] for sd in self.sds)
        ]
        numbers, decimal_marks = parse_numbers(
            [columns[name][row] for row, name in places],
            lambda i: f"{sheet.name}, row {sheet.rows[places[i][0]][0]}, column {places[i][1]!r}",
            decimal,
            commas_likely=sheet.separator == ";",
        )
        values, readings = dict(zip(places, numbers.tolist(), strict=True)), []
        # Text is found again by the form in which it is written, and as a user might type it.
        spellings = {
            name: {_spelling(value): value for value in levels} | {str(v): v for v in levels}
            for name in self.settings
            if name not in numeric and (levels := set(candidates.columns[name].tolist()))
        }
        for row, (number, _) in enumerate(sheet.rows):
            setting = {name: values.get((row, name), columns[name][row]) for name in self.settings}
            for name, known in spellings.items():
                cell = columns[name][row]
                setting[name] = known.get(cell, known.get(_spelling(cell), cell))
            y, sd = (
                np.reshape(
                    [values.get((row, name), np.nan) for name in names],
                    self.readings.shape,
                )
                for names in (self.ys, self.sds)
            )
            try:
                readings += self.readings.check(
                    setting, y, None if np.isnan(sd).any() else sd, "sd"
                )
            except ValueError as error:
                raise ValueError(f"{sheet.name}, row {number}: {error}") from None
        return readings, decimal_marks


def _spelling(value: object) -> str:
    return " ".join(str(value).split()).removeprefix("'").casefold()
