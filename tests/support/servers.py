"""What every test that starts a real server needs."""

import os
import shutil
import socket
import time

import pytest


def unavailable(why):
    """Skip a test whose server cannot be had. CI installs them all, so there it is a failure."""
    if os.environ.get("REQUIRE_SERVERS"):
        pytest.fail(f"a required server is missing: {why}")
    pytest.skip(why)


def program(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or unavailable(f"{names[0]} is not on PATH")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(check, what, timeout=120.0, interval=0.1):
    """The first true result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up after {timeout:g} s waiting for {what}"
        time.sleep(interval)
    return result
