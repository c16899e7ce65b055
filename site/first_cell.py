# Set-up: this does nothing if the book's package, figures_lib, is installed and up to date.
import importlib.metadata
import subprocess
import sys

from packaging.version import Version

SITE = ""  # the address of the book's website
VERSION = ""
WHEEL = f"figures_lib-{VERSION}-py3-none-any.whl"

installed = next(iter(importlib.metadata.distributions(name="figures_lib")), None)
if installed is None or Version(installed.version) < Version(VERSION):
    pip = [sys.executable, "-m", "pip", "install", "--quiet"]
    if not SITE or subprocess.call([*pip, f"{SITE}/downloads/{WHEEL}"]) != 0:
        raise SystemExit(
            f"This notebook needs figures_lib {VERSION} or later. Download {WHEEL} from the book's "
            f"Set-up page, put it beside this notebook, run  %pip install ./{WHEEL}  in a new "
            "cell, and then restart the kernel."
        )
    if "figures_lib" in sys.modules:
        raise SystemExit("figures_lib was upgraded. Restart the kernel to load the new version.")
    importlib.invalidate_caches()
