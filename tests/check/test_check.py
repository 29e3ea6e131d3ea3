import subprocess
import sys
import time

import pytest

from monitor.check.report import check_settings
from monitor.config.load import load_settings
from monitor.errors import MonitorError
from tests.events.examples import framed
from tests.support.servers import free_port

START = int(time.time()) - 86400


def predictions(count=100, **fields):
    return [{"id": f"order-{n}", "time": START + n, "prediction": n, **fields} for n in range(count)]


def labels(count=100, spell="order-{}".format, **fields):
    return [{"id": spell(n), "time": START + n + 600, "label": n + 1, **fields} for n in range(count)]


def settings_file(folder, address, topics, extra=""):
    entries = "".join(
        f'[[kafka.topics]]\nname = "{name}"\nkind = "{kind}"\n{more}\n' for name, kind, more in topics
    )
    path = folder / "monitor.toml"
    path.write_text(f'{extra}\n[kafka]\nbrokers = ["{address}"]\n{entries}')
    return path


def checked(path, records=2000, search=10**6):
    lines = []
    return check_settings(load_settings(path), records, search, lines.append), "\n".join(lines)


def command(path):
    arguments = [sys.executable, "-m", "monitor", "check", "--config", path]
    return subprocess.run(arguments, capture_output=True, text=True, cwd=path.parent)


@pytest.fixture
def filled(broker, tmp_path):
    """Writes two topics, and returns a settings file for them."""

    def fill(first, second, extra="", mapping="", label_mapping=""):
        names = broker.create_topic(partitions=3), broker.create_topic(partitions=2)
        for name, values in zip(names, (first, second), strict=True):
            broker.produce(name, values)
        topics = zip(names, ("predictions", "labels"), (mapping, label_mapping), strict=True)
        return settings_file(tmp_path, broker.address, topics, extra)

    return fill


def test_a_sound_set_up_passes_and_leaves_no_trace(broker, filled):
    path = filled(predictions(), labels(80))
    with broker.admin() as admin:
        before = sorted(admin.list_topics()), admin.list_groups()
        done = command(path)
        assert (sorted(admin.list_topics()), admin.list_groups()) == before
    assert (done.returncode, done.stderr) == (0, "")
    for words in (
        'prediction id="order-',
        'label id="order-',
        "80 of 80 labels",
        "median 10m",
        "No problem found",
    ):
        assert words in done.stdout
    assert list(path.parent.iterdir()) == [path]


def test_ids_that_never_match_fail_with_samples_from_both_sides(filled):
    done = command(filled(predictions(), labels(spell=str)))
    assert done.returncode == 1
    for words in ("0 of 100 labels", "prediction ids  'order-", "label ids       '", "differ by a prefix"):
        assert words in done.stdout
    assert "1 problem" in done.stderr


def test_late_labels_find_predictions_from_before_the_sample(filled):
    path = filled(predictions(3000), labels(50))
    problems, text = checked(path, records=100)
    assert problems == 0
    assert "50 of 50 labels" in text
    problems, text = checked(path, records=100, search=500)
    assert problems == 1
    assert "raise --search" in text


NESTED = [{"meta": {"ref": "a"}, "output": [1]}]
CLASSES = predictions(prediction=None, probabilities={"yes": 0.5, "no": 0.5})
MISTAKES = {
    "unmapped": ((NESTED, labels()), ["missing_field", "The record has: meta.ref, output[0]."]),
    "renamed": (
        (predictions(prediction=None, y_hat=1), labels()),
        ["100 of 100 predictions have no `prediction`", "y_hat."],
    ),
    "framed": (([framed(1, {})], labels()), ['set format = "registry"']),
    "filter": ((predictions(), labels(), "", 'where.type = "x"'), ["none of 100 records gives a prediction"]),
    "empty": ((predictions(), []), ["is empty"]),
    "dates": ((predictions(time="01-09-2018"), labels()), ["ambiguous", "Set `time_format`"]),
    "future": ((predictions(), labels(time=START + 10**6)), ["dated in the future"]),
    "model": ((predictions(), labels(model="eta")), ["name the model 'eta'"]),
    "source": ((predictions(), labels(), "", "", 'source = "audit"'), ["`label_source` agree"]),
    "deadline": ((predictions(), labels(), 'defaults.deadline = "5m"'), ["the longest delay is 10m"]),
    "score": ((predictions(), labels(), 'defaults.score = "cqr"'), ["100 of 100 predictions cannot be used"]),
    "text": ((predictions(), labels(label="cat")), ["100 of 100 labels cannot be used"]),
    "classes": ((CLASSES, labels(label="Y")), ["classes that it never lists"]),
    "horizons": ((predictions(h=1) + predictions(h=2), labels()), ["`identity`"]),
    "shard": (
        (predictions(), labels(), '[[failover.shards]]\nname = "a"\nmodels = ["eta"]'),
        ["in no shard"],
    ),
    "segment": ((predictions(), labels(), 'defaults.segment_by = ["city"]'), ["no prediction has `city`"]),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_one_problem_that_says_what_to_change(filled, name):
    arguments, phrases = MISTAKES[name]
    problems, text = checked(filled(*arguments))
    print(text)
    assert problems == 1
    assert all(phrase in text for phrase in phrases)


def test_a_rare_bad_record_is_a_warning_and_its_text_stays_text(filled):
    problems, text = checked(filled([*predictions(300), b"\x1b[2J garbage"], labels(), "[models.typo]"))
    assert problems == 0
    assert text.count("Warning") == 2
    assert "\\x1b[2J garbage" in text
    assert "\x1b" not in text


def test_a_misspelt_topic(broker, tmp_path):
    name = broker.create_topic()
    problems, text = checked(settings_file(tmp_path, broker.address, [(name[:-1], "predictions", "")]))
    assert problems == 2
    assert f"Did you mean {name}?" in text
    assert "No topic carries labels" in text


def test_both_kinds_on_one_topic_written_in_transactions(broker, tmp_path):
    name = broker.create_topic()
    producer = broker.producer(transactional_id=name)
    producer.init_transactions()
    for value, end in (
        (b'{"id": 1, "prediction": 1}', producer.commit_transaction),
        (b'{"id": 1, "label": 1}', producer.commit_transaction),
        (b"aborted", producer.abort_transaction),
    ):
        producer.begin_transaction()
        producer.send(name, value).get(60)
        end()
    producer.close()
    topics = [(name, "predictions", 'unless.prediction = ""'), (name, "labels", 'unless.label = ""')]
    problems, text = checked(settings_file(tmp_path, broker.address, topics), records=1)
    assert "1 of 1 labels" in text
    assert problems == 0, text


def test_no_broker(tmp_path):
    with pytest.raises(MonitorError, match="cannot reach Kafka"):
        checked(settings_file(tmp_path, f"127.0.0.1:{free_port()}", [("events", "labels", "")]))


def test_settings_alone(tmp_path):
    path = tmp_path / "monitor.toml"
    path.write_text("")
    assert checked(path) == (
        0,
        "The settings are valid. They have no [kafka], so events are taken over HTTP.",
    )
    path.write_text('[defaults]\ncalibration_file = "absent.csv"')
    with pytest.raises(MonitorError, match=r"absent\.csv"):
        checked(path)
    (tmp_path / "absent.csv").write_text("prediction,label\n1,2\nx,4\n")
    assert "Left out 1 of 2 rows" in command(path).stderr
    path.write_text("[defaults]\ncoverag = 0.9")
    done = command(path)
    assert done.returncode == 1
    assert "coverag" in done.stderr
