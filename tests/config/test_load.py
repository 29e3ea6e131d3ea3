import pytest

from monitor.config.load import from_plain, load_settings, to_plain
from monitor.config.settings import Settings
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
        ("[defaults", "line 1|end of document"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(MonitorError, match=cause) as refusal:
        load(text)
    assert "monitor.toml" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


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
