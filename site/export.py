"""Make each chapter's notebook: ``python site/export.py [chapters/04-sensor-placement.qmd ...]``.

Executing a chapter and laying out its notebook are separate steps, so that the tests can check
a notebook against its chapter without executing it again.
"""

import re
import sys
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import explorable
from prose import MARKER, WORK_SPACE, to_notebook_markdown
from sources import CELL, CHAPTERS, INLINE, VERSION, Cell, chapter_number, notebook_path

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
NEW_CELL = f"{MARKER}new"
FIRST_CELL = Path(__file__).with_name("first_cell.py").read_text("utf-8").strip()
NOTE = (
    "*From the book* Where to Measure Next. *Run the cells in order, then change them. The numbers "
    "in the text are those of the book's own run, and will not follow your changes. Text and "
    "figures: CC BY 4.0. Code: MIT licence.*"
)


def execute(text: str) -> tuple[list[str], list[list[NotebookNode]]]:
    """The value of each inline expression, and the outputs of each cell."""
    steps = list(re.finditer(f"{CELL.pattern}|{INLINE.pattern}", text, re.M))
    run = new_notebook(
        cells=[new_code_cell(s["code"] or f"print({s['expression']}, end='')") for s in steps]
    )
    with TemporaryDirectory() as empty:
        client = NotebookClient(run, kernel_name="python3", coalesce_streams=True)
        client.execute(cwd=empty)
    results = [(step, cell.outputs) for step, cell in zip(steps, run.cells, strict=True)]
    values = [outputs[0].text for step, outputs in results if step["expression"]]
    return values, [outputs for step, outputs in results if step["code"]]


def fill_in(text: str, values: list[str]) -> str:
    if len(values) != len(INLINE.findall(text)):
        raise ValueError("the chapter's inline expressions have changed: run `make notebooks`")
    remaining = iter(values)
    return INLINE.sub(lambda _: next(remaining), text)


def lay_out(
    chapter: Path, values: list[str], outputs: list[list[NotebookNode]] | None = None
) -> NotebookNode:
    cells: list[Cell] = []

    def set_aside(match: re.Match[str]) -> str:
        cells.append(cell := Cell.parse(match))
        marker = "" if cell.is_claim else f"\n{MARKER}{len(cells) - 1}\n"
        if caption := cell.options.get("fig-cap"):
            return f"{marker}\n**@{cell.options['label']}.** {caption}\n\n{NEW_CELL}\n"
        return marker

    text = CELL.sub(set_aside, fill_in(chapter.read_text("utf-8"), values))
    title, _, body = to_notebook_markdown(text, chapter_number(chapter)).partition("\n")
    laid_out = [
        new_markdown_cell(f"{title}\n\n{NOTE}"),
        new_code_cell(FIRST_CELL.replace('VERSION = ""', f'VERSION = "{VERSION}"')),
    ]
    # A new cell starts at each marker and at each heading.
    for piece in filter(None, re.split(rf"(?m)\s*^({MARKER}\w+)$\s*|\s+^(?=###? )", body.strip())):
        if piece == NEW_CELL:
            continue
        if piece == WORK_SPACE:
            laid_out.append(new_code_cell("# Your work. The solution is at the end."))
        elif piece.startswith(MARKER):
            index = int(piece.removeprefix(MARKER))
            laid_out.append(new_code_cell(cells[index].code))
            laid_out[-1].outputs = outputs[index] if outputs else []
            if cells[index].options.get("code-fold"):
                laid_out[-1].metadata.jupyter = {"source_hidden": True}
        else:
            laid_out.append(new_markdown_cell(piece))
    number_cells(laid_out)
    metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}, "inline_values": values}
    notebook: NotebookNode = new_notebook(cells=laid_out, metadata=metadata)
    return notebook


def attach_stills(notebook: NotebookNode) -> None:
    for cell in notebook.cells:
        for name in re.findall(r"\(attachment:([\w-]+)\.png\)", cell.source):
            picture = BytesIO()
            explorable.still(explorable.load(name)).savefig(picture, format="png", dpi=100)
            encoded = b64encode(picture.getvalue()).decode()
            cell.setdefault("attachments", {})[f"{name}.png"] = {"image/png": encoded}


def number_cells(cells: list[NotebookNode]) -> None:
    """Fixed ids and counts keep an unchanged notebook the same, byte for byte."""
    for position, cell in enumerate(cells):
        cell.id = f"cell-{position}"
    for count, cell in enumerate((cell for cell in cells if cell.cell_type == "code"), start=1):
        cell.execution_count = count
        for output in cell.outputs:
            if output.output_type == "execute_result":
                output.execution_count = count


if __name__ == "__main__":
    for chapter in [Path(name) for name in sys.argv[1:]] or CHAPTERS:
        notebook = lay_out(chapter, *execute(chapter.read_text("utf-8")))
        attach_stills(notebook)
        nbformat.write(notebook, notebook_path(chapter))
        print(f"Wrote {notebook_path(chapter).name}")
