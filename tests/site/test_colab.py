"""The wheel on the Python and library versions that Google Colab ships."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import yaml

from sources import ROOT, WHEEL

# The environment of tests/environments/colab.yml, which `make test` creates.
COLAB_PREFIX = Path(f"{sys.prefix}-colab")
IS_WINDOWS = os.name == "nt"


@pytest.fixture(scope="module")
def run_python(book, tmp_path_factory):
    """Runs Colab's Python, with the wheel installed over Colab's libraries."""
    directory = tmp_path_factory.mktemp("colab")
    base_python = COLAB_PREFIX / ("python.exe" if IS_WINDOWS else "bin/python")
    command = [base_python, "-m", "venv", "--system-site-packages", directory / "venv"]
    subprocess.run(command, check=True)
    python = directory / "venv" / ("Scripts" if IS_WINDOWS else "bin") / "python"

    def run(*arguments):
        environment = os.environ | {"MPLBACKEND": "agg", "PYTHONPATH": ""}
        result = subprocess.run(
            [python, *arguments], cwd=directory, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run("-m", "pip", "install", book / "downloads" / WHEEL)
    return run


def test_installing_upgrades_none_of_colabs_libraries(run_python):
    specification = yaml.safe_load((ROOT / "tests/environments/colab.yml").read_text())
    expected = {pin.replace(" ", "") for pin in specification["dependencies"][-1]["pip"]}
    assert run_python("--version").startswith("Python 3.13.")
    assert expected <= set(run_python("-m", "pip", "list", "--format=freeze").split())


def test_every_documented_example_gives_its_result(run_python):
    options = ["--quiet", "--doctest-modules", "--ignore-glob=*make_meshes.py"]  # it needs gmsh
    output = run_python("-m", "pytest", *options, "--pyargs", "figures_lib")
    assert " passed" in output


@pytest.mark.parametrize("name", ["04-sensor-placement", "06-filling-the-space"])
def test_a_notebook_prints_the_books_numbers(run_python, name, tmp_path):
    cells = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4).cells
    code_cells = [cell for cell in cells if cell.cell_type == "code"]
    script = tmp_path / "notebook.py"
    script.write_text("\n".join(cell.source for cell in code_cells), "utf-8")
    outputs = [output for cell in code_cells for output in cell.outputs]
    expected = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert run_python("-X", "utf8", script) == expected
