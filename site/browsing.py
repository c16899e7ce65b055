"""Serve a folder on loopback under a sub-path, as GitHub Pages does, and open it in Firefox."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from selenium import webdriver

SUB_PATH = "/some/book"
# The environment of tests/environments/browser.yml, which `make test` creates.
BROWSER_PREFIX = Path(f"{sys.prefix}-browser")
# In search order: bin/firefox is a wrapper script, which geckodriver rejects.
PROGRAM_DIRECTORIES = [
    "bin/FirefoxApp",  # Linux
    "bin/FirefoxApp/Contents/MacOS",
    "bin",
    "Library/bin",  # Windows
    "Scripts",
]


class Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        inside = path.startswith(f"{SUB_PATH}/")
        return super().translate_path(path.removeprefix(SUB_PATH) if inside else "/outside")

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def serve(folder: Path) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{SUB_PATH}"
        server.shutdown()


class Browser(webdriver.Firefox):
    def visit(self, address: str, width: int = 1400, height: int = 900) -> None:
        size = {"width": width, "height": height}
        self.browsing_context.set_viewport(context=self.current_window_handle, viewport=size)
        self.get(address)


def find_program(name: str) -> str:
    search_path = os.pathsep.join(str(BROWSER_PREFIX / part) for part in PROGRAM_DIRECTORIES)
    program = shutil.which(name, path=search_path)
    if program is None:
        raise FileNotFoundError(f"{name} is not in {BROWSER_PREFIX}; `make test` installs it")
    return program


def open_browser() -> Browser:
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.enable_bidi = True
    options.binary_location = find_program("firefox")
    libraries = {"LD_LIBRARY_PATH": str(BROWSER_PREFIX / "lib")}  # where Firefox finds GTK
    service = webdriver.FirefoxService(find_program("geckodriver"), env=os.environ | libraries)
    return Browser(options, service)
