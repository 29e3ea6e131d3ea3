import pytest

from tests.export.browser import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a breach of the page's policy, or a request to anywhere else."""
    page = browser.new_page(timezone_id="UTC", viewport={"width": 1280, "height": 900})
    page.set_default_timeout(60_000)
    page.faults, page.requests = [], []
    page.on("pageerror", lambda error: page.faults.append(error.stack))

    def note_error(line):
        if line.type == "error" and "Failed to load" not in line.text:  # that is a daemon which has gone
            page.faults.append(line.text)

    page.on("console", note_error)
    page.on("request", lambda request: page.requests.append(request.url))
    yield page
    home = page.url.partition("#")[0]
    page.close()
    assert page.faults == []
    assert [url for url in page.requests if not url.startswith(home)] == []
