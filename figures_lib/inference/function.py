"""Call a user's function on many samples at once, and say clearly when that goes wrong."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from time import process_time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checks import Floats, finite
from ..tables import convert_named_table
from .prior import Prior

Table = Any  # a dict of equal-length columns, or a DataFrame
Columns = dict[str, NDArray[Any]]

ADVICE = (
    "Each parameter arrives with shape (n, 1), a vector parameter with (n, 1, d), and each setting "
    "with (k,), in any order. Use NumPy's functions, np.where in place of `if`, and a tuple for "
    "several outputs. Wrap a function of single numbers in np.vectorize. For a differential "
    "equation, or a solver that takes one set of parameters at a time, see chapter 9"
)
# A warning is due after this many seconds in a function, if a sample takes longer than the second.
PATIENCE, SLOW = 10, 3e-4


def as_table(name: str, table: Table) -> tuple[Columns, int]:
    """The columns of a table and its number of rows. A single value fills its column."""
    table = convert_named_table(table)
    if not hasattr(table, "keys"):
        raise TypeError(
            f'{name} must be a dict of columns, such as {{"x": [1, 2]}}, or a DataFrame'
        )
    columns = {key: np.asarray(table[key]) for key in list(table.keys())}
    for key, column in columns.items():
        if column.dtype.kind == "f":
            finite(f"{name}[{key!r}]", column)
    shapes = {key: column.shape for key, column in columns.items()}
    lengths = set(shapes.values()) - {()} or {(1,)}
    shape = lengths.pop()
    if lengths or len(shape) != 1 or shape == (0,):
        raise ValueError(f"{name} must have columns of one length, 1 or more, but has {shapes}")
    # Copies, because results hold on to these columns.
    return {key: np.broadcast_to(column, shape).copy() for key, column in columns.items()}, shape[0]


class Function:
    def __init__(self, function: Callable[..., Any], prior: Prior, role: str) -> None:
        if not callable(function):
            raise TypeError(f"{role} must be callable, but it is a {type(function).__name__}")
        self.raw, self.prior, self._role = function, prior, role
        self.signature = inspect.signature(getattr(function, "pyfunc", function))  # np.vectorize
        arguments = self.signature.parameters.values()
        named = [a for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
        takes_any = any(a.kind is a.VAR_KEYWORD for a in arguments)
        self.parameters = [k for k in prior.where if takes_any or k in [a.name for a in named]]
        self.settings = [a.name for a in named if a.name not in prior.where]
        self.required = [a.name for a in named if a.name in self.settings and a.default is a.empty]
        self._outputs: tuple[int, ...] | None = None
        self.takes_floats: dict[str, bool] = {}
        self._seconds, self._samples = 0.0, 0

    def check_settings(self, columns: Columns, also_allowed: Iterable[str] = ()) -> Columns:
        for name in [*self.required, *also_allowed]:
            if name not in columns:
                raise ValueError(f"{name!r} has neither a prior nor a column among {list(columns)}")
        for name in columns:
            if name not in [*self.settings, *also_allowed]:
                raise ValueError(f"the column {name!r} is not one of the settings {self.settings}")
        return {name: column for name, column in columns.items() if name in self.settings}

    def at_centre(self, settings: Columns, rows: int) -> Floats:
        centre = self.prior.from_normal(np.zeros((1, self.prior.size)))
        return self(centre, settings, rows, allow_infinite=True)

    def outputs(self, settings: Columns, rows: int) -> tuple[int, ...]:
        """() for one output, or (o,) for several. The first call checks the broadcasting."""
        if self._outputs is None:
            n = 7 if rows != 7 else 11
            z = np.random.default_rng(0).standard_normal((n, self.prior.size))
            theta = self.prior.from_normal(z)
            together = self(theta, settings, rows, allow_infinite=True)
            alone = self(theta[-1:], settings, rows, allow_infinite=True)[0]
            if alone.shape != together.shape[1:] or differ(alone, together[-1], together).any():
                raise ValueError(
                    f"{self._role} gives different results for {self.prior.describe(theta[-1])} "
                    f"alone and among other samples: it mixes samples, or is random. {ADVICE}"
                )
            self._outputs = together.shape[2:]
        return self._outputs

    def require(
        self, rule: str, values: Floats, valid: NDArray[np.bool_], theta: Floats, settings: Columns
    ) -> None:
        if not valid.all():
            index = np.unravel_index(np.argmin(valid), valid.shape)
            row = "".join(f", {name}={column[index[1]]}" for name, column in settings.items())
            raise ValueError(
                f"{rule}, but it is {values[index]} at {self.prior.describe(theta[index[0]])}"
                f"{row}. Mend the function, or use a prior that rules these values out"
            )

    def __call__(
        self, theta: Floats, settings: Columns, rows: int, allow_infinite: bool = False
    ) -> Floats:
        parameters = self.prior.named(theta[:, None])
        arguments = {name: parameters[name] for name in self.parameters} | settings
        start = process_time()
        try:
            with np.errstate(all="ignore"):  # what matters is the result, which is checked below
                result = self.raw(**{name: value.copy() for name, value in arguments.items()})
            values = stack_outputs(result, (len(theta), rows))
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(
                f"{self._role} failed on {len(theta)} samples of {self.parameters} and {rows} rows "
                f"of {list(settings)}: {error}. If it does not broadcast: {ADVICE}"
            ) from error
        valid = ~np.isnan(values) if allow_infinite else np.isfinite(values)
        self.require(f"{self._role} must be finite", values, valid, theta, settings)
        self._count(process_time() - start, len(theta))
        return values

    def _count(self, seconds: float, samples: int) -> None:
        before = self._seconds
        self._seconds, self._samples = before + seconds, self._samples + samples
        if before < PATIENCE <= self._seconds and (each := self._seconds / self._samples) > SLOW:
            warnings.warn(
                f"{self._role} takes {1000 * each:.1f} ms for each set of parameters. An EIG or a "
                f"cloud of particles can need a million: {each * 1e6 / 60:.0f} minutes. Chapter 9 "
                "shows what to do with a slow model",
                stacklevel=2,
            )


def differ(first: Floats, second: Floats, samples: Floats) -> NDArray[np.bool_]:
    """Where two results disagree, relative to the spread of `samples` along their first axis.

    The tolerance allows for an adaptive solver, whose steps depend on all that it is given.
    """
    spread = np.ptp(np.where(np.isfinite(samples), samples, 0), axis=0).max()
    return ~np.isclose(first, second, rtol=1e-9, atol=1e-2 * spread)


def with_floats(
    settings: Columns, attempt: Callable[[Columns], object], takes_floats: dict[str, bool]
) -> Columns:
    """Whole numbers overflow silently, so they become floats, unless `attempt` needs indices."""
    for name, column in settings.items():
        if column.dtype.kind not in "iu":
            continue
        converted = settings | {name: column.astype(float)}
        if name not in takes_floats:
            try:
                attempt(converted)
                takes_floats[name] = True
            except Exception as error:  # one that floats did not cause will be met again
                takes_floats[name] = not isinstance(
                    error.__cause__ or error, IndexError | TypeError
                )
        settings = converted if takes_floats[name] else settings
    return settings


def stack_outputs(result: Any, shape: tuple[int, ...]) -> Floats:
    """Broadcast a function's result to `shape`, with a last axis if it has several outputs."""
    if isinstance(result, tuple):
        return np.stack([stack_outputs(output, shape) for output in result], axis=-1)
    if np.iscomplexobj(result):
        raise TypeError("its result is complex; return its .real, or both parts as a tuple")
    values = np.asarray(result, dtype=float)
    if values.ndim > len(shape) or any(
        have not in (1, want) for have, want in zip(values.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"its result has shape {values.shape}, where {shape} was expected")
    return np.broadcast_to(values, shape)
