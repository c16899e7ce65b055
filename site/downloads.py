"""The downloads: each notebook, the wheel, a zip of both, and the assignments."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from zipfile import ZIP_DEFLATED, ZipFile

import nbformat

import assignments
from sources import CHAPTERS, ROOT, WHEEL, notebook_path

BUNDLE = "where-to-measure-next"
README = """Where to Measure Next: the notebooks

In this folder, with conda, mamba or micromamba:

    conda env create -f environment.yml
    conda activate where-to-measure-next
    jupyter lab

Or with pip, in Python 3.13 or later:

    python -m pip install jupyterlab ./{wheel}
    jupyter lab
"""


def write_notebooks(folder: Path, address: str) -> None:
    """Copy the notebooks, telling each first cell the site's address, if that is known."""
    if address and urlsplit(address).scheme not in ("http", "https"):
        raise SystemExit(f"SITE_URL must start with https:// or http://, but it is {address!r}")
    for source in map(notebook_path, CHAPTERS):
        notebook = nbformat.read(source, as_version=4)
        first = next(cell for cell in notebook.cells if cell.cell_type == "code")
        first.source = first.source.replace(
            'SITE = ""', f"SITE = {json.dumps(address.rstrip('/'))}"
        )
        nbformat.write(notebook, folder / source.name)


def write_wheel(folder: Path) -> None:
    # Going through a source archive keeps the leftovers of earlier builds out of the wheel.
    with TemporaryDirectory() as built:
        command = [sys.executable, "-m", "build", "--no-isolation", "--quiet", "--outdir", built]
        subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        shutil.copy(Path(built, WHEEL), folder)


def write_downloads(folder: Path, address: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    write_notebooks(folder, address)
    write_wheel(folder)
    files = [*sorted(folder.iterdir()), ROOT / "LICENSE", ROOT / "LICENSE-TEXT.md"]
    environment = (ROOT / "site" / "reader-environment.yml").read_text("utf-8")
    with ZipFile(folder / f"{BUNDLE}.zip", "w", ZIP_DEFLATED) as bundle:
        for file in files:
            bundle.write(file, f"{BUNDLE}/{file.name}")
        for name, text in {"environment.yml": environment, "README.txt": README}.items():
            bundle.writestr(f"{BUNDLE}/{name}", text.format(wheel=WHEEL))
    with TemporaryDirectory() as course:
        assignments.build(Path(course))
        shutil.make_archive(str(folder / "assignments"), "zip", Path(course, "release"))
