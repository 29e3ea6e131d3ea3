"""How quiet and how quick the alerts are, beside river's ADWIN at its defaults.

python -m tests.benchmarks.alerts [null] [delay] [noise] [power] [caught] [--share 0.1] [--seed N]
"""

import argparse
import sys

import numpy as np

from tests.benchmarks import alerts_streams
from tests.benchmarks.alerts_streams import BROKEN, adwin_alarms
from tests.support import traffic
from tests.support.exact import KINDS, alarms_of, exchangeable
from tests.support.traffic import DAY, START, play, scaled, steady

CALM = 20_000
# Each change to normal residuals: scale, bias, and the share of outliers six times as large.
CHANGES = {
    "×1.1": (1.1, 0, 0),
    "×1.25": (1.25, 0, 0),
    "×1.5": (1.5, 0, 0),
    "×2": (2, 0, 0),
    "×0.7": (0.7, 0, 0),
    "bias 0.5σ": (1, 0.5, 0),
    "bias 1σ": (1, 1, 0),
    "3% outliers ×6": (1, 0, 0.03),
}


def awkward(random, days=6, daily=10_000):
    """Healthy deliveries whose labels come in ways that look like drift."""
    base = traffic.deliveries(random, days, daily)
    lunch, dinner = START + (days // 2 + 0.52) * DAY, START + (days // 2 + 1.8) * DAY
    yield "deliveries under daily peaks", base
    for true_times in (True, False):
        for order in ("time", "any"):
            how = {"true_times": true_times, "order": order, "lasting": 1200}
            name = f"{'true' if true_times else 'batch'} times, {'sorted' if order == 'time' else 'shuffled'}"
            yield f"nightly batches, {name}", traffic.nightly(random, base, **how)
            yield f"outage and backfill, {name}", traffic.outage(random, base, lunch, dinner, **how)
    late = {"backfill_after": DAY / 2, "true_times": False, "order": "time"}
    yield "outage, backfill half a day later", traffic.outage(random, base, lunch, lunch + DAY / 4, **late)
    yield "a gap of 90 days", traffic.gap(base, len(base.time) // 2, 90 * DAY)


def null(random, share):
    budget, budgets = 10_000, max(200, round(400 * share))
    print(f"\nFalse alarms in {budgets} budgets of {budget:,} labels (ADWIN on the first 200,000 labels)")
    held = True
    for kind in KINDS:
        counts, peer = [], []
        for scale in (1e-6, 1.0, 1e6):
            scores, residuals = (scale * each for each in exchangeable(random, kind, budget * budgets))
            counts.append(len(alarms_of(random, scores, residuals, budget)))
            peer.append(len(adwin_alarms(scores[:200_000])))
        print(f"  {kind:14} at scales 1e-6, 1, 1e6: {counts}   ADWIN: {peer}")
        held &= max(counts) <= budgets
    runs, tally = max(1, round(5 * share)), {}
    for _ in range(runs):
        for name, each in awkward(random):
            played = play(each)
            arrived = np.argsort(each.label_time if each.arrival is None else each.arrival)
            peer = len(adwin_alarms(np.abs(each.residual[arrived])))
            tally[name] = tally.get(name, 0) + np.array(
                [len(played.episodes(BROKEN)), played.view.alarms, peer]
            )
    print(f"Episodes, exact alarms and ADWIN's alarms in {runs} cold starts of 60,000 deliveries")
    for name, counts in tally.items():
        print(f"  {name:46} {counts.tolist()}")
    return held and not any(counts[0] for counts in tally.values())


def changed(random, change, count):
    scale, bias, outliers = change
    after = random.normal(size=count) * scale * np.where(random.random(count) < outliers, 6, 1) + bias
    return np.concatenate([random.normal(size=CALM), after])


def told_the_change(residuals, change, budget):
    """The alarms of a Shiryaev-Roberts test that knows both laws, from its state after the calm."""
    scale, bias, outliers = change
    values = residuals[CALM - 5000 :]
    usual = np.log1p(-outliers) - np.log(scale) - ((values - bias) / scale) ** 2 / 2
    wide = np.log(outliers / 6) - values**2 / 72 if outliers else -np.inf
    ratios = np.logaddexp(usual, wide) + values**2 / 2
    totals = np.cumsum(ratios)
    return CALM - 5000 + np.flatnonzero(totals + np.logaddexp.accumulate(ratios - totals) >= np.log(budget))


def _delay(alarms):
    later = alarms[alarms >= CALM]
    return later[0] - CALM + 1 if len(later) else np.inf


def delay(random, share):
    trials, rows = max(10, round(1000 * share)), []
    print(f"\nMedian labels to the alarm: {trials} trials ({trials * 3 // 10} for ADWIN), budget 1e6")
    for name, change in CHANGES.items():
        ours, limit, peer = [], [], []
        for trial in range(trials):
            residuals = changed(random, change, 4000)
            ours.append(_delay(alarms_of(random, np.abs(residuals), residuals, 1e6)))
            limit.append(_delay(told_the_change(residuals, change, 1e6)))
            if trial < trials * 3 // 10:
                peer.append(min(_delay(adwin_alarms(each)) for each in (np.abs(residuals), residuals)))
        rows.append([np.median(each) for each in (ours, limit, peer)])
        print("  {:16} ours {:6.0f}   limit {:6.0f}   ADWIN {:6.0f}".format(name, *rows[-1]))
    ours, limit, peer = np.transpose(rows)
    ratio, worst = np.exp(np.log(ours / limit).mean()), (ours / peer).max()
    print(f"  geometric mean {ratio:.2f} times the limit; at worst {worst:.2f} times ADWIN")
    return ratio <= 1.6 and worst <= 1.1


def labels_until(each, alert, start):
    """Labels read between prediction `start` and the alert's first opening or escalation after it."""
    episodes = play(each).episodes(alert)
    times = [time for one in episodes for time in (one.start, *one.escalations) if time >= each.time[start]]
    read = each.label_time[each.label_time >= each.time[start]]
    return (read <= min(times)).sum() if times else np.inf


def second_break(random):
    return scaled(scaled(steady(random, 28_000), 2, 10_000, 15_000), 2, 25_000), BROKEN, 25_000


def slow_ramp(random):
    each = steady(random, 70_000)
    growth = np.interp(np.arange(70_000), (CALM, 70_000), (1, 1.5))
    return each.but(residual=each.residual * growth), BROKEN, CALM


def slower_deliveries(random):
    return traffic.slower(random, traffic.deliveries(random, 10, 3000), CALM), BROKEN, CALM


def served_drop(random):
    each = steady(random, 7000).but(served=np.where(np.arange(7000) < 5000, 1.645, 1.036))
    return each, "CoverageBelowTarget", 5000


def just_under(random, count=1_000_000):
    return steady(random, count, every=1.0).but(served=1.6352)  # covers 89.8%


def caught(random, share):
    trials, held = max(3, round(50 * share)), True
    print(f"\nLabels until the episode, in {trials} trials")
    for make in (second_break, slow_ramp, slower_deliveries, served_drop):
        delays = np.sort([labels_until(*make(random)) for _ in range(trials)])
        median, high = delays[trials // 2], delays[-1 - trials // 10]
        print(
            f"  {make.__name__:18} {np.isfinite(delays).mean():.0%}, median {median:.0f}, 90% by {high:.0f}"
        )
        held &= high <= 500 if make is served_drop else high < np.inf
    runs = max(1, round(5 * share))
    pages = sum(one.severity == "page" for _ in range(runs) for one in play(just_under(random)).episodes())
    print(f"  pages in {runs} runs of a million labels at 89.8%: {pages}")
    return held and not pages


PARTS = {part.__name__: part for part in (null, delay, alerts_streams.noise, alerts_streams.power, caught)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="|".join(PARTS))
    parser.add_argument("--share", type=float, default=1.0, help="the part of the trials to run")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    missed = [
        name for name in options.parts if not PARTS[name](np.random.default_rng(options.seed), options.share)
    ]
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nEvery target was met.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
