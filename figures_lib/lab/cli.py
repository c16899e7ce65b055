"""The ``figures-lib`` command."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence

from .._checks import Untrustworthy
from . import adaptive, fill
from .terminal import configure_terminal


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("figures-lib", description="Choose what to measure next.")
    commands = parser.add_subparsers(required=True, dest="command")
    for name, add_arguments, summary in [
        ("fill", fill.add_arguments, "choose well-spread runs from a table of candidates"),
        ("next", adaptive.add_next_arguments, "print the estimates and the next setting"),
        ("serve", adaptive.add_serve_arguments, "answer an instrument program over TCP"),
    ]:
        add_arguments(commands.add_parser(name, help=summary, description=summary))
    configure_terminal()
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (ValueError, OSError, Untrustworthy) as error:
        print(f"figures-lib {options.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
