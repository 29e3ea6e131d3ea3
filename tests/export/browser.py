"""Chromium, and a server for the page whose view a test sets."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect, sync_playwright

from monitor.export.page import page_data, page_html
from tests.support.servers import program

TOKEN = "open-sesame"
PREFIX = "/behind/a/proxy/"

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


class Site(ThreadingHTTPServer):
    """Serves `view` under a path prefix, and raw records only to those with the token."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.view, self.histories = None, []
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, site = urlsplit(self.path), self.server
        if address.path == PREFIX:
            body = page_html()
        elif address.path == f"{PREFIX}v1/page" and site.view:
            raw = self.headers["Authorization"] == f"Bearer {TOKEN}"
            [model] = parse_qs(address.query).get("model", [None])
            body = page_data(site.view, site.histories, raw=raw, model=model)
        else:
            return self.send_error(502)
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass
