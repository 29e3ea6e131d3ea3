"""Every Python example in the README and the docs runs: a page's blocks in order, as one program.

Each page runs in an empty folder. The addresses that it names are pointed at a real daemon and broker.
"""

import re
import subprocess
import sys
import textwrap

import pytest

from tests.support.daemon import Daemon
from tests.support.shared import ROOT

BLOCK = re.compile(r"^ *```(?:python|py)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
MONITOR, BROKER = "http://127.0.0.1:9655", "127.0.0.1:9092"
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if BLOCK.search(page.read_text())
]


def program(page):
    """The page's code, each line at its number in the page."""
    text, code = page.read_text(), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + textwrap.dedent(block[1])
    return code


def promised(code):
    """What `print(...)  # text` says will be printed."""
    return re.findall(r"^\s*print\(.*\)  # (.+)$", code, re.MULTILINE)


def test_the_python_page_is_among_those_found():
    assert ROOT / "docs/python.md" in PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, request):
    code = program(page)
    if MONITOR in code:
        daemon = Daemon(tmp_path / "daemon")
        request.addfinalizer(daemon.kill)
        code = code.replace(MONITOR, daemon.start().url)
    if BROKER in code:
        code = code.replace(BROKER, request.getfixturevalue("broker").address)
    (tmp_path / page.name).write_text(code)
    done = subprocess.run([sys.executable, page.name], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if promised(code):
        assert done.stdout.splitlines() == promised(code)
