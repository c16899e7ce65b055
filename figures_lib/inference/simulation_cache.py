"""The file that keeps a simulator's finished runs. docs/formats.md gives its format.

Rewriting the archive after every run would take quadratic time. So each run is appended to a
journal at once, and the journal is merged into the archive from time to time.
"""

import io
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import randbits
from time import monotonic
from typing import Any
from uuid import uuid4

import numpy as np

from .._checks import Floats, Seed
from ..files import acquire_lock, flush_to_disk, write_atomically
from .fingerprint import Fingerprint
from .function import Columns
from .prior import Prior

FORMAT_VERSION = 2
CHECKPOINT_INTERVAL_SECONDS = 30
FLUSH_INTERVAL_SECONDS = 1  # a flush can take longer than a quick run


class SimulationCache:
    """The draws, and the predictions of those that have run. Without a path, in memory only."""

    def __init__(self, path: Path | None, settings: Columns) -> None:
        self.path = path
        self.theta = np.empty((0, 0))
        self.predictions: dict[int, Floats] = {}
        self.fingerprint: Fingerprint = {}
        self._settings = {
            f"setting_{name}": column.astype(str) if column.dtype == object else column
            for name, column in settings.items()
        }
        self._seed = randbits(128)
        self._archive_id = ""
        self._is_modified = False
        self._checkpoint_time = -np.inf
        self._flush_time = -np.inf

    def load(self, path: Path) -> None:
        try:
            with np.load(path) as archive:
                arrays = dict(archive)
            version = int(arrays["format"])
            if version <= FORMAT_VERSION:
                self._read_arrays(arrays)
        except Exception as error:
            raise self.build_error("it was not written by run_simulator") from error
        if version > FORMAT_VERSION:
            raise self.build_error(f"it has format {version}, which needs a newer figures_lib")
        settings = {key: value for key, value in arrays.items() if key.startswith("setting_")}
        if settings.keys() != self._settings.keys() or not all(
            np.array_equal(value, self._settings[key]) for key, value in settings.items()
        ):
            raise self.build_error("it holds other candidates")
        self._replay_journal(path)

    def draw_parameters(self, prior: Prior, n: int, rng: Seed) -> None:
        """Extend the stored draws to `n`. Without `rng`, continue the stream that made them."""
        generator = np.random.default_rng(self._seed if rng is None else rng)
        theta = prior.from_normal(generator.standard_normal((n, prior.size)))
        stored = self.theta[:n]
        if len(stored) and not _are_same_draws(stored, theta[: len(stored)]):
            raise self.build_error("it was made with another prior or another rng")
        self.theta = np.vstack([self.theta, theta[len(stored) :]]) if len(stored) else theta
        if isinstance(rng, int | np.integer):
            self._seed = int(rng)

    def set_fingerprint(self, fingerprint: Fingerprint) -> None:
        self._is_modified |= fingerprint != self.fingerprint
        self.fingerprint = fingerprint

    def add_run(self, index: int, prediction: Floats) -> None:
        self.predictions[index] = prediction
        self._is_modified = True
        if self.path is None:
            return
        # The first run always makes a checkpoint, so the archive has every draw of the journal.
        if monotonic() - self._checkpoint_time > CHECKPOINT_INTERVAL_SECONDS:
            self.save()
            return
        record = {"archive_id": self._archive_id, "row": index, "prediction": prediction.tolist()}
        with _get_journal_path(self.path).open("ab") as journal:
            journal.write(json.dumps(record).encode() + b"\n")
            if monotonic() - self._flush_time > FLUSH_INTERVAL_SECONDS:
                journal.flush()
                flush_to_disk(journal.fileno())
                self._flush_time = monotonic()

    def save(self) -> None:
        if self.path is None or not self._is_modified:
            return
        archive_id = uuid4().hex
        arrays: dict[str, Any] = self._settings | {
            "format": FORMAT_VERSION,
            "parameters": self.theta,
            "finished": list(self.predictions),
            "predictions": list(self.predictions.values()),
            "seed": str(self._seed),
            "fingerprint": json.dumps(self.fingerprint).encode(),
            "archive_id": archive_id,
        }
        stream = io.BytesIO()
        np.savez(stream, **arrays)
        write_atomically(self.path, stream.getvalue(), overwrite=True)
        self._archive_id = archive_id
        self._is_modified = False
        self._checkpoint_time = monotonic()
        _get_journal_path(self.path).unlink(missing_ok=True)

    def build_error(self, cause: str, cure: str = "Choose another file") -> ValueError:
        return ValueError(f"{self.path} cannot be reused, because {cause}. {cure}")

    def _read_arrays(self, arrays: dict[str, Any]) -> None:
        self.theta = arrays["parameters"]
        rows = arrays["finished"].tolist()
        self.predictions = dict(zip(rows, arrays["predictions"], strict=True))
        self._seed = 0  # format 1 does not record it, and this was its default
        if arrays["format"] > 1:
            self._seed = int(arrays["seed"].item())
            self._archive_id = arrays["archive_id"].item()
            self.fingerprint = json.loads(arrays["fingerprint"].item())

    def _replay_journal(self, path: Path) -> None:
        with suppress(FileNotFoundError), _get_journal_path(path).open("rb") as journal:
            for line in journal:
                with suppress(ValueError):  # a crash can truncate a line
                    record = json.loads(line)
                    if record["archive_id"] == self._archive_id:
                        self.predictions[record["row"]] = np.array(record["prediction"])
                        self._is_modified = True


@contextmanager
def open_cache(path: Path | None, settings: Columns) -> Iterator[SimulationCache]:
    """Lock and load the file, and save it on the way out. A read-only file is only loaded."""
    cache = SimulationCache(path, settings)
    with ExitStack() as stack:
        if path is not None:
            if not path.parent.is_dir():
                raise ValueError(f"file is in a directory that does not exist: {path.parent}")
            if is_writable(path):
                stack.callback(acquire_lock(path).release)
            if path.exists():
                cache.load(path)
            if is_writable(path):
                stack.callback(cache.save)
        yield cache


def is_writable(path: Path) -> bool:
    return os.access(path.parent, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))


def _are_same_draws(stored: Floats, drawn: Floats) -> bool:
    tolerance = 1e-9 * np.ptp(stored, axis=0)  # quantiles vary between versions of SciPy
    return stored.shape == drawn.shape and np.allclose(stored, drawn, rtol=1e-12, atol=tolerance)


def _get_journal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.journal")
