import ast
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import resolve_name
from inspect import isroutine
from pathlib import Path

import pytest

import figures_lib
import reference
from figures_lib import plots


def test_importing_loads_no_heavy_library():
    script = "import sys, figures_lib; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "figures_lib" in loaded
    assert not {"matplotlib", "pandas", "skfem"} & set(loaded)


@pytest.mark.parametrize("file", ["environment.yml", "site/reader-environment.yml"])
def test_the_environments_use_the_declared_python(file):
    version = (ROOT.parent / ".python-version").read_text().strip()
    assert f"- python >={version}," in (ROOT.parent / file).read_text()


def test_every_public_name_can_be_found():
    for name in figures_lib.__all__:
        assert name in dir(figures_lib)
        assert getattr(figures_lib, name).__name__ == name
    with pytest.raises(AttributeError, match="Girder"):
        _ = figures_lib.Girder


LAYERS = [
    "files",
    "_checks",
    "tables",
    "inference",
    "information",
    "design",
    "sequential",
    "problems",
    "plots",
    "lab",
]
ROOT = Path(figures_lib.__file__).parent


def layers_imported(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = "." * getattr(node, "level", 0) + (getattr(node, "module", "") or "")
            prefix = f"{resolve_name(base, package)}." if base else ""
            names = [f"{prefix}{alias.name}".split(".") for alias in node.names]
            yield from ([*name, ""][1] for name in names if name[0] == "figures_lib")


def test_imports_point_only_downward():
    assert list(layers_imported("from ..lab import log", "figures_lib.design")) == ["lab"]
    for layer in LAYERS:
        below = set(LAYERS[: LAYERS.index(layer) + 1])
        for file in [*ROOT.glob(f"{layer}/**/*.py"), *ROOT.glob(f"{layer}.py")]:
            package = ".".join(file.parent.relative_to(ROOT.parent).parts)
            assert set(layers_imported(file.read_text("utf-8"), package)) <= below, file
    assert {folder.parent.name for folder in ROOT.glob("*/__init__.py")} <= set(LAYERS)


@pytest.mark.parametrize("name", reference.NAMES)
def test_every_public_call_names_its_chapter_and_has_an_example(name):
    module, _, last = f"figures_lib.{name}".rpartition(".")
    entry = getattr(import_module(module), last)
    members = {k: v for k, v in vars(entry).items() if isroutine(v) and not k.startswith("_")}
    calls = [getattr(entry, member) for member in members]
    is_made_by_users = name not in [*reference.RESULTS, "Surprise", "Untrustworthy"]
    for call in calls + [entry] * is_made_by_users:
        assert re.search(r"See\s+chapters?\s+\d", call.__doc__), call
        assert ">>>" in call.__doc__, call


def test_the_reference_has_every_public_name():
    drawing = [f"plots.{name}" for name in plots.__all__ if callable(getattr(plots, name))]
    assert {*figures_lib.__all__, *drawing} <= set(reference.NAMES)
