"""The page and the report in Chromium."""

import pytest
from msgspec.structs import replace

from monitor.export.page import report_html
from monitor.views.calibration import ClassView, Coverage
from monitor.views.snapshot import IntakeView, Note, Rejection, SourceView
from tests.export.browser import TOKEN, Site, expect
from tests.export.views import (
    MARKUP,
    NOW,
    broken,
    daemon,
    delivery_model,
    everything,
    history_of,
    model,
    shard,
    stream,
    target,
)

DAY = 86400


@pytest.fixture
def site():
    with Site() as server:
        yield server


def show(page, site, view):
    site.view, site.histories = view, [history_of(each.snapshot) for each in view.shards]
    page.goto(site.url)
    page.wait_for_selector("#content")


def show_report(page, folder, snapshot, episodes=(), title="flights.csv", step=DAY, timed=True):
    path = folder / "report.html"
    path.write_text(
        report_html(snapshot, history_of(snapshot, 71, step), episodes, title, timed=timed), "utf-8"
    )
    page.goto(path.as_uri())


def pixels_of(page, chart, tone):
    """How many pixels of a chart have exactly this colour of the theme."""
    return page.locator(f"#{chart}-plot canvas").evaluate(
        """(canvas, tone) => {
            const hex = getComputedStyle(canvas).getPropertyValue(`--${tone}`).trim();
            const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const near = (at) => wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 9);
            return data.filter((alpha, at) => at % 4 === 3 && alpha > 0 && near(at - 3)).length;
        }""",
        tone,
    )


def test_the_first_screen_says_which_model_when_how_badly_and_what_to_do(page, site):
    show(page, site, daemon(shard(model("a fine one"), delivery_model(), firing=(broken("delivery"),))))
    expect(page.locator("h1")).to_have_text("Paging for delivery")
    callout = page.locator("#active")
    expect(callout).to_be_in_viewport(ratio=1)
    for phrase in "14 Nov 2023, 21:58", "now covers 61%", "conformal-monitor rebaseline delivery":
        expect(callout).to_contain_text(phrase)
    expect(page.locator("canvas")).to_have_count(5)
    for tone in "adaptive", "served", "frozen", "ok-shade", "page-shade":
        assert pixels_of(page, "coverage", tone) > 500, tone
    expect(page.locator("#versions tbody tr").first).to_contain_text(["84.0%"])

    page.get_by_role("link", name="a fine one").click()
    expect(page.locator("h2")).to_have_text("a fine one")
    assert pixels_of(page, "coverage", "page-shade") == pixels_of(page, "coverage", "served") == 0


def test_a_lesser_episode_opens_to_its_next_step(page, site):
    widened = broken("eta", alert="IntervalsWidened", severity="warning", start=NOW)
    show(page, site, daemon(shard(model("eta"), firing=(broken("eta"), widened))))
    expect(page.locator("#active strong")).to_have_text(["ExchangeabilityBroken", "IntervalsWidened"])
    page.get_by_role("button", name="More").click()
    expect(page.locator("#active")).to_contain_text("To accept the new width")


def marked_up():
    classes = (ClassView(MARKUP, Coverage(10, 9, 0.9), None),)
    version = replace(delivery_model().versions[0], name=MARKUP)
    streams = stream("", (target(classes=classes),), sets=True), stream(MARKUP)
    texts = dict.fromkeys(("model", "message", "excerpt", "origin"), MARKUP)
    return shard(
        model(MARKUP, *streams, source=MARKUP, versions=(version,), sample_ids=(MARKUP,)),
        model("plain"),
        name=MARKUP,
        firing=(broken(MARKUP, alert="JoinFailing", segment=MARKUP, summary=MARKUP, moved=(MARKUP,)),),
        rejected={("label", "malformed"): 1},
        rejections=(Rejection(time=NOW, kind="label", reason="malformed", **texts),),
        notes=(Note(time=NOW, model=MARKUP, action="rebaseline", text=MARKUP),),
    )


@pytest.mark.parametrize("kind", ["page", "report"])
def test_names_that_hold_markup_stay_text(page, site, tmp_path, kind):
    if kind == "page":
        show(page, site, daemon(marked_up()))
    else:
        show_report(page, tmp_path, marked_up().snapshot, title=MARKUP)
        assert page.title().startswith(MARKUP)
    page.get_by_role("link", name="plain").click()
    expect(page.locator("h2")).to_have_text("plain")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h2")).to_have_text(MARKUP)
    for card in "active", "episodes", "segments", "classes", "versions", "join", "notes", "rejected":
        expect(page.locator(f"#{card}")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert page.evaluate("window.injected") is None


def test_the_policy_refuses_a_script_that_is_not_the_pages_own(page, site):
    show(page, site, everything())
    with pytest.raises(Exception, match=r"Trusted|Content Security Policy"):
        page.add_script_tag(content="window.injected = 1")
    assert page.evaluate("window.injected") is None
    page.faults.clear()


def test_it_refreshes_and_does_not_stay_green_when_the_daemon_goes(page, site):
    healthy = daemon(shard(model("a"), model("b")))
    show(page, site, healthy)
    expect(page.locator("h1")).to_have_text("No alerts on 2 models")

    site.view = None
    expect(page.locator("h1")).to_have_text("The monitor is unreachable")
    expect(page).to_have_title("Monitor unreachable · conformal-monitor")
    expect(page.locator(".ok:visible")).to_have_count(0)

    site.view = daemon(shard(model("a"), model("b"), firing=(broken("b"),)))
    expect(page.locator("h1")).to_have_text("Paging for b")
    expect(page.locator("h2")).to_have_text("b")


def test_an_upgraded_daemon_reloads_the_page(page, site):
    show(page, site, daemon(shard(model("a"))))
    with page.expect_event("load"):
        site.view = replace(site.view, version="2.0.0")
    expect(page.locator("#health")).to_contain_text("version 2.0.0")


def test_a_daemon_that_hangs_is_unreachable_too(page, site):
    show(page, site, daemon(shard(model("a"))))
    page.route("**/v1/page*", lambda route: None)
    expect(page.locator("#unreachable")).to_contain_text("It does not answer")


def test_a_class_that_overall_coverage_hides_is_on_the_first_screen(page, site):
    show(page, site, daemon(everything().shards[1]))
    expect(page.locator("#tiles")).to_contain_text("Worst class8.0%dog")
    expect(page.locator("#tiles")).to_be_in_viewport()


def test_a_blind_daemon_is_not_green(page, site):
    show(page, site, daemon(replace(shard(model("a")), intake=IntakeView(broker_up=False))))
    expect(page.locator("h1")).to_have_text("The monitor needs attention")
    expect(page.locator("#health")).to_contain_text("Kafka is down")


def test_the_token_shows_records_and_the_ids_of_a_failing_join(page, site):
    failing = replace(everything().shards[0], firing=(broken("delivery", alert="JoinFailing"),))
    show(page, site, daemon(failing))
    assert "order-" not in page.locator("main").inner_text()
    page.locator("#join").get_by_role("button", name="Enter token").click()
    for token, shown in ("wrong", "That token was refused"), (TOKEN, '"ORDER_17"'):
        page.get_by_label("Bearer token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(shown)
    expect(page.locator("#join")).to_contain_text('"order-17"')
    expect(page.locator("#rejected")).to_contain_text('{"id": "order-9"')
    assert not any(TOKEN in url for url in page.requests)


def test_ids_show_before_any_alert_when_no_label_has_matched(page, site):
    source = SourceView(name="default", labels={}, waiting=40)
    show(page, site, daemon(shard(model("eta"), sources=(source,))))
    expect(page.locator("#join .samples")).to_be_visible()


def test_an_empty_daemon_says_how_to_send_an_event(page, site):
    show(page, site, daemon(shard()))
    expect(page.locator("#empty")).to_contain_text(f"curl {site.url}v1/predictions")
    show(page, site, daemon(replace(shard(), intake=IntakeView(broker_up=True))))
    expect(page.locator("#empty")).to_contain_text("predictions topic")
    show(page, site, daemon())
    expect(page.locator("h1")).to_have_text("Standing by")


def test_a_thousand_models_can_be_filtered_and_a_refresh_keeps_the_filter(page, site):
    models = [model(f"model-{number}") for number in range(1000)]
    show(page, site, daemon(shard(*models, firing=(broken("model-777"),))))
    rows = page.locator("#fleet tbody tr")
    expect(rows.first).to_contain_text("model-777")
    page.get_by_role("searchbox").press_sequentially("L-42")
    site.view = daemon(shard(*models))
    expect(page.locator("h1")).to_have_text("No alerts on 1,000 models")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.get_by_role("button", name="Show all 11").click()
    expect(rows).to_have_count(11)


def test_dragging_on_one_chart_zooms_them_all(page, tmp_path):
    show_report(page, tmp_path, shard(model("eta")).snapshot)
    spans = "[...plots.values()].map(({ scales: { x } }) => Math.round((x.max - x.min) / 86400))"
    area = page.locator("#coverage-plot .u-over")
    box = area.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.2, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.7, box["y"] + 50, steps=4)
    page.mouse.up()
    assert page.evaluate(spans) == [35] * 5
    page.get_by_role("button", name="7d").click()
    assert page.evaluate(spans) == [7] * 5
    area.dblclick()
    assert page.evaluate(spans) == [70] * 5


def test_it_follows_the_systems_theme_and_fits_a_phone(page, site):
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, site, everything())
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("button", name="Light").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    assert pixels_of(page, "coverage", "adaptive") > 100


def test_the_report_says_how_often_it_would_have_paged(page, tmp_path):
    def episode(days_ago, **changes):
        start = NOW - days_ago * DAY
        return broken("eta", **({"start": start, "end": start + 7 * DAY} | changes))

    warning = {"severity": "warning", "paged": None}
    events = [episode(60, end=None, **warning), episode(60), episode(30), episode(20, **warning)]
    show_report(page, tmp_path, shard(model("eta")).snapshot, events)
    expect(page.locator("h1")).to_have_text("You would have been paged twice in 10 weeks")
    expect(page.locator(".lead")).to_contain_text("one page every 5 weeks. 1 warning opened")
    cells = page.locator("#timeline td")
    expect(cells).to_contain_text(["ExchangeabilityBroken", "2", "1", "30.0%"])
    expect(page.locator("canvas")).to_have_count(5)
    assert page.requests == [page.url]


def test_a_report_of_a_file_with_no_times_counts_rows(page, tmp_path):
    show_report(page, tmp_path, shard(model("eta", time=7100.0), time=7100.0).snapshot, step=100, timed=False)
    expect(page.locator("h1")).to_have_text("You would not have been paged in 7,000 rows")
    expect(page.locator(".lead")).to_contain_text("row 100 to row 7,100")
    assert "1970" not in page.locator("main").inner_text()


def test_a_quiet_report_and_an_empty_one_say_so(page, tmp_path):
    show_report(page, tmp_path, shard(model("eta")).snapshot)
    expect(page.locator("h1")).to_have_text("You would not have been paged in 10 weeks")
    show_report(page, tmp_path, shard().snapshot)
    expect(page.locator("h1")).to_have_text("Too few labels to judge")
    expect(page.locator("#empty")).to_contain_text("no prediction that could be used")
