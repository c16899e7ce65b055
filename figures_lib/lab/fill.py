"""``figures-lib fill``: choose runs from a spreadsheet of candidates (chapter 6)."""

import csv
import io
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .._checks import Floats, Integers
from ..design.filling.fill import CRITERIA, space_filling
from ..design.filling.order import run_order
from ..design.sensors import Design
from ..files import stage_file
from .numbers import convert_to_number, is_canonical_number
from .tables import Sheet, read_table, to_csv
from .workbooks import to_workbook

MEANINGS = {
    "maximin": "smallest distance between runs",
    "minimax": "largest distance from a candidate to a run",
    "maxpro": "mean closeness in all projections",
    "weighted": "smallest weighted squared distance between runs",
}


def add_arguments(parser: ArgumentParser) -> None:
    def names(text: str) -> list[str]:
        return [name.strip() for name in next(csv.reader([text]), []) if name.strip()]

    add = parser.add_argument
    add("candidates", type=Path, help="a .csv or .xlsx file with a row for each possible run")
    add("--runs", type=int, required=True, metavar="N", help="how many to choose")
    add("--inputs", type=names, default=[], metavar="A,B", help="the columns to spread them over")
    add("--criterion", choices=list(CRITERIA), default="maximin", help="maximin by default")
    add("--history", type=Path, metavar="FILE", help="runs already made, with the same inputs")
    add("--weights", metavar="COLUMN", help="put runs closer together where this column is large")
    add("--max-weight-ratio", type=float, metavar="R", help="how much closer, such as 5")
    add("--ranked", action="store_true", help="use the ranks of the weights")
    add("--shuffle", action="store_true", help="list the runs in random order, not the table's")
    add("--hard-to-set", type=names, default=[], metavar="A,B", help="shuffle; change these seldom")
    add("--prove", type=float, metavar="SECONDS", help="try to prove the design the best")
    add("--effort", type=float, default=1, help="multiplies the length of the search")
    add("--seed", type=int, default=0, help="0 by default")
    add("--output", "-o", type=Path, metavar="FILE", help="a .csv or .xlsx file, for stdout")
    add("--overwrite", action="store_true", help="let --output and --plot replace files")
    add("--plot", type=Path, metavar="FILE", help="draw the design, as .png, .svg or .pdf")
    add("--sheet", help="the sheet of candidates, if a workbook has several")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , where 1,234 is ambiguous")
    parser.set_defaults(run=run)


def run(options: Namespace) -> None:
    _check_destinations(options)
    inputs, weights = options.inputs, options.weights
    if (weights is None) != (options.max_weight_ratio is None) or (options.ranked and not weights):
        raise ValueError("--weights and --max-weight-ratio go together, and --ranked needs both")
    numeric = list(dict.fromkeys([*inputs, weights])) if weights and inputs else inputs
    sheet = read_table(options.candidates, numeric, options.sheet, skip_hidden=True)
    if not sheet.rows:
        raise ValueError(f"{sheet.name} has no visible rows under its header")
    for remark in sheet.describe_skipped_rows():
        print(f"{remark}.", file=sys.stderr)
    if sheet.hidden_row_count:
        print(f"Hidden rows are not candidates: {sheet.hidden_row_count} skipped.", file=sys.stderr)
    for name in options.hard_to_set:
        if sheet.find(name) is None:
            raise ValueError(f"{sheet.name} has no column {name!r}, which --hard-to-set names")
    columns, decimal_marks = sheet.numbers(numeric, options.decimal)
    history = _read_history(options) if options.history else None
    design = space_filling(
        columns,
        options.runs,
        options.criterion,
        weights,
        options.max_weight_ratio,
        history,
        inputs=inputs,
        ranked=options.ranked,
        effort=options.effort,
        prove=options.prove,
        rng=options.seed,
    )
    rows = design.rows
    if options.shuffle or options.hard_to_set:
        hard = {name: _levels(sheet, name, columns)[rows] for name in options.hard_to_set}
        # The rows join the seed, or every design of one size would be shuffled alike.
        rng = np.random.default_rng([options.seed, len(sheet.rows), *rows.tolist()])
        rows = rows[run_order(hard or rows, list(hard), rng=rng)]
    outputs = {}
    if options.plot:
        input_columns = {name: columns[name] for name in inputs}
        outputs[options.plot] = _render_plot(options.plot, input_columns, rows, history)
    if options.output and options.output.suffix.lower() == ".xlsx":
        outputs[options.output] = _format_workbook(sheet, rows, numeric, decimal_marks)
    else:
        text = _format_csv(sheet, rows, decimal_marks)
        if options.output:  # Excel needs the byte-order mark to recognise UTF-8
            outputs[options.output] = text.encode("ascii" if text.isascii() else "utf-8-sig")
    _write_outputs(outputs, options.overwrite)
    if not options.output:
        _print_csv(text)
    print(_summary(options, columns, history, design), file=sys.stderr)


def _check_destinations(options: Namespace) -> None:
    def same(one: Path, other: Path) -> bool:
        exist = one.exists() and other.exists()
        return one.samefile(other) if exist else one.resolve() == other.resolve()

    sources = [path for path in (options.candidates, options.history) if path]
    for path in filter(None, (options.output, options.plot)):
        if any(same(path, source) for source in sources):
            raise ValueError(f"{path} is an input, or the output, and would be lost; name another")
        if not path.parent.is_dir():
            raise ValueError(f"there is no folder {path.parent} to hold {path.name}")
        sources.append(path)
    if options.plot and options.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot must end in .png, .svg or .pdf, but it is {options.plot}")
    if options.output and options.output.suffix.lower() not in ("", ".csv", ".txt", ".xlsx"):
        raise ValueError(f"--output writes .csv or .xlsx, not {options.output.suffix}")
    if options.seed < 0:
        raise ValueError(f"--seed must not be negative, but it is {options.seed}")


def _read_history(options: Namespace) -> dict[str, Floats]:
    """Hidden rows count here: a filter on the view does not undo a run."""
    sheet = read_table(options.history, options.inputs)
    for remark in sheet.describe_skipped_rows():
        print(f"{remark}.", file=sys.stderr)
    columns, _ = sheet.numbers(options.inputs, options.decimal)
    return columns


def _levels(sheet: Sheet, name: str, columns: dict[str, Floats]) -> Floats:
    return columns[name] if name in columns else np.array(sheet.text(name))


def _select_rows(sheet: Sheet, rows: Integers) -> list[list[str]]:
    return [list(sheet.header), *(list(sheet.rows[row][1]) for row in rows)]


def _drop_empty_columns(table: list[list[str]]) -> list[list[str]]:
    used = [i for i in range(len(table[0])) if any(row[i].strip() for row in table)]
    return [[row[i] for i in used] for row in table]


def _format_csv(sheet: Sheet, rows: Integers, decimal_marks: str) -> str:
    # With semicolons, a spreadsheet that uses decimal commas can read the file back.
    separator = ";" if sheet.separator == ";" or decimal_marks == "," else ","
    return to_csv(_drop_empty_columns(_select_rows(sheet, rows)), separator)


def _format_workbook(
    sheet: Sheet, rows: Integers, numeric_columns: list[str], decimal_marks: str
) -> bytes:
    """The inputs hold the values that the design used. Other text, such as 007, may be a label."""
    table = _select_rows(sheet, rows)
    numeric_indices = {sheet.find(name) for name in numeric_columns}
    for row in table[1:]:
        for index, cell in enumerate(row):
            if index in numeric_indices or is_canonical_number(cell, decimal_marks):
                row[index] = convert_to_number(cell, decimal_marks)
    return to_workbook(_drop_empty_columns(table))


def _render_plot(
    path: Path, columns: dict[str, Floats], rows: Integers, history: dict[str, Floats] | None
) -> bytes:
    from ..plots import use_style
    from ..plots.designs import design_figure

    use_style()
    stream = io.BytesIO()
    design_figure(columns, rows, history).savefig(stream, format=path.suffix[1:].lower(), dpi=150)
    return stream.getvalue()


def _write_outputs(outputs: dict[Path, bytes], overwrite: bool) -> None:
    """No file is replaced until all of them are on disk."""
    try:
        with ExitStack() as stack:
            for path, data in outputs.items():
                is_lossless = path.is_file() and _is_empty_or_equal(path, data)
                stack.enter_context(stage_file(path, data, overwrite=overwrite or is_lossless))
    except FileExistsError as error:
        message = f"{error}, and may hold results. Name another, or add --overwrite"
        raise ValueError(message) from None


def _is_empty_or_equal(path: Path, data: bytes) -> bool:
    return path.stat().st_size in (0, len(data)) and path.read_bytes() in (b"", data)


def _print_csv(text: str) -> None:
    if sys.stdout.isatty():
        sys.stdout.write(text)
    else:  # a redirected table is UTF-8 on every platform
        sys.stdout.buffer.write(text.encode())


def _summary(
    options: Namespace, columns: dict[str, Floats], history: dict[str, Floats] | None, found: Design
) -> str:
    first = options.inputs[0]
    earlier = f", after {len(history[first])} already made" if history else ""
    meaning = MEANINGS["weighted" if options.weights else options.criterion]
    lines = [
        f"Chose {options.runs} of {len(columns[first])} candidates{earlier}, "
        f"over {', '.join(options.inputs)}.",
        f"{options.criterion}: the {meaning} is {found.value:.6g}, with inputs scaled to [0, 1].",
    ]
    if found.bound == found.value:
        lines.append("Proved: no design is better.")
    elif found.bound is not None:
        lines.append(f"Not proved in that time, but no design can beat {found.bound:.6g}.")
    for name in dict.fromkeys([*options.inputs, options.weights or first]):
        if np.ptp(np.r_[columns[name], (history or {}).get(name, [])]) == 0:
            lines.append(f"{name} is constant, so it plays no part.")
    for name, earlier_values in (history or {}).items():
        span, both = np.ptp(columns[name]), np.r_[columns[name], earlier_values]
        if np.ptp(both) > 1.5 * span > 0:
            lines.append(
                f"The history stretches {name} to {both.min():g} to {both.max():g}, so it counts "
                "for less among the candidates. Is that meant?"
            )
    return "\n".join(lines)
