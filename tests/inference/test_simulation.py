import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from figures_lib import Model, run_simulator

FIXTURES = Path(__file__).parent.parent / "fixtures"
PRIOR, TIMES = {"rate": stats.uniform(0, 2)}, {"t": [0.5, 1.0, 2.0]}


class InterruptingList(list):
    def append(self, item):
        super().append(item)
        if len(self) == 8:
            raise KeyboardInterrupt


def decay(calls, scale=1):
    def simulator(t, rate):
        calls.append(float(rate))
        return scale * np.exp(-rate * t)

    return Model(simulator, PRIOR, 0.1)


@contextmanager
def dask_executor():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client.get_executor()


@pytest.mark.parametrize("executor", [ThreadPoolExecutor, dask_executor])
def test_an_executor_gives_each_draw_its_own_prediction(executor, capsys):
    with executor() as pool:
        runs = run_simulator(decay([]), TIMES, 40, executor=pool, rng=0)
    assert_allclose(runs.predictions, np.exp(-np.outer(runs.parameters["rate"], TIMES["t"])))
    assert_array_equal(runs.parameters["rate"], decay([]).sample(40, rng=0)["rate"])
    assert "40/40" in capsys.readouterr().err


def test_finished_runs_survive_an_interruption_and_are_reused(tmp_path):
    file, calls = tmp_path / "runs.npz", []
    with pytest.raises(KeyboardInterrupt):
        run_simulator(decay(InterruptingList()), TIMES, 10, file=file, rng=0)
    for n, new_runs in [(10, 3), (3, 0), (10, 0), (15, 5)]:
        calls.clear()
        runs = run_simulator(decay(calls), TIMES, n, file=file, rng=0)
        assert len(calls) == new_runs + 3  # three runs are repeated as a check
        assert_array_equal(runs.predictions, run_simulator(decay([]), TIMES, n, rng=0).predictions)


def test_file_written_by_release_0_2_opens_whole(tmp_path):
    file = shutil.copy(FIXTURES / "simulations-format-1.npz", tmp_path)
    with np.load(file) as archive:
        original = dict(archive)
    with pytest.raises(ValueError, match="different predictions"):
        run_simulator(decay([], scale=1.01), TIMES, 100, file=file)
    for n, call_count in [(100, 8), (130, 8 + 30), (130, 9)]:
        runs = run_simulator(decay(calls := []), TIMES, n, file=file)
        assert len(calls) == call_count
        assert_array_equal(runs.predictions[:100], original["predictions"])
        assert_allclose(runs.parameters["rate"], decay([]).sample(n, rng=0)["rate"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": decay([], scale=1.01)}, "now gives different predictions"),
        ({"candidates": {"t": [0.5, 1.0, 3.0]}}, "other candidates"),
        ({"rng": 1}, "another prior or another rng"),
    ],
)
def test_a_file_from_another_problem_is_refused_and_kept(tmp_path, change, cause):
    arguments = {"model": decay([]), "candidates": TIMES, "file": tmp_path / "runs.npz"}
    run_simulator(n=3, **arguments)
    before = arguments["file"].read_bytes()
    with pytest.raises(ValueError, match=cause):
        run_simulator(n=5, **arguments | change)
    assert arguments["file"].read_bytes() == before


def test_a_small_change_on_a_large_offset_is_noticed(tmp_path):
    def run(gain):
        model = Model(lambda t, rate: 2.87e9 + gain * rate * t, PRIOR, 1)
        run_simulator(model, TIMES, 5, file=tmp_path / "runs.npz")

    run(1)
    with pytest.raises(ValueError, match="different predictions"):
        run(1.01)


def test_someone_elses_file_is_left_alone(tmp_path):
    (file := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not written by run_simulator"):
        run_simulator(decay([]), TIMES, 2, file=file)
    assert file.read_text() == "mine"


def test_a_failure_names_the_parameters():
    with pytest.raises(ZeroDivisionError, match="The simulator was at rate="):
        run_simulator(Model(lambda t, rate: 1 // 0, PRIOR, 1), TIMES, 2)
    with pytest.raises(ValueError, match=r"it is nan at rate=.*, t=2.0"):
        run_simulator(Model(lambda t, rate: np.where(t > 1, np.nan, rate), PRIOR, 1), TIMES, 2)


def test_whole_numbers_do_not_overflow_and_still_index():
    def simulator(t, probe, a):
        return a * t**4 * np.array([1.0, 2.0])[probe]

    model = Model(simulator, {"a": stats.norm()}, 1)
    runs = run_simulator(model, {"t": [86400], "probe": [1]}, 3, progress=False)
    assert runs.predictions[:, 0] == pytest.approx(runs.parameters["a"] * 2 * 86400.0**4)


def test_a_broken_simulator_is_not_run_for_every_mix_of_types():
    calls = []

    def simulator(i, j, k, a):
        calls.append(a)
        raise IndexError("a mistake")

    with pytest.raises(IndexError, match="a mistake"):
        run_simulator(Model(simulator, {"a": stats.norm()}, 1), dict.fromkeys("ijk", 1), 1000)
    assert len(calls) == 3 + 20  # one for each column, and then the first 20 draws


def test_arguments_and_results_are_copied():
    buffer = np.empty(3)

    def simulator(t, weights):
        weights *= 2
        t += 1
        buffer[:] = weights[0] + weights[1] * t
        return buffer

    model = Model(simulator, {"weights": stats.multivariate_normal([0, 0])}, 1)
    runs = run_simulator(model, TIMES, 200, rng=0)
    weights = model.sample(200, rng=0)["weights"]
    assert_array_equal(runs.parameters["weights"], weights)
    assert_allclose(runs.predictions, 2 * weights @ [[1, 1, 1], [1.5, 2, 3]])


def test_default_draws_are_fresh_unless_the_file_exists(tmp_path):
    def draw_rates(n, name=None, **options):
        runs = run_simulator(decay([]), TIMES, n, file=name and tmp_path / name, **options)
        return runs.parameters["rate"]

    training = draw_rates(5, "training.npz")
    rates = [*training, *draw_rates(5, "test.npz"), *draw_rates(5), *draw_rates(5)]
    assert len(set(rates)) == 20
    extended = draw_rates(8, "training.npz")
    assert_array_equal(extended[:5], training)
    assert len(set(extended)) == 8
    draw_rates(5, "seeded.npz", rng=7)
    assert_array_equal(draw_rates(8, "seeded.npz"), draw_rates(8, rng=7))


@pytest.mark.parametrize("executor", [nullcontext, ThreadPoolExecutor])
@pytest.mark.parametrize("n", [1, 2, 300])
def test_random_simulator_is_rejected(executor, n):
    noise = np.random.default_rng(0)
    model = Model(lambda t, rate: rate * t + noise.normal(size=3), PRIOR, 0.01)
    with executor() as pool, pytest.raises(ValueError, match="it is random"):
        run_simulator(model, TIMES, n, executor=pool, rng=0)


def test_rounding_noise_is_not_randomness():
    noise = np.random.default_rng(0)
    model = Model(lambda t, rate: rate * t + 1e-7 * noise.normal(size=3), PRIOR, 0.01)
    runs = run_simulator(model, TIMES, 300, rng=0)
    assert_allclose(runs.predictions, np.outer(runs.parameters["rate"], TIMES["t"]), atol=1e-6)


@pytest.mark.parametrize("executor", [nullcontext, lambda: ThreadPoolExecutor(16)])
@pytest.mark.parametrize("error_type", [ValueError, ArithmeticError])
def test_failed_draws_are_listed_and_the_others_are_stored(tmp_path, executor, error_type):
    calls = []

    def simulator(t, rate):
        calls.append(rate)
        if rate > 1.95 and error_type is ArithmeticError:
            raise ArithmeticError("the solver diverged")
        return np.nan if rate > 1.95 else rate * t

    model = Model(simulator, PRIOR, 1)
    rates = model.sample(300, rng=0)["rate"]
    failed = np.flatnonzero(rates > 1.95).tolist()
    for _ in range(2):
        calls.clear()
        with executor() as pool, pytest.raises(error_type, match=f"draw {failed[-1]}, ") as raised:
            run_simulator(model, TIMES, 300, executor=pool, file=tmp_path / "runs.npz", rng=0)
        assert list(raised.value.failures) == failed
        expected = np.outer(rates[rates <= 1.95], TIMES["t"])
        assert_array_equal(raised.value.simulations.predictions, expected)
    assert len(calls) == 16 + len(failed)


def test_runs_in_progress_are_stored_after_an_interrupt(tmp_path):
    rates = decay([]).sample(9, rng=0)["rate"]
    all_started = threading.Barrier(8, timeout=60)
    started = []

    def simulator(t, rate):
        started.append(rate)
        if rate != rates[0]:
            all_started.wait()
            if rate == rates[1]:
                raise KeyboardInterrupt
            time.sleep(0.2)
        return rate * t

    with ThreadPoolExecutor(8) as pool, pytest.raises(KeyboardInterrupt):
        model = Model(simulator, PRIOR, 1)
        run_simulator(model, TIMES, 9, executor=pool, file=tmp_path / "runs.npz", rng=0)
    with np.load(tmp_path / "runs.npz") as archive:
        assert sorted(archive["finished"]) == [0, *range(2, 9)]


SELF_TERMINATING_PROGRAM = """
import os, sys
from scipy import stats
from figures_lib import Model, run_simulator
def simulator(t, rate):
    if rate == last_rate:
        os.kill(os.getpid(), int(sys.argv[2]))
    print(rate, flush=True)
    return rate * t
model = Model(simulator, {"rate": stats.uniform(0, 2)}, 1)
last_rate = model.sample(151, rng=0)["rate"][-1]
run_simulator(model, {"t": [1.0]}, int(sys.argv[3]), file=sys.argv[1], progress=False, rng=0)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_killed_process_loses_no_finished_run(tmp_path, signal_name):
    signal_number = int(getattr(signal, signal_name))
    file = tmp_path / "runs.npz"
    arguments = [sys.executable, "-c", SELF_TERMINATING_PROGRAM, file, str(signal_number)]
    assert subprocess.run([*arguments, "300"], capture_output=True).returncode == -signal_number
    with (tmp_path / "runs.npz.journal").open("ab") as journal:
        journal.write(b'{"archive_id": "trunc')
    assert len(subprocess.check_output([*arguments, "150"]).split()) == 10  # only the repeats
    with np.load(file) as archive:
        assert archive["finished"].tolist() == list(range(150))
        assert_array_equal(archive["predictions"], archive["parameters"][:150])


def test_journal_of_another_archive_is_ignored(tmp_path):
    file = tmp_path / "runs.npz"
    run_simulator(decay([]), TIMES, 2, file=file)
    record = '{"archive_id": "deleted", "row": 1, "prediction": [9, 9, 9]}\n'
    (tmp_path / "runs.npz.journal").write_text(record)
    runs = run_simulator(decay([]), TIMES, 2, file=file)
    assert_allclose(runs.predictions, np.exp(-np.outer(runs.parameters["rate"], TIMES["t"])))


def test_second_writer_is_rejected(tmp_path):
    def simulator(t, rate):
        return run_simulator(decay([]), TIMES, 1, file=tmp_path / "runs.npz")

    with pytest.raises(OSError, match="is writing to"):
        run_simulator(Model(simulator, PRIOR, 1), TIMES, 1, file=tmp_path / "runs.npz")


@pytest.fixture
def simulator_module(tmp_path, monkeypatch):
    (tmp_path / "pool_simulator.py").write_text(
        "import os\n"
        "GAIN = 1\n"
        "def simulate(t, rate):\n"
        "    return GAIN * rate * t\n"
        "def crash(t, rate):\n"
        "    return os._exit(1) if rate > 1.8 else rate * t\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("pool_simulator")
    del sys.modules["pool_simulator"]


def test_process_pool_errors_name_their_cause(simulator_module, tmp_path):
    def run(function, **options):
        return run_simulator(Model(function, PRIOR, 1), TIMES, 30, executor=pool, rng=0, **options)

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool:
        runs = run(simulator_module.simulate)
        assert_array_equal(runs.predictions, np.outer(runs.parameters["rate"], TIMES["t"]))
        simulator_module.GAIN = 2
        with pytest.raises(ValueError, match=r"workers have another version.*function\.GAIN"):
            run(simulator_module.simulate)
        with pytest.raises(RuntimeError, match=r"top level of a \.py file"):
            run(lambda t, rate: rate * t)
        with pytest.raises(RuntimeError, match="a worker process died"):
            run(simulator_module.crash, file=tmp_path / "runs.npz")
    with np.load(tmp_path / "runs.npz") as archive:
        assert len(archive["finished"]) == np.argmax(runs.parameters["rate"] > 1.8)

    # As in a notebook, this function exists only in the parent's copy of its module.
    exec("def unsaved(t, rate): return rate * t", vars(simulator_module))
    with ProcessPoolExecutor(1, context) as pool, pytest.raises(RuntimeError, match="top level"):
        run(simulator_module.unsaved)
