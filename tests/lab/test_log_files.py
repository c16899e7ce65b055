"""What `next` and `MeasurementLog` read and write: encodings, comments, limits and old logs."""

import csv
import io
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import openpyxl
import pytest
from scipy.stats import norm

from figures_lib import Experiment, MeasurementLog, Model, Surprise
from figures_lib.lab import log as log_module
from figures_lib.lab.tables import MOST_BYTES

FIXTURES = Path(__file__).parent.parent / "fixtures"


def build_experiment():
    model = Model(lambda x, a: a * x, {"a": norm()}, 1e4)
    return Experiment(model, {"x": [1.0, 2.0]}, particles=200)


def build_greek_experiment():
    model = Model(lambda Δf, ω0, τ1: ω0 * Δf + τ1, {"ω0": norm(), "τ1": norm()}, 1)
    return Experiment(model, {"Δf": [1.0, 2.0]}, particles=200)


def read_readings(path, build=build_experiment, **options):
    with MeasurementLog(build(), path, **options) as log:
        return {name: column.tolist() for name, column in log.experiment.readings.items()}


def test_log_written_by_release_0_2_opens_whole(tmp_path):
    def probe_response(x, probe, gain, ω0):
        return gain * x, ω0 + (probe == "=B")

    def build():
        model = Model(probe_response, {"gain": norm(), "ω0": norm()}, 1)
        return Experiment(model, {"x": [1.0, 2.0], "probe": ["A, é", "=B"]})

    path = Path(shutil.copy(FIXTURES / "log-format-1.csv", tmp_path))
    expected = build()
    expected.tell({"x": 1.275, "probe": "A, é"}, [0.1 + 0.2, -1.5])
    expected.tell({"x": 2.0, "probe": "=B"}, [1e-05, 0.75], [0.5, 2.0])
    with MeasurementLog(build(), path) as log:
        assert log.experiment.readings["y"].tolist() == expected.readings["y"].tolist()
        assert log.experiment.mean == expected.mean
    assert path.read_bytes() == (FIXTURES / "log-format-1.csv").read_bytes()


def test_greek_log_reopens_after_truncation_at_any_byte(tmp_path, recwarn):
    with MeasurementLog(build_greek_experiment(), tmp_path / "runs.csv") as log:
        log.experiment.tell({"Δf": 2.0}, 0.5)
    data = (tmp_path / "runs.csv").read_bytes()
    for length in range(len(data) + 1):
        path = tmp_path / f"{length}.csv"
        path.write_bytes(data[:length])
        expected = [0.5] if length >= len(data) - 1 else []
        assert read_readings(path, build_greek_experiment)["y"] == expected


def test_commented_row_is_skipped(tmp_path):
    path = tmp_path / "runs.csv"
    with MeasurementLog(build_experiment(), path) as log:
        log.experiment.tell({"x": [1, 2]}, [10, 20])
    header, first, second = path.read_text().splitlines(keepends=True)
    for rows, expected in [([f"#{first}", second], [20]), ([f"# {first}", f"#{second}"], [])]:
        path.write_text("".join([header, *rows]), newline="")
        with pytest.warns(Surprise, match="are comments, and are not used: 2"):
            assert read_readings(path)["y"] == expected


def test_rewrite_preserves_comments_and_pending_values(tmp_path, recwarn):
    path = tmp_path / "runs.csv"
    path.write_text("x;y\n# lamp replaced\n#1;99\n2;0,5\n1.200;\n")
    for _ in range(2):
        assert read_readings(path)["y"] == [0.5]
    rows = list(csv.reader(path.read_text().splitlines()))
    assert rows[1:3] == [["# lamp replaced"], ["#1;99"]]
    assert rows[4][1] == "1200"


@pytest.mark.parametrize(
    "text", ["x;y\n1,275;1,125\n", 'logged_at,x,y,sd,model\n,"1,275","1,125",,\n']
)
def test_decimal_option_does_not_apply_to_the_rewritten_log(tmp_path, recwarn, text):
    path = tmp_path / "runs.csv"
    path.write_text(text, newline="")
    with MeasurementLog(build_experiment(), path, decimal=",") as log:
        log.experiment.tell({"x": 1.125}, 2.375)
    assert read_readings(path, decimal=",") == {"x": [1.275, 1.125], "y": [1.125, 2.375]}


@pytest.mark.parametrize("label", ["#1", "mean"])
def test_candidate_label_is_neither_comment_nor_summary(tmp_path, recwarn, label):
    def build():
        model = Model(lambda probe, a: a * (probe == "B"), {"a": norm()}, 1)
        return Experiment(model, {"probe": [label, "B"]}, particles=200)

    path = tmp_path / "runs.csv"
    path.write_text(f"probe,y\n{label},0.5\n#B,9\nB,0.25\n")
    for _ in range(2):
        assert read_readings(path, build) == {"probe": [label, "B"], "y": [0.5, 0.25]}


def test_append_flushes_the_whole_row(tmp_path, monkeypatch):
    path = tmp_path / "runs.csv"
    flushed = []
    flush = Mock(side_effect=lambda _: flushed.append(path.read_text()))
    monkeypatch.setattr(log_module, "flush_to_disk", flush)
    with MeasurementLog(build_experiment(), path) as log:
        log.experiment.tell({"x": 1}, 0.5)
    assert flushed == [path.read_text()]


def test_log_does_not_grow_beyond_what_can_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "MOST_BYTES", 100)
    with MeasurementLog(build_experiment(), tmp_path / "runs.csv") as log:
        log.experiment.tell({"x": 1}, 0.5)
        with pytest.raises(OSError, match="would exceed the limit"):
            log.experiment.tell({"x": 1}, 0.25)
    assert read_readings(tmp_path / "runs.csv")["y"] == [0.5]


def test_next_rejects_oversized_log(command, script):
    with Path("large.csv").open("wb") as stream:
        stream.truncate(MOST_BYTES + 1)
    assert "over the limit of 300 MB" in command("next", script, "--log", "large.csv")[2]


@pytest.mark.parametrize("name", ["runs.xlsx", "runs.xlsm"])
def test_next_reads_workbook_including_hidden_rows(command, script, name):
    workbook = openpyxl.Workbook()
    for row in [["x", "y"], [2.9, 49100.5], [3.1, 49850.25]]:
        workbook.active.append(row)
    workbook.active.row_dimensions[3].hidden = True
    workbook.copy_worksheet(workbook.active).delete_rows(3)
    workbook.save(name)
    Path("runs.csv").write_text("x,y\n2.9,49100.5\n3.1,49850.25\n")
    _, out, err = command("next", script, "--log", name, "--sheet", "Sheet")
    assert out == command("next", script, "--log", "runs.csv")[1]
    assert "are used too: 1" in err


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [("cp1252", ["tau1", "Deltaf", "±"]), ("ascii", ["tau1", "+/-"]), ("utf-8", ["τ1", "Δf"])],
)
def test_next_prints_readable_names_in_any_encoding(command, monkeypatch, encoding, expected):
    Path("greek.py").write_text(
        "from scipy.stats import norm\n"
        "from figures_lib import Experiment, Model\n"
        "experiment = Experiment(Model(lambda Δf, τ1: τ1 * Δf, {'τ1': norm()}, 1), {'Δf': [1]})\n",
        encoding="utf-8",
    )
    terminal = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "stderr", terminal)
    assert command("next", "greek.py", "--log", "none.csv")[0] == 0
    output = terminal.buffer.getvalue().decode(encoding)
    assert all(text in output for text in expected)
    assert "\\" not in output
