"""What a reader downloads, tried outside the checkout and in a new environment."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from zipfile import ZipFile

import nbformat
import pytest
import yaml
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from downloads import BUNDLE, write_notebooks
from sources import CHAPTERS, ROOT, WHEEL, notebook_path

NOTEBOOKS = [notebook_path(chapter).name for chapter in CHAPTERS]


def printed(notebook):
    return [
        "".join(output.text for output in cell.outputs if output.get("name") == "stdout")
        for cell in notebook.cells[2:]
        if cell.cell_type == "code"
    ]


@pytest.fixture
def run_as_reader(tmp_path, monkeypatch):
    """Runs a notebook from an empty folder, in a virtual environment that has only a kernel."""
    builder = venv.EnvBuilder(with_pip=True, symlinks=os.name != "nt")
    builder.create(tmp_path / "venv")
    python = builder.ensure_directories(tmp_path / "venv").env_exec_cmd
    subprocess.run([python, "-m", "pip", "install", "--quiet", "ipykernel"], check=True)
    kernel = [python, "-m", "ipykernel", "install", "--name", "reader", "--prefix", tmp_path]
    subprocess.run(kernel, check=True)
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "share" / "jupyter"))
    (tmp_path / "empty").mkdir()

    def run(path):
        notebook = nbformat.read(path, as_version=4)
        return NotebookClient(notebook, kernel_name="reader").execute(cwd=tmp_path / "empty")

    return run


def write_old_wheel(path):
    """An empty package with the name and version of an earlier release."""
    with ZipFile(path, "w") as wheel:
        wheel.writestr("figures_lib/__init__.py", "")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: figures_lib\nVersion: 0.1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "figures_lib/__init__.py,,\n",
        }.items():
            wheel.writestr(f"figures_lib-0.1.0.dist-info/{name}", text)


def test_the_first_cell_installs_or_upgrades_or_says_how(book, scratch_site, run_as_reader):
    folder, address = scratch_site
    advice = re.escape(f"%pip install ./{WHEEL}")
    for wheel_is_missing_from in ("", address):
        write_notebooks(folder, wheel_is_missing_from)
        with pytest.raises(CellExecutionError) as failure:
            run_as_reader(folder / NOTEBOOKS[0])
        assert re.search(advice, failure.value.evalue)

    # An older release is not enough: the cell says so, or upgrades it if it can.
    write_old_wheel(old_wheel := folder / "figures_lib-0.1.0-py3-none-any.whl")
    cell = nbformat.v4.new_code_cell(f"%pip install --quiet '{old_wheel}'\nimport figures_lib")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), folder / "old.ipynb")
    run_as_reader(folder / "old.ipynb")
    with pytest.raises(CellExecutionError) as failure:
        run_as_reader(folder / NOTEBOOKS[0])
    assert re.search(advice, failure.value.evalue)

    (folder / "downloads").mkdir()
    shutil.copy(book / "downloads" / WHEEL, folder / "downloads")
    write_notebooks(folder, f"{address}/")
    name = "04-sensor-placement.ipynb"
    ran = run_as_reader(folder / name)
    assert printed(ran) == printed(nbformat.read(folder / name, as_version=4))

    # nbval runs the rest. Only a new environment can show an undeclared dependency.
    notebooks = [nbformat.read(folder / name, as_version=4) for name in NOTEBOOKS]
    code = "\n".join(c.source for each in notebooks for c in each.cells if c.cell_type == "code")
    imports = set(re.findall(r"(?m)^(?:from [\w.]+ )?import [\w., ]+$", code))
    lazy = "import pandas, openpyxl, ftfy, filelock, tqdm, figures_lib.lab.cli"
    cell = nbformat.v4.new_code_cell("\n".join([*sorted(imports), lazy]))
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), folder / "imports.ipynb")
    run_as_reader(folder / "imports.ipynb")


def test_the_address_stays_text_in_the_first_cell(tmp_path):
    address = 'https://example.org/a"b\\c'
    write_notebooks(tmp_path, address)
    variables = {}
    exec(nbformat.read(tmp_path / NOTEBOOKS[0], as_version=4).cells[1].source, variables)
    assert variables["SITE"] == address
    with pytest.raises(SystemExit, match="SITE_URL must start with"):
        write_notebooks(tmp_path, "example.org/book")


def test_the_zip_holds_all_that_a_reader_needs(book):
    with ZipFile(book / "downloads" / f"{BUNDLE}.zip") as bundle:
        for name in [*NOTEBOOKS, WHEEL]:
            assert bundle.read(f"{BUNDLE}/{name}") == (book / "downloads" / name).read_bytes()
        environment = yaml.safe_load(bundle.read(f"{BUNDLE}/environment.yml"))
    assert f"./{WHEEL}" in environment["dependencies"][-1]["pip"]


def test_the_package_installs_from_a_git_url(tmp_path):
    copy, target = tmp_path / "repository", tmp_path / "installed"
    for folder in ("figures_lib", "data", "meshes"):
        shutil.copytree(ROOT / folder, copy / folder)
    for name in ("pyproject.toml", "LICENSE", ".gitignore", ".gitattributes"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        subprocess.run([*git, *step], cwd=copy, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, f"git+{copy.as_uri()}"], check=True)
    shutil.rmtree(copy / "meshes")

    script = (
        "import json, figures_lib as f, figures_lib.plots, figures_lib.meshes, figures_lib.data;"
        "from figures_lib.problems.datasets import pontius; f.plots.use_style();"
        "print(json.dumps([f.Beam().sensitivity(100)[0, 0], len(pontius()[0]),"
        "[each.__file__ for each in (f, f.meshes, f.data)]]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=target)
    tip, readings, files = json.loads(output)
    assert (tip, readings) == (pytest.approx(-0.49951, rel=3e-4), 40)
    assert all(file.startswith(str(target)) for file in files)
