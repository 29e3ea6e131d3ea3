"""Users' text, made fit to show."""

import os
from pathlib import Path


def escaped(text: str) -> str:
    """Text that cannot steer a terminal, and hides nothing: a no-break space shows as \\xa0."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def file_name(path: Path | str) -> str:
    """A file's name need not be text."""
    return os.fsencode(path).decode(errors="replace")
