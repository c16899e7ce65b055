"""The settings that an experiment may ask for, what they cost, and where the instrument stands."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, Integers, finite, positive, require
from ..inference.function import Table, as_table
from ..inference.pooled import Setting
from ..tables import convert_named_table

MOST_CANDIDATES = 2_000_000


class Candidates:
    def __init__(
        self,
        table: Table,
        cost: ArrayLike | Callable[..., ArrayLike],
        move_cost: Callable[[dict[str, Any], dict[str, Any]], ArrayLike] | None,
    ) -> None:
        self.columns, self.size = as_table("candidates", table)
        if not self.columns or self.size > MOST_CANDIDATES:
            raise ValueError(f"candidates must have a column, and at most {MOST_CANDIDATES:,} rows")
        self.numeric = {name: column.dtype.kind in "fiub" for name, column in self.columns.items()}
        self._settings = list(zip(*(c.tolist() for c in self.columns.values()), strict=True))
        self.rows = {setting: row for row, setting in enumerate(self._settings)}
        given = cost(**self.table(np.arange(self.size))) if callable(cost) else cost
        self._costs = self._each("cost", positive("cost", given))
        self._move_cost = move_cost
        self.position: dict[str, Any] | None = None

    def row(self, row: int) -> dict[str, Any]:
        return dict(zip(self.columns, self._settings[row], strict=True))

    def table(self, rows: Integers) -> dict[str, Any]:
        return {name: column[rows] for name, column in self.columns.items()}

    def list_spaced_rows(self, max_count: int) -> Integers:
        return np.linspace(0, self.size - 1, min(self.size, max_count)).round().astype(np.intp)

    def prices(self, after: int | None = None) -> Floats:
        """The cost of each candidate, straight after the row `after`, or after the last reading."""
        return self._costs + self._moves(after) if self._move_cost else self._costs

    def move_to(self, setting: Setting) -> bool:
        """Whether the move has changed the prices."""
        before, self.position = self.position, dict(zip(self.columns, setting, strict=True))
        return self._move_cost is not None and before != self.position

    def sweeps(self, name: str) -> tuple[list[Integers], Floats]:
        """The rows of each sweep along one setting, and its cost with the move to its start."""
        if name not in self.columns:
            raise ValueError(f"sweep must be one of {list(self.columns)}, but it is {name!r}")
        index, lines = list(self.columns).index(name), dict[Setting, list[int]]()
        for row in np.argsort(self.columns[name], kind="stable").tolist():
            setting = self._settings[row]
            lines.setdefault(setting[:index] + setting[index + 1 :], []).append(row)
        groups, moves = [np.array(rows) for rows in lines.values()], self._moves(None)
        return groups, np.array([self._costs[rows].sum() + moves[rows[0]] for rows in groups])

    def settings_in(self, table: Table) -> list[Setting]:
        """The rows of what `tell` was given, whether or not they are candidates."""
        table = convert_named_table(table)
        if not hasattr(table, "keys") or set(table.keys()) != set(self.columns):
            raise ValueError(f"setting must be a dict with {list(self.columns)}, but is {table!r}")
        single = tuple(table[name] for name in self.columns)
        if all(isinstance(value, float | int | str) for value in single) and single in self.rows:
            return [self._settings[self.rows[single]]]
        columns = as_table("setting", table)[0]
        for name, column in columns.items():
            if self.numeric[name]:
                columns[name] = finite(f"setting[{name!r}]", column)
            elif unknown := set(column.tolist()) - set(self.columns[name].tolist()):
                raise ValueError(f"no candidate has {name} = {unknown.pop()!r}")
        return list(zip(*(columns[name].tolist() for name in self.columns), strict=True))

    def spare_name(self, name: str) -> str:
        """A name for another column, which no setting has."""
        taken = {str(setting).casefold() for setting in self.columns}
        return self.spare_name(f"measured_{name}") if name in taken else name

    def _moves(self, after: int | None) -> Floats:
        before = self.position if after is None else self.row(after)
        if self._move_cost is None or before is None:
            return np.zeros(self.size)
        moves = finite("move_cost", self._move_cost(dict(before), self.table(np.arange(self.size))))
        require("move_cost", moves, moves >= 0, "not be negative")
        return self._each("move_cost", moves)

    def _each(self, name: str, values: Floats) -> Floats:
        if values.shape not in ((), (self.size,)):
            raise ValueError(f"{name} must give a number for each candidate, not {values.shape}")
        return np.broadcast_to(values, self.size)
