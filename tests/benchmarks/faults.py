"""A fault campaign on real Kafka: `make faults SEED=N`. Exits non-zero on any loss; the tally comes last.

Three processes run four shards. With the topics filled first, every count, covered total and threshold must
equal an undisturbed run's; a fault counts only if it strikes before the end, so the same topics are read by
group after group until enough have. With live producers, the counts must. Throughout, no process may export
a count below one already seen, as a former owner would.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support.fleet import counted, daemons, figures, fleet_settings, topics_for, traffic, try_scrape
from tests.support.kafka import Broker, unique

MODELS = ["a", "b", "c", "d"]
SHARDS = {f"shard-{model}": [model] for model in MODELS}
SESSION = 4
FAULTS = {"kill": 4, "pause": 3, "wipe": 3, "scale": 3, "broker": 1}


class Round:
    """One consumer group, from its first record to its last."""

    def __init__(self, broker, fleet, chance, tally):
        self.broker, self.fleet, self.chance, self.tally = broker, fleet, chance, tally
        self.running, self.paused, self.seen = list(fleet[:3]), None, {}
        self.owners = []
        for daemon in self.running:
            daemon.start(wait=False)

    def look(self):
        """Scrape everyone, and restart whoever has ended, as a supervisor would."""
        before, self.owners = dict(self.seen), []
        for daemon in self.running:
            if daemon.process.poll() is not None:
                last = daemon.log.splitlines()[-1]
                self.tally["ended by a blocked commit" if "blocked" in last else "FAILED: ended"] += 1
                print(f"a process ended: {last}", flush=True)
                daemon.start(wait=False)
            elif daemon is not self.paused and (scrape := try_scrape(daemon)):
                found = figures(scrape)
                self.owners += [daemon] * bool(found)
                if any(
                    value < before.get(key, 0) for key, value in found.items() if key[0].endswith("_total")
                ):
                    self.tally["FAILED: a counter went back"] += 1
                self.seen |= found
        return counted(self.seen)

    def until(self, done, seconds=300):
        deadline = time.monotonic() + seconds
        while not done(self.look()):
            if time.monotonic() > deadline:
                logs = "\n".join(daemon.log[-3000:] for daemon in self.running)
                raise TimeoutError(f"no progress past {counted(self.seen):,} records:\n{logs}")
            time.sleep(0.15)

    def strike(self, fault):
        self.tally[fault] += 1
        getattr(self, fault)(self.chance.choice(self.owners or self.running))

    def kill(self, victim):
        victim.kill()
        victim.start(wait=False)

    def wipe(self, victim):
        victim.kill()
        shutil.rmtree(victim.state, ignore_errors=True)
        victim.start(wait=False)

    def pause(self, victim):
        victim.process.send_signal(signal.SIGSTOP)
        self.paused, wake = victim, time.monotonic() + SESSION * self.chance.uniform(1.2, 2.5)
        self.until(lambda _: time.monotonic() > wake)
        victim.process.send_signal(signal.SIGCONT)
        self.paused = None

    def scale(self, victim):
        spare = [daemon for daemon in self.fleet if daemon not in self.running]
        if spare and (len(self.running) < 3 or (len(self.running) == 3 and self.chance.random() < 0.5)):
            self.running.append(spare[0].start(wait=False))
        else:
            self.running.remove(victim)
            if victim.stop() not in (0, -signal.SIGTERM):  # the latter if Python had not yet started
                self.tally["FAILED: an unclean stop"] += 1

    def broker_restart(self, _):
        self.broker.stop(kill=self.chance.random() < 0.5)
        self.broker.start()


class Campaign:
    def __init__(self, broker, folder, seed, kinds=None):
        """`kinds` is a list of faults to take in turn; without it they are drawn at random."""
        self.broker, self.folder, self.seed = broker, folder, seed
        self.chance, self.tally, self.kinds = random.Random(seed), Counter(), list(kinds or [])

    def filled(self, faults, predictions):
        topics, total = topics_for(self.broker, MODELS), 0
        for model in MODELS:
            total += self._produce(topics[model], traffic(model, range(predictions), self.seed))
        expected = self._round(topics, lambda run: run.until(lambda count: count >= total))
        left = faults

        def disturb(run):
            nonlocal left
            while left and self._progress(run, total) < total:
                run.strike(self._next_fault())
                left -= 1
            run.until(lambda count: count >= total)

        while left:
            self._compare("filled", self._round(topics, disturb), expected)

    def live(self, faults):
        topics, stop, total = topics_for(self.broker, MODELS), threading.Event(), 0

        def produce():
            nonlocal total
            for start in range(0, 10**9, 250):
                for model in MODELS:
                    total += self._produce(
                        topics[model], traffic(model, range(start, start + 250), self.seed)
                    )
                if stop.wait(0.25):
                    return

        def disturb(run):
            producer = threading.Thread(target=produce)
            producer.start()
            try:
                for _ in range(faults):
                    self._progress(run, float("inf"))
                    run.strike(self._next_fault())
            finally:
                stop.set()
                producer.join()
            run.until(lambda count: count >= total)

        found = self._round(topics, disturb)
        expected = self._round(topics, lambda run: run.until(lambda count: count >= total))
        counts = [
            key for key in expected if key[0].endswith(("predictions_total", "labels_total", "predictions"))
        ]
        self._compare("live", {key: found.get(key) for key in counts}, {key: expected[key] for key in counts})

    @property
    def failures(self):
        return sum(count for name, count in self.tally.items() if name.startswith("FAILED"))

    def _next_fault(self):
        fault = self.kinds.pop(0) if self.kinds else self.chance.choices(list(FAULTS), FAULTS.values())[0]
        return "broker_restart" if fault == "broker" else fault

    def _progress(self, run, total):
        before = counted(run.seen)
        run.until(lambda count: count > before or count >= total)
        time.sleep(self.chance.uniform(0, 0.3))
        return run.look()

    def _produce(self, pair, events):
        for topic, values in zip(pair, events, strict=True):
            self.broker.produce(topic, values)
        return sum(map(len, events))

    def _round(self, topics, play):
        group = unique("faults")
        settings = fleet_settings(
            self.broker, topics, SHARDS, group, f"{SESSION}s", '[defaults]\ndeadline = "6h"'
        )
        with daemons(self.folder / group, settings, 4) as fleet:
            run = Round(self.broker, fleet, self.chance, self.tally)
            play(run)
            time.sleep(1)  # anything counted twice would show now
            run.look()
        shutil.rmtree(self.folder / group)
        return run.seen

    def _compare(self, mode, found, expected):
        wrong = {key: (found.get(key), value) for key, value in expected.items() if found.get(key) != value}
        self.tally[f"FAILED: a {mode} run differs" if wrong else f"{mode} runs equal"] += 1
        print(
            f"{mode}: {counted(found):,} records, {len(expected)} series, differing: {wrong or 'none'}",
            flush=True,
        )


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--faults", type=int, default=100, help="with the topics filled first")
    options.add_argument("--live-faults", type=int, default=100)
    options.add_argument("--predictions", type=int, default=300_000, help="a shard")
    arguments = options.parse_args()
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        campaign = Campaign(broker, Path(folder), arguments.seed)
        try:
            if arguments.faults:
                campaign.filled(arguments.faults, arguments.predictions)
            if arguments.live_faults:
                campaign.live(arguments.live_faults)
        except TimeoutError as error:
            print(error)
            campaign.tally["FAILED: stalled"] += 1
    print(
        f"seed {arguments.seed}:",
        ", ".join(f"{count} {name}" for name, count in sorted(campaign.tally.items())),
    )
    print(f"{campaign.failures} failures")
    sys.exit(bool(campaign.failures))


if __name__ == "__main__":
    main()
