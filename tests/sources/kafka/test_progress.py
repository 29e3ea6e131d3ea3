import time

from kafka import TopicPartition

from monitor.config.load import parse_settings
from monitor.sources.kafka.positions import Place, Positions
from monitor.sources.kafka.progress import Progress
from monitor.sources.kafka.selection import Selection
from monitor.sources.kafka.survey import Layout, Survey

FIRST, SECOND = TopicPartition("t", 0), TopicPartition("t", 1)


class Story:
    def __init__(self):
        kafka = {"brokers": ["127.0.0.1:1"], "topics": [{"name": "t", "kind": "labels"}]}
        settings = parse_settings({"kafka": kafka})
        self.selection, self.now = Selection(settings, settings.kafka.topics), time.time()
        self.progress = Progress(Positions(), self.selection)

    def round(self, ago, offset, end, second_end=0, stalled=()):
        """Gives how long ago it was caught up, and whether it is catching up."""
        ends = {FIRST: end} | ({} if second_end is None else {SECOND: second_end})
        positions = Positions({FIRST: Place(offset=offset), SECOND: Place(offset=0)})
        survey = Survey(self.now - ago, {"t": Layout("id", 2)}, ends)
        self.progress.counted(positions, self.selection, survey, stalled)
        view = self.progress.view
        return view.caught_up and round(self.now - view.caught_up), view.catching_up


def test_a_backlog_is_caught_up_only_when_recent_records_are_counted():
    story = Story()
    assert story.progress.view.catching_up
    assert story.round(600, 10, 1000) == (None, True)
    assert story.round(20, 1000, 1100) == (600, True)
    assert story.round(10, 1100, 1110) == (20, False)


def test_steady_load_stays_caught_up_though_something_is_always_unread():
    story = Story()
    story.round(10, 0, 100)
    for step in range(1, 9):
        assert story.round(10 - step, 100 * step, 100 * step + 100) == (11 - step, False)


def test_falling_behind_becomes_catching_up():
    story = Story()
    story.round(100, 5, 5)
    assert story.round(0, 10, 10**6) == (100, True)


def test_an_unavailable_partition_shows_as_lag_and_mutes_no_alert():
    story = Story()
    story.round(100, 5, 5)
    assert story.round(0, 9, 9, second_end=None, stalled={SECOND}) == (100, False)
    assert [each.lag for each in story.progress.view.partitions] == [0, None]
    assert story.round(0, 9, 9) == (0, False)
