"""The real daemon in a process of its own."""

import json
import os
import signal
import subprocess
import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import free_port, wait_for

COMMAND = [sys.executable, "-m", "monitor"]


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def values(self, name, **labels):
        name = f"conformal_{name}"
        return [
            each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items()
        ]

    def total(self, name, **labels):
        return sum(self.values(name, **labels))


class Daemon:
    """Keeps its settings, state and log in `folder`. It may be started again after it has ended."""

    def __init__(self, folder, settings="", *, host="127.0.0.1", env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.state, self.config, self.log_file = folder / "state", folder / "monitor.toml", folder / "log"
        self.config.write_text(settings)
        port = free_port()
        self.listen, self.url = f"{host}:{port}", f"http://127.0.0.1:{port}"
        self.env = os.environ | (env or {})
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *exception):
        self.kill()

    def start(self, *flags, wait=True, **popen):
        options = ["--config", self.config, "--listen", self.listen, "--state", self.state]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "run", *options, *flags], stderr=log, env=self.env, **popen
            )
        if wait:
            wait_for(self._ready, "the daemon to be ready", timeout=240)
        return self

    def stop(self):
        """SIGTERM; gives the exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def reload(self, settings):
        self.config.write_text(settings)
        self.process.send_signal(signal.SIGHUP)

    def post(self, kind, events, **options):
        return self.http.post(f"/v1/{kind}", content=json.dumps(events), **options)

    def scrape(self):
        return Scrape(self.http.get("/metrics").raise_for_status().text)

    def thresholds(self):
        return self.http.get("/v1/thresholds").raise_for_status().json()["models"]

    @property
    def log(self):
        return self.log_file.read_text()

    def _ready(self):
        assert self.process.poll() is None, f"the daemon ended:\n{self.log}"
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False
