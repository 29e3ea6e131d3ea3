import pytest

from monitor.config.load import parse_settings
from monitor.errors import MonitorError


def kafka(**changes):
    table = {"brokers": ["kafka:9092", "[::1]:9092"], "topics": [{"name": "in", "kind": "labels"}]}
    return parse_settings({"kafka": table | changes}).kafka


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"brokers": ["a:9092,b:9092"]}, "list each one"),
        ({"brokers": ["PLAINTEXT://a:9092"]}, "host:port"),
        ({"brokers": ["a:99999"]}, "host:port"),
        ({"topics": [{"name": "two words", "kind": "labels"}]}, "not a topic's name"),
        ({"dead_letter_topic": "in"}, "no other use"),
        ({"dead_letter_topic": "{group}-thresholds"}, "no other use"),
        ({"sasl": {"mechanism": "PLAIN", "password": {"env": "P"}}}, "needs a `username`"),
        ({"sasl": {"mechanism": "PLAIN", "username": "u", "password": "in-the-clear"}}, "sasl.password"),
        ({"tls": {"key_file": "key.pem"}}, "cert_file"),
    ],
)
def test_a_mistake_is_named(changes, says):
    with pytest.raises(MonitorError, match=says) as raised:
        kafka(**changes)
    assert "in-the-clear" not in str(raised.value)


def test_the_thresholds_topic_follows_the_group():
    settings = kafka(group="team a/staging")
    assert settings.named(settings.thresholds_topic) == "team-a-staging-thresholds"
