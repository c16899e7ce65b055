import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from figures_lib import space_filling
from figures_lib.lab.numbers import parse_numbers
from figures_lib.lab.tables import parse_csv, to_csv

HEADER = ["Run", "Temp °C", "Flow", "Note"]
VALUES = np.random.default_rng(0).uniform([-20, 0.1], [3000, 0.9], (20, 2)).round(2)
ROWS = [[f"{i:03}", f"{t:.2f}", f"{f:.2f}", f"Müller {i}"] for i, (t, f) in enumerate(VALUES)]
CLEAN = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])
CHOSEN = [ROWS[i] for i in space_filling(VALUES, 4).rows]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def fill(command):
    def run(content, *options, name="table.csv"):
        if content is not None:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return command("fill", name, "--runs", 4, "--inputs", "Temp °C,Flow", *options)

    return run


def cells(text):
    rows = csv.reader(io.StringIO(text), delimiter=";" if ";" in text else ",")
    return [[cell.strip() for cell in row] for row in rows]


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def test_the_chosen_rows_come_out_as_typed(fill):
    code, out, err = fill(CLEAN, "--prove", 60)
    assert (code, cells(out)) == (0, [HEADER, *CHOSEN])
    assert "Chose 4 of 20" in err and "Proved" in err


@pytest.mark.parametrize(
    "content",
    [
        EUROPEAN,
        EUROPEAN.encode("cp1252"),
        "sep=;\n" + EUROPEAN.replace("\n", ";;\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("Flow", "FLOW").replace("Temp ", "temp\u00a0"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        'Trial 3; "Flow" tests, by day\n\n' + CLEAN,
        "".join(",".join(f'"{cell}" ' for cell in row) + "\n" for row in [HEADER, *ROWS]),
    ],
    ids=range(12),
)
def test_a_file_as_people_save_it_gives_the_same_design(fill, content):
    code, out, _ = fill(content)
    assert code == 0
    assert [(row[0], row[3]) for row in cells(out)[1:]] == [(row[0], row[3]) for row in CHOSEN]


def test_workbooks_are_read_and_written(fill):
    rows = [[run, float(temp), flow, note] for run, temp, flow, note in ROWS]
    content = workbook(about=[["Flow trials"]], runs=[["Title"], [], HEADER, *rows])
    assert fill(content, "-o", "out.xlsx", name="table.xlsx")[:2] == (0, "")
    written = list(openpyxl.load_workbook("out.xlsx").active.values)
    assert written == [tuple(HEADER), *((r[0], float(r[1]), float(r[2]), r[3]) for r in CHOSEN)]

    twice = workbook(old=[HEADER, *rows[:5]], new=[HEADER, *rows])
    assert "['old', 'new']; choose with --sheet" in fill(twice, name="table.xlsx")[2]
    assert "4 of 5 " in fill(twice, "--sheet", "old", name="table.xlsx")[2]
    assert "cannot be opened as an Excel" in fill(CLEAN, name="table.xlsx")[2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,12,n/a,", "row 22, column 'Flow': 'n/a' is not a number"),
        ("x,,0.5,", "row 22, column 'Temp °C': the cell is empty"),
        ("x,nan,0.5,", "row 22, column 'Temp °C': 'nan' is not"),
        ("x,1e999,0.5,", "row 22, column 'Temp °C': '1e999' is too large"),
        ('x,12,"0,5",', "row 22, column 'Flow': the decimal mark"),
        ("x,12,0,5,note", "row 22 has 5 cells"),
        ('x,12,0.5,"open', "row 22: a quote"),
        ("Total,12,0.5,", "row 22 looks like a summary"),
    ],
)
def test_a_bad_cell_is_named(fill, row, message):
    code, out, err = fill(f"{CLEAN}{row}\n")
    assert (code, out) == (1, "")
    assert message in err


def test_an_ambiguous_number_is_not_guessed(fill):
    content = "Temp °C;Flow\n1.200;1\n900;2\n50;3\n2;4\n"
    assert "row 2, column 'Temp °C': '1.200' could be 1.2 or 1200" in fill(content)[2]
    assert fill(content, "--decimal", ",")[:2] == (0, content)


def test_inputs_must_be_named(fill, command):
    assert "no column 'Flow'. Its columns are 'Run'" in fill(CLEAN.replace("Flow", "Rate"))[2]
    code, _, err = command("fill", "table.csv", "--runs", 4)
    assert code == 1 and "needs --inputs. Its columns are 'Run', 'Temp °C'" in err


def test_a_design_is_the_history_of_the_next(fill):
    assert fill(EUROPEAN, "-o", "first.csv")[0] == 0
    _, out, err = fill(CLEAN, "--history", "first.csv", "--hard-to-set", "flow", "--plot", "a.png")
    expected = space_filling(VALUES, 4, history=[VALUES[int(row[0])] for row in CHOSEN]).rows
    assert sorted(cells(out)[1:]) == [ROWS[i] for i in expected]
    flows = [float(row[2]) for row in cells(out)[1:]]
    assert flows in (sorted(flows), sorted(flows)[::-1])
    assert "after 4 already made" in err
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_nothing_is_overwritten(fill):
    fill(CLEAN)
    Path("link.csv").hardlink_to("table.csv")
    for name in ("table.csv", "./link.csv"):
        assert "would be lost" in fill(None, "-o", name, "--overwrite")[2]
    assert Path("table.csv").read_text("utf-8") == CLEAN
    Path("results.csv").write_text("a week of work")
    assert "add --overwrite" in fill(None, "-o", "results.csv")[2]
    assert Path("results.csv").read_text() == "a week of work"
    assert fill(None, "-o", "results.csv", "--overwrite")[0] == 0


def test_formulas_stay_text_and_negative_numbers_stay_numbers(fill):
    content = "Temp °C,Flow,=note\n-1,1,=1+1\n-2e3,2,@x\n+3,3,-a\n4,4,+A1\n"
    expected = "Temp °C,Flow,'=note\n-1,1,'=1+1\n-2e3,2,'@x\n+3,3,'-a\n4,4,'+A1\n"
    assert fill(content)[1] == expected
    fill(content, "-o", "out.xlsx")
    notes = openpyxl.load_workbook("out.xlsx").active["C"]
    assert [(cell.value, cell.data_type) for cell in notes[:2]] == [("=note", "s"), ("=1+1", "s")]


def test_another_process_gives_the_same_design(fill):
    expected = fill(CLEAN, "--shuffle")[1]
    program = Path(sys.executable).with_name("figures-lib")
    arguments = ["fill", "table.csv", "--runs", "4", "--inputs", "Temp °C,Flow", "--shuffle"]
    assert subprocess.check_output([program, *arguments]).decode() == expected


@pytest.mark.parametrize("seed", range(20))
def test_any_text_and_number_survives_writing_and_reading(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=30) * 10.0 ** rng.integers(-3, 9, 30)
    separator, decimal, group = [(",", ".", ","), (";", ",", "."), ("\t", ",", " ")][seed % 3]
    marks = str.maketrans({".": decimal, ",": group})
    notes = ["a" + "".join(rng.choice(list('x,;"\n\té|'), 6)) + "z" for _ in values]
    rows = [[f"{v:,.6f}".translate(marks), note] for v, note in zip(values, notes, strict=True)]
    sheet = parse_csv("t", to_csv([["v", "note"], *rows], separator), ["v"])
    assert sheet.numbers(["v"])[0]["v"] == pytest.approx(values, abs=1e-6)
    assert sheet.text("note") == notes


@pytest.mark.parametrize("text", ["1_000", "0x10", "1,23,4", "1 2", "inf", "5%", "--1", "1.2.3"])
def test_what_is_not_plainly_a_number_is_refused(text):
    with pytest.raises(ValueError, match="is not a number"):
        parse_numbers([text], str, None, commas_likely=False)
