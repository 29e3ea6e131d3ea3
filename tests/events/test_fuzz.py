from tests.benchmarks.fuzz import fuzz


def test_damaged_records_raise_nothing_and_reach_every_reason():
    outcomes = fuzz(0, lambda rounds: rounds < 2000)
    expected = {"", "ignored", "malformed", "null_value", "wrong_type", "missing_field"}
    assert set(outcomes) == expected | {"bad_number", "bad_time", "null_label", "too_large"}
