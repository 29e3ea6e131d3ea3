"""Random draws that are a function of the event, so that no result depends on order or restarts."""

import numpy as np

from monitor.stats.compiled import inner

# Two uses of one draw are dependent: APS and the test's tie-break sharing one raises false alarms.
SET_DRAW = 1
TIE_DRAW = 2  # a test with several channels adds the channel's number


@inner
def mixed(state: int, word: int) -> int:
    """Fold a word into a 64-bit hash, with SplitMix64's finaliser."""
    # With the compiler off, `+` and `*` would warn of the overflow that is meant here.
    bits = np.add(np.uint64(np.int64(state)) ^ np.uint64(np.int64(word)), np.uint64(0x9E3779B97F4A7C15))
    bits = np.multiply(bits ^ (bits >> np.uint64(30)), np.uint64(0xBF58476D1CE4E5B9))
    bits = np.multiply(bits ^ (bits >> np.uint64(27)), np.uint64(0x94D049BB133111EB))
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inner
def uniform(purpose: int, seed: int, key: int, time: float) -> float:
    """A draw in (0, 1) from the purpose, a stream's seed, a prediction's key and its time."""
    bits = mixed(mixed(mixed(mixed(0, purpose), seed), key), int(time * 1000.0))
    return ((bits & 0xFFFFFFFFFFFFF) + 0.5) / 2.0**52
