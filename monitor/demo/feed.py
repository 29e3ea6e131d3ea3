"""The demo's events without its daemon: produced to Kafka at the present time, lap after lap."""

import threading
import time

from kafka.errors import KafkaError
from rich.console import Console

from monitor.demo.screen import Screen
from monitor.demo.story import MODEL, START, Story
from monitor.models import Client, Kafka
from monitor.sources.kafka.clients import Unreachable, ensure_topic, open_admin

SPEED = 5_000.0
_TICK_SECONDS = 0.1


def run_feed(brokers: str, speed: float, ending: threading.Event, console: Console) -> None:
    screen, kafka = Screen(console), Kafka(brokers)
    story = Story()
    if _create_topics(kafka, screen, ending):
        screen.say(
            f"Feeding {brokers} with the flights of 2013 at {speed:,.0f} times their speed, dated now."
        )
        with Client(kafka, MODEL, refresh=0.25) as client:
            while not ending.is_set():
                _play_lap(story, client, speed, screen, ending)
                counts = client.counts
                screen.say(
                    f"{counts.sent:,} events sent, {counts.queued:,} queued, {counts.dropped:,} dropped."
                )
            client.close(5)  # within the ten seconds that Docker allows


def _create_topics(kafka: Kafka, screen: Screen, ending: threading.Event) -> bool:
    said = ""
    while not ending.is_set():
        try:
            with open_admin(kafka.cluster) as admin:
                for topic in kafka.topics.values():
                    ensure_topic(admin, topic, {})
            return True
        except (Unreachable, KafkaError) as error:
            if str(error) != said:
                said = str(error)
                screen.say(said, "Waiting for the broker: ")
            ending.wait(1)
    return False


def _play_lap(story: Story, client: Client, speed: float, screen: Screen, ending: threading.Event) -> None:
    began, steady = time.time(), time.monotonic()

    def clock(then: float) -> float:
        return began + (then - START) / speed

    played = START
    while played < story.end and not ending.wait(_TICK_SECONDS):
        screen.tell(played)
        now = START + (time.monotonic() - steady) * speed
        story.play(client, played, now, clock, lap=f"-{began:.0f}")  # no lap or restart repeats an id
        played = now
