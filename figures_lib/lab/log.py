"""Keep every reading on disk, and resume from what is there (chapter 15)."""

import os
import warnings
from itertools import count
from pathlib import Path
from typing import Self

from .._checks import Surprise
from ..files import acquire_lock, flush_to_disk, stage_file, write_atomically
from ..sequential.experiment import Experiment
from ..sequential.readings import Reading
from .logfile import Contents, Layout
from .tables import MOST_BYTES, to_csv


class MeasurementLog:
    """A CSV file that gets each reading of `experiment` before `tell` returns. See chapter 15.

    Readings that are already in the file are told first, so running the same program again resumes
    the experiment. If a reading cannot be written, `tell` raises `OSError` and learns nothing. Only
    one program can write to a log at a time. Use it in a `with` block, or `close` it.

    A file that was typed by hand or saved by a spreadsheet is rewritten in the standard form, and
    the original is kept beside it. `decimal` names its decimal mark, if that is ambiguous.
    A row that starts with `#` is skipped.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from figures_lib.problems.spectroscopy import resonance
    >>> with TemporaryDirectory() as folder:
    ...     for day in range(3):
    ...         experiment = Experiment(*resonance())
    ...         with MeasurementLog(experiment, f"{folder}/runs.csv"):
    ...             experiment.tell(experiment.ask(), 49_500)
    >>> len(experiment.readings["y"])
    3
    """

    def __init__(
        self, experiment: Experiment, path: str | os.PathLike[str], *, decimal: str | None = None
    ) -> None:
        self.experiment, self.path = experiment, Path(path).resolve()
        if experiment._readings.keep:
            raise ValueError("this experiment has a log already; close that one first")
        if self.path.suffix.lower().startswith(".xls") or not self.path.parent.is_dir():
            raise ValueError(f"a log must be a CSV file in a folder that exists, unlike {path}")
        self._layout = Layout(experiment._readings)
        self._lock = acquire_lock(self.path)
        try:
            self._resume(decimal)
        except BaseException:
            self._lock.release()
            raise
        experiment._readings.keep = self._append

    def close(self) -> None:
        """Let other programs write to the file. Later readings are not logged. See chapter 15.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from figures_lib.problems.spectroscopy import resonance
        >>> with TemporaryDirectory() as folder:
        ...     MeasurementLog(Experiment(*resonance()), f"{folder}/runs.csv").close()
        """
        if self.experiment._readings.keep == self._append:
            self.experiment._readings.keep = None
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_again(self, experiment: Experiment) -> Path:
        """Move the file aside, and begin a new one for `experiment`, without giving up the lock."""
        layout, kept = Layout(experiment._readings), self._unused_name("")
        # The new file is made first, so that a full disk leaves the old run going.
        data = to_csv([layout.header, *layout.rows(experiment._readings.told, 0)]).encode()
        with stage_file(self.path, data, overwrite=True):
            if self.path.exists():
                self.path.rename(kept)
        self._state = self._fingerprint()
        self.experiment._readings.keep, experiment._readings.keep = None, self._append
        self.experiment, self._layout, self._extras = experiment, layout, 0
        return kept

    def _resume(self, decimal: str | None) -> None:
        contents, told = self._layout.read(self.path, decimal), list(self.experiment._readings.told)
        for number, (mine, logged) in enumerate(zip(told, contents.readings, strict=False), 1):
            if self._layout.cells(mine) != self._layout.cells(logged):
                raise ValueError(
                    f"reading {number} of the experiment is not reading {number} of {self.path}. "
                    "Open the log with a new Experiment, or name another file"
                )
        remarks = contents.remarks + self._standardise(contents)
        self._extras = len(self._layout.extras(contents.sheet))
        self._state = self._fingerprint()
        if told[len(contents.readings) :]:
            self._append(told[len(contents.readings) :])
        remarks += self.experiment._learn(contents.readings[len(told) :])
        for remark in filter(None, [*remarks, self.experiment.misfit]):
            warnings.warn(remark, Surprise, stacklevel=3)

    def _standardise(self, contents: Contents) -> list[str]:
        data = contents.data
        whole = data[: len(data) - len(contents.torn)]
        if self._layout.is_standard(contents, whole):
            wanted = whole if whole.endswith(b"\n") else whole + b"\n"
        else:
            wanted = self._layout.standard_text(contents).encode()
        if wanted == data:
            return []
        remarks = []
        if data and not wanted.startswith(data):
            original = self._unused_name("original-")
            write_atomically(original, data)
            remarks.append(
                f"{self.path.name} is now in the standard form; it was as {original.name}"
            )
        write_atomically(self.path, wanted, overwrite=True)
        return remarks

    def _append(self, readings: list[Reading]) -> None:
        # A spreadsheet that saves over the file would otherwise take readings with it, unnoticed.
        if not self.path.exists() or self._fingerprint() != self._state:
            raise OSError(
                f"another program has changed {self.path}, so this reading was not taken. "
                "Restart, which resumes from the log, and send it once more"
            )
        data = memoryview(to_csv(self._layout.rows(readings, self._extras)).encode())
        if self.path.stat().st_size + len(data) > MOST_BYTES:
            raise OSError(
                f"{self.path} would exceed the limit of {MOST_BYTES // 10**6} MB, so this reading "
                "was not taken. Start another log"
            )
        with self.path.open("ab", buffering=0) as stream:
            size = stream.tell()
            try:
                while data:
                    data = data[stream.write(data) :]
                flush_to_disk(stream.fileno())
            except OSError as error:
                stream.truncate(size)
                raise OSError(
                    error.errno,
                    f"{self.path} could not be written ({error.strerror}), so this reading was not "
                    "taken. The earlier ones are safe. Make room, and send it once more",
                ) from None
            finally:
                self._state = self._fingerprint()

    def _fingerprint(self) -> tuple[int, int, int]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _unused_name(self, kind: str) -> Path:
        names = (self.path.with_stem(f"{self.path.stem}.{kind}{n}") for n in count(1))
        return next(name for name in names if not name.exists())
