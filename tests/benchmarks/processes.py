"""What a daemon has used and counted. It reads /proc, so it needs Linux."""

import functools
import os
import re
import resource
import tempfile
from pathlib import Path

from tests.support.daemon import Daemon

_MATCHED = re.compile(r'^conformal_labels_total\{[^}]*outcome="matched"[^}]*\} (\S+)', re.MULTILINE)


def matched(daemon):
    """Without parsing the whole scrape, which would take the cores from the daemon."""
    return sum(map(float, _MATCHED.findall(daemon.http.get("/metrics").raise_for_status().text)))


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_so_far(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(process):
    return _megabytes(process, "VmRSS")


def peak_megabytes(process):
    return _megabytes(process, "VmHWM")


def _megabytes(process, field):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


@functools.cache
def start_up_seconds(settings=""):
    """The CPU of a start and stop with no input: the least of two, since the first may have to compile."""
    seconds = []
    for _ in range(2):
        before = cpu_of_children()
        with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder), settings) as daemon:
            daemon.stop()
        seconds.append(cpu_of_children() - before)
    return min(seconds)
