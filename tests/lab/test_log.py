import csv
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from figures_lib import Experiment, MeasurementLog, Model, Surprise
from figures_lib.problems.spectroscopy import lorentzian, resonance

# Later releases must keep opening this, unchanged.
FORMAT_1 = """\
logged_at,x,y,sd,model
2027-01-02T12:00:00.000+00:00,2.9,49100.5,,lorentzian(centre depth level)
2027-01-02T12:00:01.500+00:00,3.1,49850.25,400.0,lorentzian(centre depth level)
"""


def fresh():
    return Experiment(*resonance(), target="centre")


def resumed(path):
    with MeasurementLog(fresh(), path) as log:
        return log.experiment


@pytest.fixture
def path(tmp_path):
    (tmp_path / "runs.csv").write_text(FORMAT_1, newline="")
    return tmp_path / "runs.csv"


def test_format_1_opens(path):
    direct = fresh()
    direct.tell({"x": 2.9}, 49100.5)
    direct.tell({"x": 3.1}, 49850.25, 400)
    assert resumed(path).mean == direct.mean
    assert path.read_text() == FORMAT_1


def test_resuming_gives_the_very_same_belief(tmp_path):
    experiment, rng = fresh(), np.random.default_rng(0)
    with MeasurementLog(experiment, tmp_path / "new.csv"):
        for _ in range(80):
            setting = experiment.ask()
            experiment.tell(setting, lorentzian(setting["x"], 3, -900, 5e4) + rng.normal(0, 500))
        with pytest.warns(Surprise):
            experiment.tell({"x": 2}, 0)
        with pytest.raises(ValueError, match="finite"):
            experiment.tell({"x": 2}, np.nan)
    with pytest.warns(Surprise, match="Reading 81"):
        again = resumed(tmp_path / "new.csv")
    assert (again.mean, again.sd, again.left_out) == (experiment.mean, experiment.sd, [80])


def test_opening_twice_counts_nothing_twice(path):
    experiment = resumed(path)
    experiment.tell({"x": 2}, 5e4)
    with MeasurementLog(experiment, path):
        assert len(experiment.readings["y"]) == len(resumed_rows(path)) == 3
    other = fresh()
    other.tell({"x": 4}, 5e4)
    with pytest.raises(ValueError, match="reading 1 of the experiment is not"):
        MeasurementLog(other, path)


def resumed_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_a_file_cut_at_any_byte_gives_only_whole_readings(tmp_path, recwarn):
    for length in range(len(FORMAT_1)):
        path = tmp_path / f"{length}.csv"
        path.write_text(FORMAT_1[:length] + "\0" * (length % 2 == 0) * (length > 30), newline="")
        experiment = Experiment(*resonance(), particles=200)
        with MeasurementLog(experiment, path):
            experiment.tell({"x": 2}, 5e4)
        whole = FORMAT_1[:length].count("\n") - 1
        *kept, last = [float(row["y"]) for row in resumed_rows(path)]
        assert kept == [49100.5, 49850.25][: len(kept)] and last == 5e4
        assert len(kept) in (whole, whole + 1)
    assert any("was cut short" in str(each.message) for each in recwarn)
    assert (tmp_path / "61.original-1.csv").read_text() == FORMAT_1[:61]


WRITER = """
import sys
from figures_lib import Experiment, MeasurementLog
from figures_lib.problems.spectroscopy import resonance
experiment = Experiment(*resonance(), particles=200)
log = MeasurementLog(experiment, sys.argv[1])
def write():
    n = len(experiment.readings["y"])
    experiment.tell({"x": 2}, 50_000 + n / 1000)
    return n
"""


def test_killing_the_process_loses_no_acknowledged_reading(tmp_path, recwarn):
    path, program = tmp_path / "runs.csv", WRITER + "while True: print(write(), flush=True)"
    for delay in np.random.default_rng(0).uniform(0, 0.05, 5):
        with subprocess.Popen([sys.executable, "-c", program, path], stdout=-1) as process:
            first = process.stdout.readline()
            time.sleep(delay)
            process.kill()
            acknowledged = int([first, *process.stdout][-1]) + 1
        y = resumed(path).readings["y"]
        assert len(y) in (acknowledged, acknowledged + 1)
        assert list(y) == [50_000 + n / 1000 for n in range(len(y))]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_refuses_the_reading_and_keeps_the_rest(path):
    program = WRITER + (
        "import resource\n"
        "usual = resource.getrlimit(resource.RLIMIT_FSIZE)\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({len(FORMAT_1) + 38}, usual[1]))\n"
        "try: write()\n"
        "except OSError as error: print(error)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, usual)\n"
        "write()"
    )
    output = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert "this reading was not taken" in output
    assert list(resumed(path).readings["y"]) == [49100.5, 49850.25, 50_000.002]


def test_a_second_writer_is_refused(path):
    with MeasurementLog(fresh(), path) as log:
        second = subprocess.run([sys.executable, "-c", WRITER, path], capture_output=True)
        assert b"another program, or an unclosed writer" in second.stderr
        path.write_text(FORMAT_1 + ",3,5e4,,\n")
        with pytest.raises(OSError, match="another program has changed"):
            log.experiment.tell({"x": 2}, 5e4)
    assert len(resumed(path).readings["y"]) == 3


@pytest.mark.parametrize("function", [lambda x, a: a * x, lambda t, a: a * t])
def test_another_models_log_is_refused_and_untouched(path, function):
    model = Model(function, {"a": norm()}, 1)
    with pytest.raises(ValueError, match="another model"):
        MeasurementLog(Experiment(model, {function.__code__.co_varnames[0]: [1]}), path)
    assert path.read_text() == FORMAT_1


def test_text_settings_indices_and_several_outputs_survive(tmp_path):
    def reading(probe, y, a):
        return a * np.array([1.0, 2.0])[y], a + (probe == "=B")

    def make():
        candidates = {"probe": ["A, é", "=B"], "y": [0, 1]}
        return Experiment(Model(reading, {"a": norm()}, 1), candidates)

    first, second, path = make(), make(), tmp_path / "runs.csv"
    with MeasurementLog(first, path):
        first.tell({"probe": ["=B", "A, é"], "y": [0, 0]}, [[-0.5, 1], [0, 0.25]], [1, 2])
    assert resumed_rows(path)[0]["probe"] == "'=B"
    with MeasurementLog(second, path):
        assert second.mean == first.mean


TYPED = "Tuesday\n\nX ; Y;SD;Note\n2,9;49.100,5;;café\n;;;\n3,1; 49850,25;400;".encode("cp1252")


def test_a_typed_log_is_continued_with_its_notes_and_the_original_is_kept(path):
    typed = path.with_name("typed.csv")
    typed.write_bytes(TYPED)
    with pytest.warns(Surprise), MeasurementLog(fresh(), typed) as log:
        assert log.experiment.mean == resumed(path).mean
        log.experiment.tell({"x": 2}, 5e4)
    assert [row["Note"] for row in resumed_rows(typed)] == ["café", "", ""]
    assert path.with_name("typed.original-1.csv").read_bytes() == TYPED


def test_next_prints_estimates_and_a_setting(command, script, path):
    Path("typed.csv").write_bytes(TYPED)
    code, out, err = command("next", script, "--log", "typed.csv")
    experiment = resumed(path)
    assert (code, out) == command("next", script, "--log", path)[:2]
    assert f"centre = {experiment.mean['centre']:.2f} ± {experiment.sd['centre']:.2f}" in out
    assert float(out.split("Next: x = ")[1]) == pytest.approx(experiment.ask()["x"])
    assert "not used: 'Note'" in err and Path("typed.csv").read_bytes() == TYPED
    assert "Start it with the line  x,y" in command("next", script, "--log", "none.csv")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n2,5e4\n3,oops\n", "row 3, column 'y': 'oops' is not a number"),
        ("2,5e4\nx,y\n3,5e4\n", "row 1 looks like data"),
        ("x (mm),y (mW)\n2,5e4\n", "columns are 'x (mm)', 'y (mW)'"),
        ("x,y,sd\n2,5e4,0\n", "row 2: sd must be positive"),
        (FORMAT_1[:61] + "\n,2,5e4,,\n", "row 2 was cut short"),
    ],
)
def test_next_names_a_bad_row(command, script, text, message):
    Path("bad.csv").write_text(text)
    code, out, err = command("next", script, "--log", "bad.csv")
    assert (code, out) == (1, "") and message in err


@pytest.mark.parametrize("name", ["", ',"lorentzian(centre depth level)"'])
def test_a_whole_last_row_without_a_line_end_is_kept(path, name, recwarn):
    rows = [row.rpartition(",")[0] for row in FORMAT_1.splitlines()]
    path.write_text("\n".join([rows[0] + ",model" * bool(name), rows[1] + name, rows[2] + name]))
    assert list(resumed(path).readings["y"]) == [49100.5, 49850.25]


def test_a_model_that_fails_while_learning_does_not_spoil_the_log(tmp_path):
    def make():
        model = Model(lambda x, a: np.where(a < 4.5, a * x, np.nan), {"a": norm()}, 0.1)
        return Experiment(model, {"x": [1]})

    with pytest.warns(Surprise, match="the model failed"):
        with MeasurementLog(make(), tmp_path / "runs.csv") as log:
            log.experiment.tell({"x": 1}, 4.4)
            log.experiment.tell({"x": 1}, 0.5)
        with MeasurementLog(make(), tmp_path / "runs.csv") as again:
            assert again.experiment.left_out == [0]
            assert again.experiment.mean["a"] == pytest.approx(0.5, abs=0.03)


def test_a_setting_written_down_ahead_of_its_reading_is_passed_over(command, script):
    Path("ahead.csv").write_text("x,y\n2,5e4\n3,\n")
    code, out, err = command("next", script, "--log", "ahead.csv")
    assert code == 0 and "Readings: 1\n" in out and "no reading yet: 3" in err


def test_rewriting_a_typed_log_keeps_a_row_that_awaits_its_reading(path, recwarn):
    path.write_text("x;y;notes\n2;50000;ok\n3,5;;lamp replaced\n")
    for _ in range(2):
        assert list(resumed(path).readings["y"]) == [5e4]
        assert ",3.5,,,lamp replaced," in path.read_text()
