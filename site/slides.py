"""Make the lecture decks.

A deck holds no code and no result of its own. It names what it wants from its chapter, and gets it
as the site's build computed it. course/adapt.qmd lists the forms.
"""

import re
import shutil
import subprocess
from pathlib import Path

import nbformat

from results import frozen
from sources import CELL, INLINE, ROOT, Cell, chapter_number, notebook_path

COURSE = ROOT / "course"
DECKS = sorted((COURSE / "slides").glob("*.md"))
BORROWED = re.compile(r"(?m)^!\[\]\((?P<kind>fig|eq|printed-fig|code)-(?P<name>[\w-]+)\)$")
VALUE = re.compile(r"`\{chapter\} (?P<part>[^`]+)`")
LIBRARIES = {
    "reveal": ["reveal.js/dist/reveal.css", "reveal.js/dist/reveal.js", "reveal.js/LICENSE"],
    "reveal/notes": ["reveal.js/dist/plugin/notes.js"],
}


class Chapter:
    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self.folder, self.text = path, folder, path.read_text("utf-8")
        self.cells = [Cell.parse(match) for match in CELL.finditer(self.text)]
        self.cells = [cell for cell in self.cells if not cell.is_claim]
        notebook = nbformat.read(notebook_path(path), as_version=4)
        self.values = list(
            zip(INLINE.findall(self.text), notebook.metadata.inline_values, strict=True)
        )
        self.outputs = {c.source: c.outputs for c in notebook.cells if c.cell_type == "code"}

    def value(self, match: re.Match[str]) -> str:
        exact = {value for expression, value in self.values if expression == match["part"]}
        found = exact or {value for expression, value in self.values if match["part"] in expression}
        return self._only(sorted(found), f"inline expression with {match['part']!r}")

    def borrow(self, match: re.Match[str]) -> str:
        kind, name = match["kind"], match["name"]
        if kind == "eq":
            pattern = rf"(?m)^\$\$\n((?:(?!\$\$).*\n)+)\$\$ \{{#eq-{name}\}}"
            equation = self._only(re.findall(pattern, self.text), match[0])
            return f"$$\n{equation.rstrip().rstrip(',.;')}\n$$"  # its sentence stays behind
        if kind == "code":
            pattern = rf"(?m)^def {name}\(.*\n(?:[ )].*\n|\n(?= ))*"
            found = re.findall(pattern, "".join(f"{cell.code}\n\n" for cell in self.cells))
            return f"```python\n{self._only(found[:1], match[0])}```"
        labels = [cell.options.get("label") for cell in self.cells]
        self._only([label for label in labels if label == f"fig-{name}"], match[0])
        index = labels.index(f"fig-{name}")
        if kind == "printed-fig":
            printed = "".join(each.text for each in self.outputs[self.cells[index - 1].code])
            return f"```{{.printed}}\n{printed}```"
        picture = shutil.copy(
            frozen(self.path) / "figure-html" / f"fig-{name}-output-1.svg",
            self.folder / "figures" / f"{name}.svg",
        )
        alt = self.cells[index].options["fig-alt"].replace("\\", "").replace('"', '\\"')
        return f'![](figures/{Path(picture).name}){{.figure alt="{alt}"}}'

    def _only(self, found: list[str], wanted: str) -> str:
        if len(found) != 1:
            raise SystemExit(f"the deck for {self.path.name} needs one {wanted}, not {len(found)}")
        return found[0]


def write_deck(deck: Path, folder: Path) -> None:
    chapter = Chapter(ROOT / "chapters" / f"{deck.stem}.qmd", folder)
    text = VALUE.sub(chapter.value, BORROWED.sub(chapter.borrow, deck.read_text("utf-8")))
    title = re.sub(r"^# | \{.*", "", chapter.text.partition("\n")[0])
    options = [
        *("--from=markdown", "--to=revealjs", "--slide-level=2", "--katex", "--fail-if-warnings"),
        f"--template={COURSE / 'deck.html'}",
        f"--metadata=title:{title}",
        f"--metadata=chapter:{chapter_number(chapter.path)}",
        f"--output={folder / deck.stem}.html",
    ]
    subprocess.run(["pandoc", *options], input=text, encoding="utf-8", check=True)


def write_slides(folder: Path, decks: list[Path]) -> None:
    """The folder holds all that its decks need, so that it works offline by itself."""
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    for name in ("katex", "fonts"):
        shutil.copytree(
            ROOT / "site" / "assets" / name, folder / "assets" / name, dirs_exist_ok=True
        )
    for name, files in LIBRARIES.items():
        (folder / "assets" / name).mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy(ROOT / "site" / "node_modules" / file, folder / "assets" / name)
    for style in (COURSE / "deck.css", ROOT / "site" / "fonts.css", ROOT / "site" / "icon.svg"):
        shutil.copy(style, folder)
    for deck in decks:
        write_deck(deck, folder)
