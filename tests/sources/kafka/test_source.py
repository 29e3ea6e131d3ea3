import gc
import threading
import tomllib

from kafka.consumer.fetcher import ConsumerRecord

from monitor.config.load import parse_settings
from monitor.events.batch import Batch
from monitor.sources.kafka.positions import Positions
from monitor.sources.kafka.selection import Selection
from monitor.sources.kafka.source import KafkaSource
from tests.support.kafka import unique


def alive(kind):
    return sum(type(each) is kind for each in gc.get_objects())


def test_past_rounds_are_freed(broker):
    """Python's own collector would let them pile up, were they a few large records each."""
    topic = broker.create_topic(unique("rounds"), 1)
    entry = f'{{ name = "{topic}", kind = "labels" }}'
    settings = parse_settings(tomllib.loads(f'[kafka]\nbrokers = ["{broker.address}"]\ntopics = [{entry}]'))
    selection = Selection(settings, settings.kafka.topics)
    with (
        broker.producer() as producer,
        KafkaSource(settings.kafka, selection, Positions(), threading.Event(), 60) as source,
    ):
        gc.freeze()  # as the daemon does; it also hides other tests' objects
        gc.disable()
        try:
            for number in range(12):
                producer.send(topic, b'{"id": %d, "label": 1}' % number).get(30)
                while not len(source.next_round().merged.batch):
                    pass
            assert alive(Batch) < 6
            assert alive(ConsumerRecord) < 6
        finally:
            gc.enable()
            gc.unfreeze()
