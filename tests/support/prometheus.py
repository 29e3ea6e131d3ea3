"""Real Prometheus and Alertmanager on loopback, on the shipped files with addresses and durations adapted."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx

from monitor.config.types import Duration
from tests.support.servers import free_port, program, wait_for
from tests.support.shared import ROOT

SHIPPED = ROOT / "deploy" / "prometheus"
_DURATION = re.compile(r"(\[|offset |\bfor: |_wait: |interval: )(\d+[smhd])\b")


def adapt(name, folder, speed, addresses=()):
    """Copy a shipped file with every duration `speed` times shorter, and addresses replaced."""
    text = (SHIPPED / name).read_text("utf-8")
    text = _DURATION.sub(lambda found: f"{found[1]}{round(1000 * Duration.parse(found[2]) / speed)}ms", text)
    for shipped, here in dict(addresses).items():
        assert shipped in text, f"{name} no longer names {shipped}"
        text = text.replace(shipped, here)
    (folder / name).write_text(text, "utf-8")
    return folder / name


class _Server:
    def __init__(self, folder, command):
        self.address = f"127.0.0.1:{free_port()}"
        self.http = httpx.Client(base_url=f"http://{self.address}", timeout=60, trust_env=False)
        self._command = [*command, f"--web.listen-address={self.address}"]
        self._log = folder / f"{type(self).__name__.lower()}.log"

    def __enter__(self):
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        try:
            wait_for(self._ready, f"{type(self).__name__} to be ready")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self.http.close()

    def _ready(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            return self.http.get("/-/ready").is_success
        except httpx.TransportError:
            return False


class Prometheus(_Server):
    def __init__(self, folder, speed, *, monitors, alertmanager):
        adapt("rules.yml", folder, speed)
        adapt("runbooks.yml", folder, speed)
        addresses = {'["monitor:9655"]': json.dumps(monitors), "alertmanager:9093": alertmanager}
        flags = [
            f"--config.file={adapt('prometheus.yml', folder, speed, addresses)}",
            f"--storage.tsdb.path={folder / 'prometheus'}",
            f"--web.user-assets={ROOT / 'docs' / 'runbooks'}",
        ]
        super().__init__(folder, [program("prometheus"), *flags])

    def api(self, path, **parameters):
        reply = self.http.get(f"/api/v1/{path}", params=parameters).json()
        assert reply["status"] == "success", f"{reply['error']}: {parameters}"
        return reply["data"]

    def query(self, expr):
        return self.api("query", query=expr)["result"]


class Alertmanager(_Server):
    def __init__(self, folder, speed, *, webhook):
        flags = [
            f"--config.file={adapt('alertmanager.yml', folder, speed, {'127.0.0.1:5001': webhook})}",
            f"--storage.path={folder / 'alertmanager'}",
            "--cluster.listen-address=",
        ]
        super().__init__(folder, [program("prometheus-alertmanager", "alertmanager"), *flags])


class Delivery(NamedTuple):
    """One alert of one notification."""

    notification: int
    receiver: str
    status: str
    labels: dict
    annotations: dict


class Webhook:
    """Keeps what Alertmanager sends."""

    def __enter__(self):
        notifications = self._notifications = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                notifications.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def delivered(self, status=None, **labels):
        return [
            Delivery(number, sent["receiver"], alert["status"], alert["labels"], alert["annotations"])
            for number, sent in enumerate(list(self._notifications))
            for alert in sent["alerts"]
            if status in (None, alert["status"]) and labels.items() <= alert["labels"].items()
        ]

    def wait_for(self, status, **labels):
        return wait_for(lambda: self.delivered(status, **labels), f"{labels} to arrive as {status}", 180)[0]
