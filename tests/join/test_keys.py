import numpy as np

from monitor.join.keys import Sieve, store_keys
from monitor.state.store import Store, Writes


def test_a_sieve_never_hides_a_stored_id_and_learns_to_stop_the_rest(tmp_path):
    stored, absent = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 5000))
    stored[:4] = 0, -1, -(2**63), 2**63 - 1
    store = Store(tmp_path, durable=False)
    store.commit(Writes(store_keys(stored, stored), [b"rows"] * len(stored)))
    sieve, passed = Sieve(store, len(stored)), []
    for _ in range(6):
        assert sieve.may_hold(stored).all()
        passed.append(sieve.may_hold(absent).mean())
        sieve.renew(len(stored), effort=1000)
    assert passed[0] == 1
    assert passed == sorted(passed, reverse=True)
    assert passed[-1] < 0.001
    sieve.add(absent)
    assert sieve.may_hold(absent).all()
