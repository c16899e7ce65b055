"""Check that a model's prediction at each row of a design depends on that row alone."""

import numpy as np

from .._checks import Floats, Integers
from .function import Table, as_table, differ
from .model import Forward, Model

SAMPLE_COUNT = 7
ROW_COUNT = 8
# In noise sds. They allow for an adaptive solver, whose error varies with the table.
MEAN_TOLERANCE = 0.5
SD_TOLERANCE = 0.05


def require_independent_rows(model: Model, table: Table, caller: str) -> None:
    """Refuse a model whose mean or noise sd at a row of `table` changes with the other rows.

    A call that reorders, splits or merges rows needs this. One that evaluates a whole design in
    its given order does not.
    """
    columns, row_count = as_table("candidates", table)
    spaced_rows = np.linspace(0, row_count - 1, ROW_COUNT).round().astype(int)
    rows = np.repeat(spaced_rows, 2)  # repeats expose a model that counts or merges equal rows
    z = np.random.default_rng(0).standard_normal((SAMPLE_COUNT, model._prior.size))

    def predict_rows(indices: Integers) -> Floats:
        """The means and the sds, of shape (2, samples, rows, outputs)."""
        forward = Forward(model, {name: column[indices] for name, column in columns.items()})
        prediction = forward.predict(z, allow_infinite=True)
        return np.reshape(prediction, (2, SAMPLE_COUNT, len(indices), -1))

    whole = predict_rows(rows)
    indices = np.arange(len(rows))
    for subset in [indices[::-1], indices[1::4], *indices[::5, None]]:
        try:
            actual = predict_rows(rows[subset])
        except ValueError:
            continue  # the caller raises it, with its own cause, if it ever needs such a table
        expected = whole[:, :, subset]
        with np.errstate(invalid="ignore"):
            mean_error, sd_error = np.median(abs(actual - expected) / expected[1], axis=1)
        changed = differ(actual[0], expected[0], whole[0]).any(axis=0)
        changed |= (mean_error > MEAN_TOLERANCE) | (sd_error > SD_TOLERANCE)
        if changed.any():
            row = rows[subset][changed.any(axis=1).argmax()]
            setting = ", ".join(f"{name}={column[row]}" for name, column in columns.items())
            raise ValueError(
                f"the model's prediction at {setting} depends on the other rows of the design, as "
                f"a cumulative sum does, but {caller} evaluates rows separately and in any order. "
                "Make the history a setting, such as the total dose so far. Or keep the design "
                "whole: the posteriors, expected_information_gain and compare_designs accept "
                "dependent rows"
            )
