import json
import math
import os
import pty
import random
import subprocess
import sys

import pytest

from monitor.errors import MonitorError
from tests.support.files import write_rows
from tests.support.shared import shared_file

START = 1_700_000_000


def regression(count, scale=lambda number: 1.0, delay=90):
    draw = random.Random(1)
    return [
        {
            "id": f"r{number}",
            "time": START + 60 * number,
            "city": "ab"[number % 2],
            "prediction": 10.0,
            "label": 10 + draw.gauss(0, scale(number)),
            "label_time": START + 60 * number + delay,
        }
        for number in range(count)
    ]


def counted(counts):
    return {outcome: count for outcome, count in counts.items() if count}


@pytest.mark.parametrize("name", ["flights_delay", "flights_status"])
def test_real_flights_are_all_counted_and_covered(summary, name):
    result = summary(shared_file(f"streams/{name}.csv.gz"))
    assert counted(result["labels"]) == {"matched": 131_525}
    assert list(result["labels"]) == ["matched", "orphaned", "duplicate", "conflict", "rejected", "waiting"]
    assert result["predictions"]["matched"] == 131_525
    assert result["predictions"]["expired"] + result["predictions"]["pending"] == 3477
    assert result["coverage"] == pytest.approx(0.9, abs=0.01)


def test_decisions_are_the_naive_quantile_of_the_labels_known_by_then(decided, tmp_path):
    rows = regression(300)
    del rows[150]["label"]
    result, decisions = decided(
        write_rows(tmp_path / "rows.csv", rows), "--method", "rolling", "--window", 99
    )
    assert list(decisions[0]) == ["id", "q_hat", "lower", "upper", "set", "covered"]
    assert list(decisions[0].values()) == ["r0", "", "", "", "", ""]
    assert [each["id"] for each in decisions] == [row["id"] for row in rows]
    for row, decision in list(zip(rows, decisions, strict=True))[110:]:
        known = [abs(r["label"] - 10) for r in rows if "label" in r and r["label_time"] < row["time"]]
        threshold = sorted(known[-99:])[89]
        numbers = [float(decision[name]) for name in ("q_hat", "lower", "upper")]
        assert numbers == pytest.approx([threshold, 10 - threshold, 10 + threshold])
        assert decision["covered"] == (
            str(int(abs(row["label"] - 10) <= threshold)) if "label" in row else ""
        )
    verdicts = [int(each["covered"]) for each in decisions if each["covered"]]
    assert result["coverage"] == sum(verdicts) / len(verdicts)


def test_coverage_and_decisions_are_those_of_the_segment(decided, tmp_path):
    path = write_rows(tmp_path / "rows.csv", regression(3000, lambda number: (1, 10)[number % 2]))
    result, decisions = decided(path, "--segment-by", "city", "--method", "rolling")
    last = {each["segment"]: float(each["q_hat"]) for each in decisions[-2:]}
    assert last == pytest.approx({"a": 1.645, "b": 16.45}, rel=0.1)
    verdicts = [int(each["covered"]) for each in decisions if each["covered"]]
    assert (result["scored"], result["covered"]) == (len(verdicts), sum(verdicts))
    assert result["models"][0]["coverage"] == result["coverage"]
    assert [each["segment"] for each in result["models"][0]["segments"]] == ["a", "b"]


def test_sets_are_json_and_no_text_is_a_formula(decided, tmp_path):
    ids = ["=1+1", "@a", "+b", "-c", "-5", 'a,"b"\nc']
    draw = random.Random(0)
    rows = [
        {
            "id": name,
            "probabilities": {"=x": (p := draw.random()), "y": 1 - p},
            "label": "=x" if draw.random() < p else "y",
        }
        | {"model": "-m" if name == "@a" else "m"}
        for name in [*range(200), *ids]
    ]
    _, decisions = decided(write_rows(tmp_path / "rows.jsonl", rows))
    assert [each["id"] for each in decisions[200:]] == ["'=1+1", "'@a", "'+b", "'-c", "-5", ids[-1]]
    assert decisions[201]["model"] == "'-m"
    for row, decision in zip(rows[100:200], decisions[100:200], strict=True):
        members = [name for name, p in row["probabilities"].items() if 1 - p <= float(decision["q_hat"])]
        assert sorted(json.loads(decision["set"])) == members
        assert decision["covered"] == str(int(row["label"] in members))


def test_any_row_order_and_format_give_one_result_with_or_without_a_report(decided, tmp_path):
    rows = regression(1500, lambda number: 1 + 4 * (number > 800))
    for row in rows:
        row["time"] -= row["time"] % 600
    expected = decided(write_rows(tmp_path / "rows.csv", rows))
    random.Random(0).shuffle(rows)
    report = tmp_path / "report.html"
    assert decided(write_rows(tmp_path / "rows.parquet", rows), "--report", report) == expected
    assert "rows.parquet" in report.read_text()


@pytest.mark.parametrize(("column", "options"), [("model", []), ("version", []), ("h", ["--identity", "h"])])
def test_rows_with_one_id_are_each_scored_against_their_own_label(decided, tmp_path, column, options):
    rows = [
        row | {column: name, "prediction": value, "label": row["label"] - 10 + value}
        for row in regression(400)
        for name, value in (("one", 0), ("two", 1000))
    ]
    result, decisions = decided(write_rows(tmp_path / "rows.csv", rows), *options)
    assert counted(result["predictions"]) == counted(result["labels"]) == {"matched": 800}
    assert len(decisions) == 800
    assert all(model["q_hat"] < 3 for model in result["models"])


def test_in_a_second_file_one_label_scores_both_versions(summary, tmp_path):
    predictions = write_rows(tmp_path / "p.csv", [{"id": 42, "version": v, "prediction": 1} for v in (1, 2)])
    labels = write_rows(tmp_path / "l.jsonl", [{"id": "42", "label": value} for value in (None, 0, 0)])
    result = summary(predictions, "--labels", labels, "--label-delay", "5")
    assert counted(result["predictions"]) == {"matched": 2}
    assert counted(result["labels"]) == {"matched": 1, "duplicate": 1}
    assert result["coverage"] is None


def test_every_bad_row_is_counted_and_the_table_says_where(summary, command, tmp_path):
    path = write_rows(tmp_path / "rows.csv", regression(50))
    with path.open("a") as file:
        file.write(f"ragged\nx,{START},a,[red]\x1b[0m,,\ny,{START},a,,,\nr0,{START},a,10,,\n")
    assert counted(summary(path)["predictions"]) == {"matched": 50, "rejected": 3, "duplicate": 1}
    table = " ".join(command(path).split())
    assert "Predictions 54: 50 matched, 1 duplicate, 3 rejected" in table
    assert "line 52: the line has 1 fields where the header has 6" in table
    assert "[red]" in table
    assert "\x1b" not in table


def test_ids_that_never_meet_are_shown(command, tmp_path):
    predictions = write_rows(tmp_path / "p.csv", [{"id": "007", "prediction": 1}])
    labels = write_rows(tmp_path / "l.csv", [{"id": "7", "label": 1}])
    assert "such as ['007'], and labels ['7']" in command(predictions, "--labels", labels)


def test_a_doubtful_reading_is_pointed_out(summary, tmp_path):
    rows = [{"time": 45244 + n, "p_a": 0.5, "p_b": 0.5, "city": "", "label": "a."} for n in range(30)]
    notes = " ".join(summary(write_rows(tmp_path / "rows.csv", rows), "--segment-by", "city")["notes"])
    for words in ("before 1974", "at once", "`city` is always empty", "classes (30)", "include 'a.'"):
        assert words in notes


def test_labels_dated_as_spreadsheet_days_are_pointed_out(summary, tmp_path):
    rows = [{"time": START + n, "label_time": 45244.5, "prediction": 1, "label": 2} for n in range(3)]
    assert "before 1974" in " ".join(summary(write_rows(tmp_path / "rows.csv", rows))["notes"])


def test_a_class_that_is_never_covered_is_pointed_out_with_its_remedy(summary, tmp_path):
    rows = [{"p_ok": 0.9, "p_fraud": 0.1, "label": "ok" if n % 25 else "fraud"} for n in range(3000)]
    path, settings = write_rows(tmp_path / "rows.csv", rows), tmp_path / "own.toml"
    assert "worst of all 'fraud'. `per_class = true`" in " ".join(summary(path)["notes"])
    settings.write_text("defaults.per_class = true")
    assert "per_class" not in " ".join(summary(path, "--config", settings)["notes"])


def test_digits_that_are_no_epoch_time_are_pointed_out(summary, tmp_path):
    path = write_rows(tmp_path / "rows.csv", [{"time": 20240131120000, "prediction": 1}])
    assert "after 2190" in " ".join(summary(path)["notes"])


def test_a_probability_scored_as_a_number_is_pointed_out_and_the_remedy_works(summary, tmp_path):
    rows = [{"prediction": n / 40, "label": n % 2} for n in range(40)]
    path = write_rows(tmp_path / "rows.csv", rows)
    assert "For a classifier" in " ".join(summary(path)["notes"])
    mended = summary(path, "--column", "probabilities=prediction", "--classes", "0,1")
    assert (mended["models"][0]["score"], mended["labels"]["matched"]) == ("lac", 40)
    shares = summary(write_rows(path, [*rows, {"prediction": 0.5, "label": 0.4}]))
    assert "For a classifier" not in " ".join(mended["notes"] + shares["notes"])


def test_a_cut_off_parquet_file_is_named_and_our_copy_is_not(command, tmp_path):
    path = write_rows(tmp_path / "rows.parquet", regression(5))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(MonitorError, match=r"rows\.parquet") as refusal:
        command(path)
    assert "linked" not in str(refusal.value)


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    command = [sys.executable, "-m", "monitor", "replay", write_rows(tmp_path / "rows.csv", regression(5))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_label_delay_may_be_a_fraction_of_a_second(summary, tmp_path):
    path = write_rows(tmp_path / "rows.csv", [{"time": START, "prediction": 1, "label": 2}])
    assert summary(path, "--label-delay", "1.5")["end"] == START + 1.5


def test_options_win_over_the_settings_and_a_calibration_file_starts_warm(decided, tmp_path):
    write_rows(tmp_path / "held.csv", [{"prediction": 0, "label": n} for n in range(1, 100)])
    (tmp_path / "own.toml").write_text(
        '[models.eta]\ncoverage = 0.5\nmethod = "split"\ncalibration_file = "held.csv"\n'
        'label_source = "gps"\n[replay]\nmodel = "eta"\ncolumns = { prediction = "guess", label = "wrong" }\n'
    )
    path = write_rows(tmp_path / "rows.csv", [{"guess": 0, "truth": 81}])
    result, (decision,) = decided(
        path, "--config", tmp_path / "own.toml", "--coverage", 0.8, "--column", "label=truth"
    )
    assert (float(decision["q_hat"]), result["coverage"]) == (80, 0)


def test_an_infinite_threshold_leaves_the_json_strict(decided, tmp_path):
    path = write_rows(tmp_path / "rows.csv", regression(600, lambda number: 1.02**number))
    result, decisions = decided(path, "--method", "aci")
    assert any(each["q_hat"] and math.isinf(float(each["q_hat"])) for each in decisions)
    assert result["models"][0]["infinite"] > 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--decisions", "rows.csv"], "would be overwritten"),
        (["--report", "nowhere/r.html"], "folder is missing"),
        (["--labels", "absent.csv"], "cannot read absent.csv"),
        (["--coverage", "90"], "between 0 and 1"),
        (["--score", "normalised"], "no row .* fits its model: .*std"),
        (["--method", "magic"], "magic"),
        (["--label-delay", "soon"], "not a duration"),
        (["--column", "y_hat"], "FIELD=NAME"),
        (["--segment-by", "country"], "no column 'country'"),
    ],
)
def test_a_mistake_is_named(command, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "rows.csv", regression(5))
    with pytest.raises(MonitorError, match=cause):
        command("rows.csv", *options)


def test_progress_goes_to_a_terminal_and_leaves_the_output_and_the_disk_clean(tmp_path):
    path = write_rows(tmp_path / "rows.csv", regression(50))
    (scratch := tmp_path / "scratch").mkdir()
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "monitor", "replay", path, "--json"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "TMPDIR": str(scratch)},
    ) as process:
        os.close(terminal)
        shown = b""
        try:
            while more := os.read(screen, 4096):
                shown += more
        except OSError:  # how Linux reports the end of a terminal's output
            pass
        assert json.load(process.stdout)["labels"]["matched"] == 50
    os.close(screen)
    assert b"Replaying" in shown
    assert not list(scratch.iterdir())


def test_a_break_is_listed_as_an_episode(summary, command, tmp_path):
    path = write_rows(tmp_path / "rows.csv", regression(12_000, lambda number: 1 + 3 * (number >= 8000)))
    result = summary(path)
    assert result["exchangeability_alarms"] >= 1
    assert all(each["start"] >= START + 60 * 8000 for each in result["alerts"])
    (episode,) = [each for each in result["alerts"] if each["alert"] == "ExchangeabilityBroken"]
    assert {"model": "default", "segment": ""}.items() <= episode.items()
    assert episode["end"] is None or episode["end"] > episode["start"]
    assert "1 ExchangeabilityBroken" in command(path)


def test_an_empty_first_prediction_costs_only_its_own_row(summary, tmp_path):
    rows = regression(50)
    rows[0]["prediction"] = None
    result = summary(write_rows(tmp_path / "rows.csv", rows))
    assert (result["models"][0]["score"], result["labels"]["matched"]) == ("absolute", 49)
