from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from figures_lib import Model, compare_designs, optimise_design, run_order, space_filling
from figures_lib.plots import draw_design


def build_polars(columns):
    return pytest.importorskip("polars").DataFrame(columns)


def build_structured_array(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def build_dicts(columns):
    return pd.DataFrame(columns).to_dict("records")


def build_named_tuples(columns):
    return [namedtuple("Row", columns)(**row) for row in build_dicts(columns)]


each_table_type = pytest.mark.parametrize(
    "build_table",
    [pd.DataFrame, build_polars, build_structured_array, build_dicts, build_named_tuples],
)
CORNERS = {"a": [0.0, 0.0, 1.0, 1.0], "b": [0.0, 1.0, 0.0, 1.0]}
HISTORY = {"b": [1.0], "a": [0.0]}  # row 1 of CORNERS, which is opposite row 2


@each_table_type
def test_history_is_matched_by_name(build_table):
    for candidates in (CORNERS, build_table(CORNERS)):
        assert space_filling(candidates, 1, history=build_table(HISTORY)).rows.tolist() == [2]
    with pytest.raises(ValueError, match="history has no column 'a'"):
        space_filling(CORNERS, 1, history=build_table({"b": [1.0], "c": [0.0]}))
    with pytest.raises(ValueError, match="history has named columns"):
        space_filling(np.eye(2), 1, history=build_table(HISTORY))


@each_table_type
def test_inputs_and_weights_are_selected_by_name(build_table):
    table = build_table({"w": [1.0, 2.0, 2.0, 1.0], "unused": [9.0, 0.0, 0.0, 5.0]} | CORNERS)
    design = space_filling(table, 2, weights="w", max_weight_ratio=3, inputs=["b", "a"])
    assert design.rows.tolist() == [1, 2]
    assert design.value == pytest.approx(3 * 3 * 2)


@each_table_type
def test_run_order_finds_a_column_by_name(build_table):
    order = run_order(build_table(CORNERS), ["b"], rng=0)
    assert np.count_nonzero(np.diff(np.take(CORNERS["b"], order))) == 1
    assert sorted(run_order(build_table(CORNERS), rng=0)) == [0, 1, 2, 3]


@each_table_type
def test_a_plot_matches_history_by_name(build_table):
    ax = Figure().subplots()
    draw_design(ax, build_table(CORNERS), [2], build_table(HISTORY))
    positions = {each.get_label(): each.get_offsets().tolist() for each in ax.collections}
    assert positions["already run"] == [[0, 1]]
    assert positions["chosen"] == [[1, 0]]


def test_model_based_designs_accept_polars():
    prior = {"p": stats.norm(), "q": stats.norm()}
    model = Model(lambda a, b, p, q: p * a + q * b, prior, noise_sd=1e-3)
    axes = {"a": [0.0, 1.0], "b": [1.0, 0.0]}
    tables = {"candidates": build_polars(axes), "history": build_polars(HISTORY)}
    result = optimise_design(model, 1, starts=1, tolerance=0.1, **tables)
    assert result.design == {"a": [1], "b": [0]}
    with pytest.raises(TypeError, match="list of designs"):
        compare_designs(model, build_polars(axes))


def test_rows_with_different_columns_are_refused():
    with pytest.raises(ValueError, match=r"columns \['a', 'b'\], but row 1"):
        space_filling([{"a": 0, "b": 1}, {"a": 1}], 1)
