"""The demo on one machine: the real daemon in this process, fed over HTTP."""

import os
import secrets
import shutil
import tempfile
import threading
import time
from typing import NoReturn

from rich.console import Console

from monitor.config.load import parse_settings
from monitor.config.types import HOUR, TOKEN_VARIABLE
from monitor.daemon.service import Service
from monitor.demo.screen import Screen
from monitor.demo.story import MODEL, SEGMENT, START, Story
from monitor.models import Client, Http

SPEED = 50_000.0
_STEP = HOUR


def run_demo(listen: str, speed: float, ending: threading.Event, console: Console) -> None:
    screen = Screen(console)
    with tempfile.TemporaryDirectory(prefix="conformal-demo-") as folder:
        tempfile.tempdir = folder  # so that `_abandon` leaves nothing behind
        settings = parse_settings(
            {"listen": listen, "state": f"{folder}/state", "models": {MODEL: {"segment_by": [SEGMENT]}}}
        )
        with Service(settings) as service:
            screen.say(service.url, "The page: ")
            screen.say("Training the model and compiling the statistics. Only the first start takes long.")
            with console.status("Getting ready"):
                story = Story()
                while not (service.wait_ready(0.1) or ending.is_set() or service.stop.is_set()):
                    pass
            if service.ready:
                _let_ourselves_in(service)
                _play(story, service, speed, screen, ending)
            elif ending.is_set():
                _abandon(folder)
            while not (service.stop.is_set() or ending.wait(0.2)):
                pass


def _let_ourselves_in(service: Service) -> None:
    """Beyond loopback, as in a container, posting needs a token. Nobody else learns this one."""
    if service.access.shut:
        os.environ[TOKEN_VARIABLE] = secrets.token_urlsafe()
        service.reload(lambda: service.settings)


def _abandon(folder: str) -> NoReturn:
    """A thread that is compiling cannot be interrupted, and an orderly stop would wait for it."""
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _play(story: Story, service: Service, speed: float, screen: Screen, ending: threading.Event) -> None:
    with Client(Http(service.url), MODEL, refresh=_STEP / speed) as client, screen.showing():
        now, due = START, time.monotonic()
        while now < story.end:
            screen.tell(now)
            story.play(client, now, now + _STEP)
            now += _STEP
            # On a slow machine the story waits for the monitor, so that it stays the same story.
            while not (client.flush(0.2) or ending.is_set() or service.stop.is_set()):
                pass
            screen.update(now, service.view().shards[0].snapshot, service.url)
            due = max(due + _STEP / speed, time.monotonic() - 1)
            if ending.wait(max(0.0, due - time.monotonic())) or service.stop.is_set():
                client.close(0)
                return
    screen.say(f"The flights have ended. The page stays up at {service.url} until Ctrl-C.", "Done. ")
