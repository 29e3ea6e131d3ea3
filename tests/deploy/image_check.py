"""Carries out the Dockerfile without Docker: `make image-check`.

It installs packages and compiles from cold, so the default test run leaves it out. A folder stands for the
image's root, and this interpreter for the base image's. The user is not switched.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from tests.support.deploy import DEPLOY
from tests.support.servers import free_port, wait_for
from tests.support.shared import ROOT


class Image:
    def __init__(self, root, port):
        self.root, self.last = root, {}
        self.env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ").replace("9655", str(port))
        text = re.sub(r"(?<![\w.])(?=/(opt|usr/src|var/lib)/conformal-monitor)", str(root), text)
        text = text.replace("0.0.0.0", "127.0.0.1")
        if os.geteuid():
            text = text.replace("-o 10001 -g 0", "")
        for instruction, rest in re.findall(r"^([A-Z]+) +(.*)", text, re.MULTILINE):
            self.last[instruction] = rest
            self._carry_out(instruction, rest)

    def _carry_out(self, instruction, rest):
        if instruction == "WORKDIR":
            Path(rest).mkdir(parents=True, exist_ok=True)
        elif instruction == "COPY" and not rest.startswith("--from"):
            self._copy(*rest.split())
        elif instruction == "RUN":
            # pip keeps this machine's way to the package index.
            env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | self.env
            subprocess.run(rest, shell=True, check=True, cwd=self.last["WORKDIR"], env=env)
        elif instruction == "ENV":
            self.env |= dict(pair.split("=") for pair in shlex.split(rest.replace("$PATH", os.defpath)))

    def _copy(self, *paths):
        *sources, target = paths
        target = Path(self.last["WORKDIR"]) / target
        for source in sources:
            assert f"!{source}" in (DEPLOY / "Dockerfile.dockerignore").read_text().split()
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / source, target)

    def start(self, command, **env):
        return subprocess.Popen(command, cwd=self.last["WORKDIR"], env=self.env | env)

    def files_off_the_volume(self):
        paths = (path for path in self.root.rglob("*") if not path.is_relative_to(self.last["VOLUME"]))
        return {path: path.lstat().st_mtime_ns for path in paths}


@pytest.mark.timeout(1800)
def test_the_image_builds_serves_and_writes_only_to_its_volume(tmp_path):
    port = free_port()
    image = Image(tmp_path, port)
    shutil.rmtree(tmp_path / "usr")  # the last stage has no sources
    assert int(image.last["USER"].partition(":")[0]) > 0
    before = image.files_off_the_volume()
    command = json.loads(image.last["ENTRYPOINT"]) + json.loads(image.last["CMD"])
    health = json.loads(image.last["HEALTHCHECK"].partition("CMD")[2])
    http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
    assert image.start(health).wait() != 0

    for count, start in enumerate(("first", "second"), start=1):
        began, daemon = (
            time.monotonic(),
            image.start(command, CONFORMAL_MONITOR_TOKEN=(token := os.urandom(16).hex())),
        )
        try:
            wait_for(lambda: image.start(health).wait() == 0, "the health check to pass", interval=1)
            wait_for(lambda: http.get("/readyz").is_success, "the daemon to be ready", timeout=600)
            print(f"The {start} start took {time.monotonic() - began:.0f} s.")
            event = {"id": start, "prediction": 1.0}
            assert http.post("/v1/predictions", json=event).is_client_error
            http.post(
                "/v1/predictions", json=event, headers={"Authorization": f"Bearer {token}"}
            ).raise_for_status()
            assert f'conformal_pending_predictions{{model="default"}} {count}' in http.get("/metrics").text
            assert "<html" in http.get("/").text
            daemon.terminate()
            assert daemon.wait(60) == 0
        finally:
            daemon.kill()
    assert image.files_off_the_volume() == before
