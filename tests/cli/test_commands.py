import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from monitor.cli.commands import retire
from monitor.config.types import TOKEN_VARIABLE
from monitor.errors import MonitorError
from tests.support.servers import free_port


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.reply, server.url = b'{"text": "done"}', f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_proxy_in_the_environment_is_not_used(server, monkeypatch, capsys):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    retire("eta", url=server.url)
    assert capsys.readouterr().out == "eta: done\n"


@pytest.mark.parametrize("reply", [b"<html>", b"[]", b"null", b"{}"])
def test_another_program_at_the_address_is_named(server, reply):
    server.reply = reply
    with pytest.raises(MonitorError, match="is not a conformal-monitor"):
        retire("eta", url=server.url)


def test_a_token_that_cannot_be_sent_is_not_printed(server, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "hunter2\nmore")
    with pytest.raises(MonitorError, match="control character") as refusal:
        retire("eta", url=server.url)
    assert "hunter2" not in str(refusal.value)


def test_help_loads_no_library_that_it_does_not_need():
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "cyclopts" in loaded
    assert not loaded & {"numpy", "numba", "msgspec", "duckdb", "kafka", "markdown_it"}
