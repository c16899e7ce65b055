"""Keep names readable on a terminal whose encoding lacks their characters."""

import codecs
import re
import sys
import unicodedata
from io import TextIOWrapper

ERROR_HANDLER = "figures_lib.transliterate"
GREEK_LETTER = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (?:FINAL )?(\w+)")
SYMBOLS = {"±": "+/-", "−": "-", "°": "deg"}


def configure_terminal() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors=ERROR_HANDLER)


def _transliterate(error: UnicodeError) -> tuple[str, int]:
    """A codec error handler: τ₁ becomes tau1."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    characters = unicodedata.normalize("NFKD", error.object[error.start : error.end])
    return "".join(map(_spell_character, characters)), error.end


def _spell_character(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    if letter := GREEK_LETTER.fullmatch(unicodedata.name(character, "")):
        name = letter[2].lower().replace("lamda", "lambda")  # Unicode's spelling
        return name.capitalize() if letter[1] == "CAPITAL" else name
    return SYMBOLS.get(character) or character.encode("ascii", "namereplace").decode()


codecs.register_error(ERROR_HANDLER, _transliterate)
