"""Time each interface at the book's sizes and at ten times those, on problems not in the book."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from client import served
from outsiders import TRUTH, counts, decay, enzyme, plate
from scipy.stats import randint

import figures_lib as fl

Job = Callable[[], Any]
RNG = np.random.default_rng(0)


def samples(k: int) -> dict[str, Any]:
    return {"t": np.linspace(2, 60, k)}


def specificity(vmax: Any, km: Any) -> Any:
    return vmax / km


def sensitivities(n: int) -> Job:
    beam = fl.Beam  # importing it is not timed
    return lambda: beam().sensitivity(np.linspace(0, 100, n))


def conditioning(k: int) -> Job:
    return partial(plate(k).posterior, np.arange(k), np.zeros(k))


def sweep(designs: int) -> Job:
    return partial(plate(2000).eig, RNG.integers(2000, size=(designs, 20)))


def eig(k: int, target: Any = None) -> Job:
    return partial(fl.expected_information_gain, enzyme, samples(k), target=target)


def posterior(method: Callable[..., Any], k: int, *options: Any) -> Job:
    y = enzyme.measure(samples(k), {"vmax": 4, "km": 40}, rng=0)
    return partial(method, enzyme, samples(k), y, *options)


def grid(k: int) -> Job:
    axes = {"vmax": np.linspace(2.5, 7, 300), "km": np.linspace(10, 120, 300)}
    return posterior(fl.grid_posterior, k, axes)


def weights(n: int) -> Job:
    return partial(fl.optimise_weights, enzyme.predict(samples(30), enzyme.sample(n, rng=0)), 10)


def measured(readings: int, candidates: int = 200) -> fl.Experiment:
    experiment = decay(candidates)
    for _ in range(readings):
        setting = experiment.ask()
        experiment.tell(setting, experiment.model.measure(setting, TRUTH, rng=RNG))
    return experiment


def deciding(states: int) -> Job:
    model = fl.Model(lambda x, at: 1 + 5 / (1 + (x - at) ** 2), {"at": randint(0, states)}, 1)
    return lambda: fl.SequentialTest(model, {"x": range(states)}, "at", 1e-3).simulate(
        {"at": 7}, 1000, rng=0
    )


def density(n: int) -> Job:
    predictions = np.sin(np.outer(np.linspace(0, 9, 101), np.linspace(0, 1, n)))
    return partial(fl.information_density, np.ones(n), predictions, 0.2)


def command(*arguments: object) -> Job:
    line = [sys.executable, "-m", "figures_lib", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True)


def fill(folder: Path, rows: int) -> Job:
    pd.DataFrame(RNG.random((rows, 3)), columns=list("abc")).to_csv(folder / "table.csv")
    return command("fill", folder / "table.csv", "--runs", 12, "--inputs", "a,b,c")


def script(folder: Path) -> Path:
    shared = Path(__file__).with_name("outsiders.py").read_text("utf-8")
    (folder / "decay.py").write_text(f"{shared}\nexperiment = decay(200)\n", "utf-8")
    return folder / "decay.py"


def through_the_server(folder: Path) -> None:
    times = []
    with served(script(folder)) as send:
        for readings in (500, 5000):
            start = time.perf_counter()
            for _ in range(readings):
                x = send(command="optset")
                arguments = np.array([x[0], *TRUTH.values()])
                send(command="newdat", x=x, y=int(RNG.poisson(counts(*arguments))))
            times.append(f"{time.perf_counter() - start:.2g} s")
            send(command="newrun")
    print(f"| `figures-lib serve`, by the clock; readings | 500 | {' | '.join(times)} |")


def resume(folder: Path, readings: int) -> Job:
    pd.DataFrame(measured(readings).readings).to_csv(folder / "log.csv", index=False)
    return command("next", script(folder), "--log", folder / "log.csv")


def seconds(job: Job) -> str:
    """CPU time, including that of any command, or how long a refusal took."""

    def clock() -> float:
        return time.process_time() + sum(os.times()[2:4])

    start = clock()
    try:
        job()
    except fl.Untrustworthy:
        return f"refused after {clock() - start:.0f} s"
    return f"{float(f'{clock() - start:.2g}'):g} s"


def main(folder: Path) -> None:
    jobs: list[tuple[str, int, Callable[[int], Job]]] = [
        ("`Beam().sensitivity`; positions", 2000, sensitivities),
        ("`LinearGaussian.posterior`, 64 parameters; readings", 2000, conditioning),
        ("`LinearGaussian.eig`, 20 sensors; designs", 5000, sweep),
        ("`grid_posterior`, 300 × 300; readings", 8, grid),
        ("`laplace_posterior`; readings", 8, partial(posterior, fl.laplace_posterior)),
        ("`particle_posterior`; readings", 8, partial(posterior, fl.particle_posterior)),
        ("`expected_information_gain`; readings", 15, eig),
        ("The same, about one parameter", 15, partial(eig, target="km")),
        ("The same, about a function", 15, partial(eig, target=specificity)),
        (
            "`expected_deviation`; readings",
            15,
            lambda k: partial(fl.expected_deviation, enzyme, samples(k), "km"),
        ),
        (
            "`optimise_design`; readings",
            8,
            lambda k: partial(fl.optimise_design, enzyme, k, ranges={"t": (0, 60)}),
        ),
        ("`optimise_weights`; draws", 4000, weights),
        (
            "`place_sensors`, 20; candidates",
            2000,
            lambda n: partial(fl.place_sensors, plate(n), 20),
        ),
        (
            "`place_sensors`, from 2,000; sensors",
            20,
            lambda k: partial(fl.place_sensors, plate(2000), k),
        ),
        (
            "`optimal_weights`; candidates",
            2000,
            lambda n: partial(fl.optimal_weights, plate(n), 20),
        ),
        (
            "`space_filling`, 12 runs; candidates",
            2000,
            lambda n: partial(fl.space_filling, RNG.random((n, 3)), 12),
        ),
        (
            "`space_filling`, from 2,000; runs",
            12,
            lambda n: partial(fl.space_filling, RNG.random((2000, 3)), n),
        ),
        ("`Experiment`, asking and telling; readings", 500, lambda k: partial(measured, k)),
        ("The same, 500 readings; candidates", 200, lambda n: partial(measured, 500, n)),
        ("`SequentialTest`, 1,000 simulated tests; states", 20, deciding),
        ("`information_density`, 101 places; states", 101, density),
        (
            "`ergodic_path`; steps",
            101,
            lambda n: partial(fl.ergodic_path, 1 + np.sin(range(101)), 0.3, n),
        ),
        ("`figures-lib fill`, 12 runs; rows", 2000, partial(fill, folder)),
        ("`figures-lib next`; readings", 100, partial(resume, folder)),
    ]
    importing = partial(subprocess.run, [sys.executable, "-c", "import figures_lib"])
    print(f"| `import figures_lib`, with Python's own start | | {seconds(importing)} | |")
    for title, size, prepare in jobs:
        times = [seconds(prepare(n)) for n in (size, 10 * size)]
        print(f"| {title} | {size:,} | {' | '.join(times)} |", flush=True)
    through_the_server(folder)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
