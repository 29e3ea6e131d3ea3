import pytest

from monitor.sources.files import formats, lines, sorting
from tests.support.files import read_plain


@pytest.fixture
def read(tmp_path):
    """Read some text as a predictions file."""

    def read(text, labels=None, **settings):
        paths = {}
        for name, content in (("rows.csv", text), ("labels.csv", labels)):
            if content is not None:
                paths[name] = tmp_path / name
                paths[name].write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_plain(*paths.values(), **settings)

    return read


@pytest.fixture
def tiny_blocks(monkeypatch):
    """A small file then meets all that a huge one does: many chunks, many runs, merges of merges."""
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr("monitor.sources.files.delimited._CHARACTERS_A_COLUMN", 1)
    monkeypatch.setattr(formats, "PARQUET_ROWS", 40)
    monkeypatch.setattr(sorting, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(sorting, "MERGE_BYTES", 3000)
    monkeypatch.setattr(sorting, "MOST_OVERLAP", 2)
