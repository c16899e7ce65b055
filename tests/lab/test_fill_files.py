"""What `fill` reads and writes: encodings, workbooks, comments and existing files."""

import errno
from datetime import datetime, time, timedelta
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import openpyxl
import pytest
from openpyxl.styles import Font

from figures_lib import files
from figures_lib.lab import tables, workbooks

TABLE = "a,b\n0,0\n1,5\n2,1\n"


@pytest.fixture
def fill(command):
    def run(content, *options, runs=3, inputs="a,b"):
        if isinstance(content, openpyxl.Workbook):
            name = "table.xlsx"
            content.save(name)
        else:
            name = "table.csv"
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return command("fill", name, "--runs", runs, "--inputs", inputs, *options)

    return run


def build_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def read_values(path):
    return list(openpyxl.load_workbook(path).active.values)


@pytest.mark.parametrize("name", ["ΔT", "CO₂", "ω0", "τ1", "温度", "한"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_non_ascii_column_name_is_preserved(fill, name, encoding):
    text = TABLE.replace("a", name)
    assert fill(text.encode(encoding), inputs=f"{name},b")[:2] == (0, text)


def test_random_text_is_decoded_exactly():
    rng = np.random.default_rng(0)
    for encoding, alphabet in [("utf-8", "aωΔ₂é흐😀"), ("utf-16", "aωΔ温"), ("cp1252", "aíéü°µ€")]:
        for _ in range(200):
            text = "x,note\n" + "".join(
                f"{character},1\n" for character in rng.choice([*alphabet], 3)
            )
            assert tables.decode("table", text.encode(encoding)) == text


@pytest.mark.parametrize("data", [b"\x89PNG\0\0", TABLE.encode("utf-16")[:-1]])
def test_binary_input_is_rejected(fill, data):
    assert "table.csv is not text" in fill(data)[2]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["1,275;1.5;2.50", "900;2;1,275", "3;1;007"], [(1275, 1.5, 2.5), (900, 2, "1,275")]),
        (["1.275;1,5;2,50", "900;2;1.275", "3;1;007"], [(1275, 1.5, 2.5), (900, 2, "1.275")]),
        (["1275;1;2,5", "900;2;1.275", "3;1;007"], [(1275, 1, 2.5), (900, 2, "1.275")]),
    ],
)
def test_workbook_output_holds_the_values_of_the_design(fill, rows, expected):
    assert fill("\n".join(["a;b;c", *rows]), "-o", "out.xlsx")[0] == 0
    assert read_values("out.xlsx")[1:] == [*expected, (3, 1, "007")]


def test_decimal_commas_in_csv_output_are_not_reread_as_points(fill):
    fill("a\tb\n1.200\t1\n600\t0,5\n2\t0\n", "-o", "first.csv", runs=2)
    assert Path("first.csv").read_text() == "a;b\n1.200;1\n2;0\n"
    assert "could be 1.2 or 1200" in fill(TABLE, "--history", "first.csv", runs=1)[2]


@pytest.mark.parametrize("options", [[], ["--decimal", ","]])
def test_numeric_workbook_cells_ignore_the_decimal_mark(fill, options):
    workbook = build_workbook([["a"], [1.275], ["1,5"], [2], [1]])
    assert fill(workbook, "-o", "out.xlsx", *options, runs=2, inputs="a")[0] == 0
    assert read_values("out.xlsx")[1:] == [(2,), (1,)]


def test_workbook_cells_keep_value_type_and_format(fill):
    cells = [
        (datetime(2027, 1, 2), "dd/mm/yyyy"),
        (datetime(2027, 1, 2, 3, 4, 5), "yyyy-mm-dd hh:mm"),
        (time(9, 30), "h:mm"),
        (timedelta(hours=30), "[h]:mm"),
        (True, "General"),
        (0.05, "0%"),
        (7, "000"),
        ("12", "@"),
        ("#N/A", "General"),
    ]
    header = ["a", "b", *(f"extra{index}" for index in range(len(cells)))]
    workbook = build_workbook([header, *([a, 1, *(value for value, _ in cells)] for a in range(3))])
    for row in workbook.active.iter_rows(min_row=2, min_col=3):
        for cell, (_, number_format) in zip(row, cells, strict=True):
            cell.number_format = number_format
    workbook.active["A2"].font = Font(bold=True)
    assert fill(workbook, "-o", "out.xlsx")[0] == 0

    def describe_cells(path):
        rows = openpyxl.load_workbook(path).active.iter_rows()
        return [[(c.value, c.data_type, c.number_format, c.font.b) for c in row] for row in rows]

    assert describe_cells("out.xlsx") == describe_cells("table.xlsx")


def test_workbook_output_keeps_every_digit(fill):
    values = np.random.default_rng(0).normal(size=(20, 2)) * [1e-9, 1e6]
    fill("a,b\n" + "".join(f"{a},{b}\n" for a, b in values), "-o", "out.xlsx", runs=20)
    assert np.array_equal(read_values("out.xlsx")[1:], values)


def test_formula_without_saved_value_is_not_an_empty_row(fill):
    workbook = build_workbook([["a", "b"], [0, 0], [1, 5], [2, 1], ["=A4+1", "=B4+1"]])
    assert "row 5, column 'a': '=A4+1' is not a number" in fill(workbook)[2]


def test_hidden_rows_are_not_candidates(fill):
    workbook = build_workbook([["a"], [0], [1], [2], [3], [99], ["Total"]])
    workbook.active.row_dimensions[2].hidden = True
    workbook.active.row_dimensions.group(6, 7, hidden=True)
    _, out, err = fill(workbook, runs=2, inputs="a")
    assert out == "a\n1\n3\n"
    assert "Hidden rows are not candidates: 3 skipped" in err


def test_hidden_history_rows_still_count(fill):
    history = build_workbook([["a", "b"], [0, 0], [1, 5]])
    history.active.row_dimensions[3].hidden = True
    history.save("history.xlsx")
    assert fill(TABLE, "--history", "history.xlsx", runs=1)[1] == "a,b\n2,1\n"


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#NV", "#¡REF!"])
@pytest.mark.parametrize("second_cell", ["", "4", "#VALUE!"])
def test_error_cell_is_rejected_with_its_location(fill, error, second_cell):
    code, _, err = fill(f"{TABLE}{error},{second_cell}\n")
    assert code == 1
    assert f"row 5, column 'a': '{error}' is a spreadsheet error" in err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n0,0\n#9,9\n2,1\n", "a,b\n0,0\n2,1\n"),
        ("id,a,b\nr1,0,0\n# r2,9,9\nr3,2,1\n", "id,a,b\nr1,0,0\nr3,2,1\n"),
        ("id,a,b\n#1,0,0\n# a note\n##2,9,9\n#3,2,1\n", "id,a,b\n#1,0,0\n#3,2,1\n"),
    ],
)
def test_commented_rows_are_skipped_and_hash_labels_are_not(fill, text, expected):
    _, out, err = fill(text, runs=2)
    assert out == expected
    assert "are comments, and are not used" in err


def test_existing_plot_requires_overwrite(fill):
    Path("plot.png").write_text("mine")
    assert "plot.png exists" in fill(TABLE, "--plot", "plot.png", "-o", "out.csv")[2]
    assert Path("plot.png").read_text() == "mine"
    assert not Path("out.csv").exists()
    assert fill(TABLE, "--plot", "plot.png", "--overwrite")[0] == 0
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_full_disk_preserves_both_outputs(fill, monkeypatch):
    Path("plot.svg").write_text("old plot")
    Path("out.csv").write_text("old table")
    flush = Mock(side_effect=[None, OSError(errno.ENOSPC, "No space left on device")])
    monkeypatch.setattr(files, "flush_to_disk", flush)
    assert "No space left" in fill(TABLE, "--plot", "plot.svg", "-o", "out.csv", "--overwrite")[2]
    contents = {path.name: path.read_text() for path in Path().iterdir()}
    assert contents == {"plot.svg": "old plot", "out.csv": "old table", "table.csv": TABLE}


def test_size_limit_applies_to_uncompressed_workbook(fill, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNCOMPRESSED_BYTES", 10**6)
    workbook = build_workbook([["a", "b", "x" * 30_000 + str(index)] for index in range(40)])
    assert "expands to over 1 MB" in fill(workbook)[2]
