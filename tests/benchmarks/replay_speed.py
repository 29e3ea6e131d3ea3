"""`replay` beside MAPIE with ACI, in rows per CPU-second of the whole process."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import duckdb

from tests.benchmarks.calibrator_speed import REPEATS, mapie
from tests.benchmarks.processes import cpu_of_children, peak_megabytes
from tests.benchmarks.table import against


class Run(NamedTuple):
    rate: float
    megabytes: float  # resident at most


def write_stream(path, count, *, shuffled=False):
    """Ten predictions a second, each labelled up to half an hour later, so that no id is forgotten."""
    database = duckdb.connect(config={"threads": 1})
    database.execute("SET enable_progress_bar = false")
    database.execute("CREATE MACRO draw(row, salt) AS (hash(row * 8 + salt) % 1000000 + 0.5) / 1000000")
    # Multiplying by a prime that does not divide the count permutes the rows.
    number = f"range * 7368787 % {count}" if shuffled else "range"
    database.sql(
        f"""SELECT 'request-' || n AS id, 1700000000 + n // 10 AS time,
            time + 1 + (1800 * draw(n, 0))::INT AS label_time, round(100 * draw(n, 1), 3) AS prediction,
            round(prediction + ln(draw(n, 2) / draw(n, 3)), 3) AS label
        FROM (SELECT {number} AS n FROM range({count}))"""
    ).write_csv(str(path))


def measure(count, *options, shuffled=False):
    with tempfile.TemporaryDirectory() as folder:
        write_stream(path := Path(folder) / "rows.csv", count, shuffled=shuffled)
        command = [sys.executable, "-m", "monitor", "replay", str(path), "--json", *options]
        before, megabytes = cpu_of_children(), 0.0
        summary = Path(folder) / "summary.json"  # a pipe that nobody reads meanwhile could fill
        with summary.open("w") as out, subprocess.Popen(command, stdout=out) as process:
            # Its own peak: the one that `wait4` gives begins at this process's.
            while process.poll() is None:
                with suppress(TypeError):  # it has just ended
                    megabytes = peak_megabytes(process)
                time.sleep(0.05)
        output = summary.read_text()
    assert process.returncode == 0
    assert json.loads(output)["labels"]["matched"] == count
    return Run(count / (cpu_of_children() - before), megabytes)


def rows(scale=1.0):
    count = int(1_000_000 * scale)
    measure(1000)  # fills the cache of compiled code
    small, large = sorted(measure(count) for _ in range(REPEATS)), measure(10 * count)
    # The peer's figure is its best too; the long run, made once, is held against the median.
    best, median = small[-1], small[REPEATS // 2]
    name = f"replay, {count:,} rows in {best.megabytes:.0f} MB, against MAPIE with ACI"
    yield against(name, best.rate, mapie(2000), 30)
    name = f"replay, ten times the rows in {large.megabytes:.0f} MB, against itself"
    yield against(name, large.rate, median.rate, 10 / 12)
