import threading

import numpy as np
import pytest

from monitor.daemon.shard import Shard
from monitor.records import conform
from monitor.state.codec import decode, encode
from monitor.state.folder import locked
from monitor.state.store import Store, StoreError, Writes
from tests.support.events import settings_with


def filled(folder):
    """A store left as a crash leaves it: its commits are in the log alone."""
    store = Store(folder / "live")
    for number in range(50):
        store.commit(Writes([b"k%d" % number], [bytes(3000)]))
    copy = folder / "copy"
    copy.mkdir()
    for file in store.folder.iterdir():
        (copy / file.name).write_bytes(file.read_bytes())
    store.close()
    return copy


def flip_a_byte(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 0xFF
    file.write_bytes(data)


def test_a_crashed_store_opens_whole(tmp_path):
    assert len(list(Store(filled(tmp_path)).scan(b"k", b"l"))) == 50


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("*.log", flip_a_byte),
        ("*.log", lambda file: file.unlink()),
        ("*.log", lambda file: file.write_bytes(file.read_bytes()[:9000])),
        ("CURRENT", lambda file: file.unlink()),
        ("MANIFEST-*", flip_a_byte),
        ("COMMITS", lambda file: file.write_text("?")),
    ],
)
def test_damage_is_refused_by_name(tmp_path, pattern, harm):
    folder = filled(tmp_path)
    harm(max(folder.glob(pattern)))
    with pytest.raises(StoreError, match=f"{folder}.*damaged"):
        Store(folder)


@pytest.mark.parametrize(("key", "message"), [(b"f", "format 999.*upgrade"), (b"x", "no format")])
def test_a_newer_or_foreign_format_is_refused(tmp_path, key, message):
    store = Store(tmp_path)
    store.commit(Writes([key], [b"999"]))
    with pytest.raises(StoreError, match=message):
        Shard(store, settings_with(), {}, threading.Event())


@pytest.mark.parametrize("large", [False, True])
def test_a_store_that_is_opened_again_keeps_its_filters(tmp_path, monkeypatch, large):
    Store(tmp_path).close()
    monkeypatch.setattr("monitor.state.store._LARGE_BYTES", 0 if large else 2**40)
    Store(tmp_path).close()
    options = max(tmp_path.glob("OPTIONS-*")).read_text()
    assert "filter_policy=bloomfilter" in options
    assert f"partition_filters={str(large).lower()}" in options


def test_a_folder_has_one_holder_at_a_time(tmp_path):
    with locked(tmp_path), pytest.raises(StoreError, match="in use"), locked(tmp_path):
        pass
    with locked(tmp_path):
        pass


def test_saved_rows_open_under_a_layout_with_other_fields():
    old = np.array([(1.5, 7, 9)], [("time", "f8"), ("gone", "i4"), ("count", "i4")])
    new = conform(
        decode(encode({"rows": old}))["rows"], np.dtype([("count", "i8"), ("added", "f8"), ("time", "f8")])
    )
    assert new.tolist() == [(9, 0.0, 1.5)]
