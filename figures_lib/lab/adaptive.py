"""``figures-lib next`` and ``figures-lib serve``: an experiment kept in a log (chapter 15)."""

import asyncio
import os
import runpy
import sys
import traceback
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from queue import Full, Queue
from threading import Thread
from typing import Any

import numpy as np

from .._checks import Surprise, count
from ..sequential.experiment import Experiment
from .instrument import Instrument, get_request_path, restore_experiment
from .log import MeasurementLog
from .logfile import Layout
from .server import serve
from .terminal import ERROR_HANDLER


def add_next_arguments(parser: ArgumentParser) -> None:
    _add_shared(parser)
    parser.add_argument("--log", type=Path, required=True, help="the readings so far; only read")
    parser.add_argument("--batch", type=int, default=1, metavar="N", help="plan N readings")
    parser.add_argument("--sheet", help="the sheet of readings, if a workbook has several")
    parser.set_defaults(run=run_next)


def add_serve_arguments(parser: ArgumentParser) -> None:
    _add_shared(parser)
    add = parser.add_argument
    add("--log", type=Path, help="resumed if it exists; by default, named after the Python file")
    add("--port", type=int, default=61981, help="61981 by default; 0 for any that is free")
    add(
        "--host",
        default="127.0.0.1",
        help="anyone who can reach it can use it; loopback by default",
    )
    parser.set_defaults(run=run_serve)


def run_next(options: Namespace) -> None:
    defined = _load(options.file)
    experiment = restore_experiment(options.log, defined.get("newrun")) or defined["experiment"]
    layout, batch_size = Layout(experiment._readings), count("--batch", options.batch, most=10**5)
    contents = layout.read(options.log, options.decimal, options.sheet)
    if not options.log.exists():
        header = ",".join([*layout.settings, *layout.ys])
        _report(f"{options.log} does not exist yet. Start it with the line  {header}")
    for remark in contents.remarks + experiment._learn(contents.readings):
        _report(remark)
    verdict = experiment._reviewed_misfit()  # first, because a review can replace the particles
    left_out = f", {len(experiment.left_out)} left out" if experiment.left_out else ""
    print(f"Readings: {len(experiment._readings.told)}{left_out}")
    for name, mean in experiment.mean.items():
        pairs = zip(np.ravel(mean), np.ravel(experiment.sd[name]), strict=True)
        print(f"{name} = {', '.join(_with_error(*pair) for pair in pairs)}")
    if verdict:
        print(f"{verdict}.")
    batch = experiment.ask(batch_size)
    for row in zip(*batch.values(), strict=True):
        values = (f"{v:.14g}" if isinstance(v, float) else v for v in row)
        print("Next: " + ", ".join(f"{k} = {v}" for k, v in zip(batch, values, strict=True)))


def run_serve(options: Namespace) -> None:
    if not 0 <= options.port < 2**16 or not options.host:
        raise ValueError("--port must be from 0 to 65535, and --host must not be empty")
    defined = _load(options.file)
    path = options.log or options.file.with_suffix(".csv")
    fresh = deepcopy(defined["experiment"])
    if not path.exists():  # a deleted log takes its run with it
        get_request_path(path).unlink(missing_ok=True)
    experiment = restore_experiment(path, defined.get("newrun")) or defined["experiment"]
    with warnings.catch_warnings(record=True, action="always", category=Surprise) as caught:
        log = MeasurementLog(experiment, path, decimal=options.decimal)
    for each in caught:
        _report(str(each.message))

    def announce(port: int) -> None:
        resumed = f"{len(experiment._readings.told)} readings in {path}"
        print(f"Listening on {options.host}:{port}, with {resumed}", flush=True)

    with log:
        instrument = Instrument(log, fresh, defined.get("newrun"), _background_reporter())
        asyncio.run(serve(instrument, options.host, options.port, announce))


def _add_shared(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a Python file that defines `experiment`")
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="if 1,234 is ambiguous"
    )


def _load(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise ValueError(f"there is no file {file}")
    sys.path.insert(0, str(file.resolve().parent))  # as when Python runs it
    try:
        defined = runpy.run_path(str(file))
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
        ]
        where = f", line {lines[-1]}" if lines else ""
        raise ValueError(f"{file}{where}: {type(error).__name__}: {error}") from None
    if not isinstance(defined.get("experiment"), Experiment):
        raise ValueError(f"{file} must define  experiment = Experiment(...)")
    if defined["experiment"]._readings.keep:
        raise ValueError(f"{file} opens a log itself; name it with --log instead")
    return defined


def _with_error(mean: float, sd: float) -> str:
    """Two digits of the sd, and the mean to the same place."""
    places = 1 - int(np.floor(np.log10(max(sd, 1e-15 * abs(mean)) or 1)))
    if -3 <= places <= 8:
        return f"{mean:.{max(places, 0)}f} ± {sd:.{max(places, 0)}f}"
    digits = max(1, places + int(np.floor(np.log10(abs(mean) or sd))))
    return f"{mean:.{digits}e} ± {sd:.1e}"


def _background_reporter() -> Callable[[str], None]:
    """A launcher that never reads our stderr must not be able to stall the measurements."""
    waiting: Queue[str] = Queue(1000)

    def write() -> None:
        with suppress(OSError):
            while True:
                os.write(2, f"{waiting.get()}.\n".encode(sys.stderr.encoding, ERROR_HANDLER))

    def report(message: str) -> None:
        with suppress(Full):
            waiting.put_nowait(message)

    Thread(target=write, daemon=True).start()
    return report


def _report(message: str) -> None:
    print(f"{message}.", file=sys.stderr, flush=True)
