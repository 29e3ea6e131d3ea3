"""Where a daemon's CPU goes: inside each library that it stands on, and in the rest.

The daemon runs in this process, so that its calls into the libraries can be timed by their thread's clock.
The libraries' own threads are read from /proc. Prints CPU-seconds as JSON.
"""

import json
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from kafka import KafkaConsumer

from monitor.cluster.log import KafkaLog
from monitor.config.load import load_settings, with_options
from monitor.daemon.service import Service
from monitor.daemon.shard import Shard
from monitor.events import jsontext
from monitor.state.store import Store

# Each of these does little but call its library. `past_limits` is ours, and is called within `decode_each`.
_CALLS = (
    ("kafka-python", KafkaConsumer, "poll", 1),
    ("kafka-python", KafkaLog, "_transact", 1),
    ("RocksDB", Store, "commit", 1),
    ("RocksDB", Store, "get_many", 1),
    ("msgspec", jsontext, "decode_each", 1),
    ("msgspec", jsontext, "past_limits", -1),
)
_THREADS = {"kafka-io": "kafka-python", "network-thread": "kafka-python", "rocksdb": "RocksDB"}


def profile(config, state, messages):
    spent, counted, begun = Counter(), [], []
    for library, owner, name, sign in _CALLS:
        _after(owner, name, lambda seconds, *_, each=library, sign=sign: spent.update({each: sign * seconds}))
    _after(Shard, "apply", lambda _, shard, batch, *rest: counted.append(len(batch)))
    _after(Shard, "__init__", lambda *_: (spent.clear(), begun.append(time.process_time())))
    with Service(with_options(load_settings(config), listen="127.0.0.1:0", state=state)) as service:
        while sum(counted) < messages and not service.stop.wait(0.1):
            pass
        spent.update(_in_threads())
    return {**spent, "the rest": time.process_time() - begun[0] - spent.total()}


def _after(owner, name, note):
    """Have `note` called after each call, with its CPU-seconds and its arguments."""
    call = getattr(owner, name)

    def timed(*arguments, **named):
        started = time.thread_time()
        try:
            return call(*arguments, **named)
        finally:
            note(time.thread_time() - started, *arguments)

    setattr(owner, name, timed)


def _in_threads():
    names, spent = {thread.native_id: thread.name for thread in threading.enumerate()}, Counter()
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has just ended
            name = names.get(int(task.name)) or (task / "comm").read_text()
            for library in (library for word, library in _THREADS.items() if word in name):
                spent[library] += int((task / "schedstat").read_text().split()[0]) / 1e9
    return spent


if __name__ == "__main__":
    print(json.dumps(profile(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))))
