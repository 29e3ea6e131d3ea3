"""The page and the metrics of the real daemon."""

import subprocess

import numpy as np

from tests.export.browser import expect
from tests.export.views import MARKUP
from tests.support.daemon import Daemon
from tests.support.events import START
from tests.support.servers import program, wait_for


def post_labelled(daemon, first, errors):
    numbers = range(first, first + len(errors))
    common = {"model": MARKUP, "region": MARKUP, "prediction": 0}
    predictions = [{"id": each, "time": START + 60 * each, **common} for each in numbers]
    labels = [
        {"id": each, "time": START + 60 * each + 1, "label": error}
        for each, error in zip(numbers, errors.tolist(), strict=True)
    ]
    daemon.post("predictions", predictions).raise_for_status()
    daemon.post("labels", labels).raise_for_status()


def test_from_an_empty_daemon_to_charts_and_on_to_its_end(page, tmp_path):
    random = np.random.default_rng(0)
    with Daemon(tmp_path, '[defaults]\nsegment_by = ["region"]') as daemon:
        page.goto(daemon.url)
        # The empty page's commands work as they stand.
        commands = page.locator("#empty pre").inner_text()
        program("curl")
        subprocess.run(
            ["sh", "-ec", commands], check=True, capture_output=True, env=daemon.env | {"no_proxy": "*"}
        )
        expect(page.locator("#warming")).to_contain_text("1 label scored")

        for first in 100, 600:
            post_labelled(daemon, first, random.normal(size=500))
            wait_for(lambda count=first // 500: len(charted_times(daemon)) > count, "a sample")
        daemon.post("predictions", {"id": "bad", "prediction": MARKUP})
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("canvas")).to_have_count(5)
        expect(page.locator("#segments")).to_contain_text(MARKUP)
        expect(page.locator("#rejected")).to_contain_text("<img src=x")

        scrape = daemon.scrape()
        [coverage] = scrape.values("coverage_ratio", model=MARKUP, segment="", interval="adaptive")
        expect(page.locator("#tiles")).to_contain_text(f"Adaptive coverage{coverage:.1%}")
        assert scrape.total("predictions_total") == 1002
        subprocess.run([program("promtool"), "check", "metrics"], input=scrape.text.encode(), check=True)

        daemon.stop()
        expect(page.locator("h1")).to_have_text("The monitor is unreachable")
        daemon.start()
        assert len(charted_times(daemon)) >= 2
        expect(page.locator("#unreachable")).to_have_count(0)


def charted_times(daemon):
    return daemon.http.get("/v1/page", params={"model": MARKUP}).json()["details"][0]["series"]["time"]
