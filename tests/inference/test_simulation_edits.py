"""An edited simulator is refused its old runs, and an unchanged one keeps them."""

import platform
import runpy
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from figures_lib import Model, run_simulator
from figures_lib.inference.fingerprint import compute_fingerprint

IMPORTS = """\
import contextlib, dataclasses, functools, logging, pathlib, tempfile, threading, types
import numpy as np, pandas as pd
from scipy import interpolate, stats
"""
# In each, EDIT sets a regime so narrow that repeating a few runs is unlikely to reveal it.
REGIME = "rate * t + (abs(rate - 1) < 1e-9) * "
SIMULATORS = {
    "constant": f"def f(t, rate): return {REGIME}EDIT",
    "lambda": f"f = lambda t, rate: {REGIME}EDIT",
    "lambdas on one line": f"f = [lambda t, rate: {REGIME}8, lambda t, rate: {REGIME}9][EDIT - 1]",
    "default": f"def f(t, rate, k=EDIT): return {REGIME}k",
    "keyword default": f"def f(t, rate, *, k=K): return {REGIME}k\nf.__kwdefaults__['k'] = EDIT",
    "global": f"K = EDIT\ndef f(t, rate): return {REGIME}K",
    "closure": f"def make(k): return lambda t, rate: {REGIME}k\nf = make(EDIT)",
    "helper": f"def g(): return EDIT\ndef h(): return g()\ndef f(t, rate): return {REGIME}h()",
    "helper choice": f"g = [np.sin, np.cos][EDIT - 1]\ndef f(t, rate): return {REGIME}g(0)",
    "cached helper": f"@functools.cache\ndef g(): return EDIT\ndef f(t, rate): return {REGIME}g()",
    "decorated": f"K = EDIT\n@np.errstate(all='ignore')\ndef f(t, rate): return {REGIME}K",
    "vectorized": f"f = np.vectorize(lambda t, rate: {REGIME}EDIT)",
    "partial": f"def g(k, t, rate): return {REGIME}k\nf = functools.partial(g, EDIT)",
    "array": f"K = np.r_[np.zeros(5000), EDIT, np.ones(5000)]\nf = lambda t, rate: {REGIME}K[5000]",
    "long list": f"K = [0] * 500 + [EDIT]\ndef f(t, rate): return {REGIME}K[-1]",
    "data frame": f"K = pd.DataFrame({{'k': [EDIT]}})\ndef f(t, rate): return {REGIME}K.k[0]",
    "spline": f"K = interpolate.CubicSpline([0, 1], [0, EDIT])\nf = lambda t, rate: {REGIME}K(1)",
    "distribution": f"K = stats.norm(EDIT)\ndef f(t, rate): return {REGIME}K.mean()",
    "namespace": f"K = types.SimpleNamespace(k=EDIT)\ndef f(t, rate): return {REGIME}K.k",
    "module attribute": "m = types.ModuleType('helpers')\nm.k = EDIT\n"
    f"def f(t, rate): return {REGIME}m.k",
    "beside a counter": "state = {'calls': 0, 'k': EDIT}\n"
    f"def f(t, rate):\n state['calls'] += 1\n return {REGIME}state['k']",
    "callable object": "@dataclasses.dataclass(slots=True)\nclass F:\n k: int\n calls: int = 0\n"
    f" def __call__(self, t, rate):\n  self.calls += 1\n  return {REGIME}self.k\nf = F(EDIT)",
    "inherited method": "class A:\n def k(self): return EDIT\n"
    "class B(A):\n def k(self): return super().k()\n"
    f" def run(self, t, rate): return {REGIME}self.k()\nf = B().run",
    "file in a directory": "D = pathlib.Path('data')\nD.mkdir(exist_ok=True)\n"
    "(D / 'k.txt').write_text('EDIT')\n"
    f"def f(t, rate): return {REGIME}np.loadtxt(D / 'k.txt')",
    "named file": "pathlib.Path('k.txt').write_text('EDIT')\n"
    f"def f(t, rate): return {REGIME}np.loadtxt('k.txt')",
}
STATEFUL_SIMULATOR = f"""\
{IMPORTS}
history, memo, lock, logger = [], {{}}, threading.Lock(), logging.getLogger("solver")
scratch = tempfile.TemporaryDirectory()
scratch_name = scratch.name
def f(t, rate):
    with lock:
        history.append(np.array([rate]))
    logger.debug(scratch_name)
    pathlib.Path("output.txt").write_text(str(rate))
    return memo.setdefault(float(rate), rate * np.exp(t) * ("a" in {{"a", "b", "c"}}))
"""
cell_numbers = count()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_from_file(source):
    path = Path(f"script{next(cell_numbers)}.py").resolve()
    path.write_text(source)
    return runpy.run_path(str(path))["f"]


def load_without_source(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["f"]


def run(function, n=40, **options):
    model = Model(function, {"rate": stats.uniform(0, 2)}, 1)
    return run_simulator(model, {"t": [1.0, 2.0]}, n, file="runs.npz", progress=False, **options)


@pytest.mark.parametrize("load", [load_from_file, load_without_source])
@pytest.mark.parametrize("name", SIMULATORS)
def test_edit_is_detected_and_redefinition_is_not(load, name):
    source = f"{IMPORTS}K = 0\n{SIMULATORS[name]}\n"
    original = run(load(source.replace("EDIT", "1")))
    redefined = run(load("# A comment\n\n" + source.replace("EDIT", "1")))
    assert_array_equal(redefined.predictions, original.predictions)
    before = Path("runs.npz").read_bytes()
    with pytest.raises(ValueError, match="the function has changed"):
        run(load(source.replace("EDIT", "2")))
    assert Path("runs.npz").read_bytes() == before


@pytest.mark.parametrize("name", ["vectorized", "decorated", "distribution", "spline"])
def test_library_code_is_not_fingerprinted(name):
    function = load_from_file(f"{IMPORTS}{SIMULATORS[name]}".replace("EDIT", "1"))
    code_digests = [
        entry for entry in compute_fingerprint(function).values() if "value" not in entry
    ]
    assert len(code_digests) == 1  # so upgrading NumPy or SciPy keeps the stored runs


def test_name_layout_and_docstring_are_not_edits():
    original = run(load_from_file("def f(t, rate):\n    return rate * t"))
    source = 'def g(t, rate):\n    "Linear."\n    return (\n rate  # slope\n * t)\nf = g'
    assert_array_equal(run(load_from_file(source)).predictions, original.predictions)


def test_source_edited_after_import_does_not_vouch_for_old_code():
    source = SIMULATORS["constant"]
    function = load_from_file(source.replace("EDIT", "1"))
    Path(function.__code__.co_filename).write_text(source.replace("EDIT", "22"))
    run(function)
    with pytest.raises(ValueError, match="the function has changed"):
        run(load_from_file(source.replace("EDIT", "22")))


def test_another_python_version_compares_the_source(monkeypatch):
    source = SIMULATORS["helper"]
    original = run(load_from_file(source.replace("EDIT", "1")))
    monkeypatch.setattr(platform, "python_version", lambda: "4.0.0")
    with pytest.raises(ValueError, match=r"\['function.h.g'\]"):
        run(load_from_file(source.replace("EDIT", "2")))
    for load in (load_without_source, load_from_file):
        assert_array_equal(run(load(source.replace("EDIT", "1"))).predictions, original.predictions)


def test_stateful_simulator_resumes_here_and_in_a_new_process():
    function = load_from_file(STATEFUL_SIMULATOR)
    for n in (1, 5, 40):
        original = run(function, n)
    program = STATEFUL_SIMULATOR + (
        "from figures_lib import Model, run_simulator\n"
        "model = Model(f, {'rate': stats.uniform(0, 2)}, 1)\n"
        "runs = run_simulator(model, {'t': [1.0, 2.0]}, 40, file='runs.npz')\n"
        "print(len(history), runs.predictions.sum())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["5", str(original.predictions.sum())]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("edit", ["slope", "middle regime"])
def test_invisible_edit_is_detected_by_repeated_runs(monkeypatch, edit, seed):
    def simulator(t, rate):
        import os

        slope = 80 if os.getenv("SOLVER") == "slope" else 40
        offset = 0.01 * (os.getenv("SOLVER") == "middle regime" and 0.85 < rate < 1.15)
        return np.tanh(slope * (rate - 1)) * t + offset

    run(simulator, 300, rng=seed)
    monkeypatch.setenv("SOLVER", edit)
    with pytest.raises(ValueError, match="now gives different predictions"):
        run(simulator, 300, rng=seed)


def test_ignored_change_keeps_the_runs_and_hides_no_other():
    source = f"K = {{}}\nLABEL = {{}}\ndef f(t, rate): return {REGIME}K * bool(LABEL)"
    original = run(load_from_file(source.format(1, 1)))
    with pytest.raises(ValueError, match=r"ignore_changes=\['function.LABEL', 'function.K'\]"):
        run(load_from_file(source.format(2, 2)), ignore_changes=["function.LABEL"])
    for ignore_changes in (["function.LABEL"], []):
        runs = run(load_from_file(source.format(1, 2)), ignore_changes=ignore_changes)
        assert_array_equal(runs.predictions, original.predictions)
