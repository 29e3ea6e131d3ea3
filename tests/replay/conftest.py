import csv
import json
import logging

import pytest

from monitor.cli import app


@pytest.fixture
def command(capsys, monkeypatch):
    """Run `replay` in this process, and return what it printed."""
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)

    def command(*arguments):
        app(["replay", *map(str, arguments)], result_action="return_value")
        printed = capsys.readouterr()
        assert not printed.err
        return printed.out

    return command


@pytest.fixture
def summary(command):
    return lambda *arguments: json.loads(command(*arguments, "--json"), parse_constant=pytest.fail)


@pytest.fixture
def decided(summary, tmp_path):
    """The summary, and the rows of `--decisions`."""

    def decided(*arguments):
        result = summary(*arguments, "--decisions", tmp_path / "decisions.csv")
        with (tmp_path / "decisions.csv").open(newline="", encoding="utf-8") as file:
            return result, list(csv.DictReader(file))

    return decided
