import re
import tomllib

import pytest

from monitor.config.load import parse_settings
from tests.config import reference
from tests.support.shared import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def test_the_settings_reference_matches_the_code():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"


def test_the_examples_of_whole_files_are_valid():
    pages = [ROOT / "README.md", reference.PAGE]
    examples = [
        text for page in pages for text in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    assert [parse_settings(tomllib.loads(text)) for text in examples]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings], (
                link
            )
