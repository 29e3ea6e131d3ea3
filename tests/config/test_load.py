import pytest

from monitor.config.load import from_plain, load_settings, to_plain
from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.errors import MonitorError


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "monitor.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "monitor.toml")

    return load


def test_a_model_inherits_the_defaults_that_it_does_not_set(load):
    settings = load("""
        [defaults]
        window = 500
        deadline = "2d"
        [models.eta]
        coverage = 0.975
    """)
    assert (settings.model("eta").window, settings.model("eta").deadline) == (500, 172800)
    assert (settings.model("eta").targets, settings.model("other").targets) == ((0.975,), (0.9,))
    assert from_plain(to_plain(settings), Settings) == settings


def test_paths_start_at_the_file(load, tmp_path):
    assert load('state = "data"').state == tmp_path / "data"


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load("[defaults]\r\nwindow = 5\r\n", "utf-8-sig") == load("[defaults]\nwindow = 5\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[defaults]\nwindwo = 5", r"unknown key `windwo` in \[defaults\].*`window`"),
        ("[models.eta.alerts]\nloud = true", r"unknown key `loud` in \[models.eta.alerts\]"),
        ("coverage = 0.8", r"unknown key `coverage`.*\[defaults\]"),
        ("[models.eta]\nwindow = 'many'", r"models.eta.window"),
        ("[defaults]\ndeadline = 'soon'", "'soon' is not a duration"),
        ("[defaults]\ndeadline = 0", "above zero"),
        ("[defaults]\ncoverage = 90", "coverage"),
        ("[defaults]\nmethod = 'magic'", "'magic'.*adaptive"),
        ("timezone = 'Mars/Olympus'", "Mars/Olympus"),
        ("token = 'hunter2'", "env"),
        ("models = 3", "models"),
        ("[defaults", r"end of document\): \[defaults$"),
        ("[defaults]\r\ndeadline = 30d\r\nwindow = 5", r"line 2.*: deadline = 30d$"),
        ("listen =\u00a0'a:1'", r"listen =\\xa0'a:1'"),
        ("token = hunter2", "line 1.*: token"),
        ("sasl = { username = 'me', password = 'hunter2 }\n", "username = 'me', password"),
        ("url = https://me:hunter2@host", "url = https"),
        ("[model.eta]\nwindow = 5", "did you mean `models`"),
        ("[defaults]\nlisten = 'a:1'", "at the top, before the first"),
        ("[models.eta]\nfalse_alarm_budget = '1y'", r"belongs in \[models.eta.alerts\]"),
        ("[defaults]\nsegment_by = 'city'", r"expected a list in \[brackets\], got text"),
        ("[defaults]\ncoverage = '90%'", "expected a number or a list"),
        ("[kafka]\nbrokers = ['a:1']\n[kafka.topics]", r"starts with \[\[kafka.topics\]\]"),
        ("listen = '9655'", "HOST:PORT"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(MonitorError, match=cause) as refusal:
        load(text)
    assert "monitor.toml" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_the_file_is_not_blamed_for_an_option(tmp_path):
    (tmp_path / "monitor.toml").write_text("")
    with pytest.raises(MonitorError, match=r"^window: "):
        load_settings(tmp_path / "monitor.toml", {"window": 0})


def test_a_duration_prints_as_it_can_be_written():
    assert Duration.parse(str(Duration(1_234_567))) == 1_234_567
    assert [Duration(each).roughly() for each in (0.25, -90, 1_234_567)] == ["0.25s", "-1.5m", "14.3d"]


def test_secrets_come_from_the_environment_or_a_file(load, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("from-file\n")
    monkeypatch.setenv("SOME_TOKEN", "from-env")
    assert load("token = { file = 'token' }").token.reveal() == "from-file"
    assert load("token = { env = 'SOME_TOKEN' }").token.reveal() == "from-env"
    with pytest.raises(MonitorError, match="NO_SUCH_TOKEN is missing"):
        load("token = { env = 'NO_SUCH_TOKEN' }").token.reveal()


@pytest.mark.parametrize(
    ("shards", "cause"),
    [
        ('{ name = "x", models = ["eta"] }, { name = "y", models = ["eta"] }', "shards x and y.*remove it"),
        ('{ name = "x", models = ["other"] }', "'eta' is in no shard: add it"),
        ('{ name = "x", models = ["*"], topics = ["p"] }', "no shard reads the topic l"),
        ('{ name = "x", models = ["*"], topics = ["p", "l", "q"] }', "names the topic q"),
        ('{ name = "../x", models = ["*"] }', "cannot name a shard"),
    ],
)
def test_shards_must_cover_each_model_once(load, shards, cause):
    with pytest.raises(MonitorError, match=cause):
        load(f"""
            failover.shards = [{shards}]
            models.eta.window = 5
            kafka.brokers = ["localhost:9092"]
            kafka.topics = [{{ name = "p", kind = "predictions" }}, {{ name = "l", kind = "labels" }}]
        """)
