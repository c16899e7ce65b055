"""Recognise the tables whose columns have names, so that none is matched by position."""

from collections.abc import Mapping
from typing import Any


def convert_named_table(table: Any) -> Any:
    """`table` with `keys()` if its columns have names, and unchanged if they have none.

    Dicts and pandas objects have `keys()` already. Polars and Arrow tables, structured arrays,
    named tuples, and lists of dicts or of named tuples become dicts of columns.
    """
    if hasattr(table, "keys"):
        return table
    if hasattr(table, "_asdict"):
        return table._asdict()
    if isinstance(table, list | tuple) and table and _is_record(table[0]):
        return _convert_records(table)
    names = _get_column_names(table)
    return table if names is None else {name: table[name] for name in names}


def _is_record(row: Any) -> bool:
    return isinstance(row, Mapping) or hasattr(row, "_asdict")


def _convert_records(rows: list[Any] | tuple[Any, ...]) -> dict[str, list[Any]]:
    records = [convert_named_table(row) for row in rows]
    names = list(records[0])
    for index, record in enumerate(records):
        if not isinstance(record, Mapping) or set(record) != set(names):
            raise ValueError(
                f"every row must have the columns {names}, but row {index} is {record}"
            )
    return {name: [record[name] for record in records] for name in names}


def _get_column_names(table: Any) -> Any:
    # An Arrow table has both attributes, and its `columns` are the data.
    for attribute in ("column_names", "columns"):
        if hasattr(table, attribute):
            return getattr(table, attribute)
    return getattr(getattr(table, "dtype", None), "names", None)
