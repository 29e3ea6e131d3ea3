import base64
import contextlib
import json
import logging
import threading
import time

import pytest

from monitor.config.kafka import Cluster, Sasl, Tls
from monitor.config.types import Secret
from monitor.errors import MonitorError
from monitor.sources.kafka.clients import Refused, Unreachable, open_admin, open_consumer, open_producer
from tests.support.kafka import PASSWORD, USER, make_certificate
from tests.support.servers import free_port, wait_for


def signing_in(broker, tmp_path, mechanism, password):
    (tmp_path / "password").write_text(password + "\n")
    username = "" if mechanism == "OAUTHBEARER" else USER
    sasl = Sasl(mechanism=mechanism, username=username, password=Secret(file=tmp_path / "password"))
    return Cluster(brokers=(broker.sasl_address,), tls=Tls(ca_file=broker.certificate), sasl=sasl)


def unsigned_token():
    parts = ({"alg": "none"}, {"sub": USER, "iat": time.time() - 60, "exp": time.time() + 3600})
    return "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts)


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN", "OAUTHBEARER"])
def test_sasl_over_tls_signs_in_and_logs_no_secret(broker, tmp_path, caplog, mechanism):
    password = unsigned_token() if mechanism == "OAUTHBEARER" else PASSWORD
    cluster = signing_in(broker, tmp_path, mechanism, password)
    with caplog.at_level(logging.DEBUG, "kafka"), open_admin(cluster, bootstrap_timeout_ms=60_000) as admin:
        assert admin.describe_cluster()["brokers"]
    assert caplog.text
    assert password not in caplog.text


def test_mutual_tls(broker):
    tls = Tls(ca_file=broker.certificate, cert_file=broker.certificate, key_file=broker.key)
    with open_admin(Cluster(brokers=(broker.tls_address,), tls=tls), bootstrap_timeout_ms=60_000) as admin:
        assert admin.describe_cluster()["brokers"]


@pytest.mark.parametrize(
    ("mechanism", "says"),
    [("SCRAM-SHA-512", "refused the user monitor"), ("SCRAM-SHA-256", "does not offer")],
)
def test_a_refused_sign_in_names_its_cause(broker, tmp_path, mechanism, says):
    def attempt():
        # The client loses the broker's answer if it reads the hang-up with it. The daemon tries again too.
        with contextlib.suppress(Unreachable):
            open_consumer(signing_in(broker, tmp_path, mechanism, "mistyped"), bootstrap_timeout_ms=2000)

    with pytest.raises(Refused, match=says) as raised:
        wait_for(attempt, "a refusal")
    assert "mistyped" not in str(raised.value)


def test_an_untrusted_certificate_is_named(broker, tmp_path):
    make_certificate(tmp_path / "other.pem", tmp_path / "other.key")
    with pytest.raises(MonitorError, match="certificate verify failed") as raised:
        open_admin(Cluster(brokers=(broker.tls_address,), tls=Tls(ca_file=tmp_path / "other.pem")))
    assert not isinstance(raised.value, Unreachable)


def test_a_missing_certificate_file_is_named(tmp_path):
    with pytest.raises(MonitorError, match=r"absent\.pem: No such file"):
        open_admin(Cluster(brokers=(f"127.0.0.1:{free_port()}",), tls=Tls(ca_file=tmp_path / "absent.pem")))


@pytest.mark.parametrize("opener", [open_admin, open_consumer, open_producer])
def test_a_failed_connection_leaves_no_thread(opener):
    before = set(threading.enumerate())
    with pytest.raises(Unreachable, match="cannot reach Kafka"):
        opener(Cluster(brokers=(f"127.0.0.1:{free_port()}",)), bootstrap_timeout_ms=200)
    assert set(threading.enumerate()) <= before


def test_transactions_work_on_one_node(broker):
    topic = broker.create_topic()
    producer = broker.producer(transactional_id=topic)
    producer.init_transactions()
    for value, end in ((b"aborted", producer.abort_transaction), (b"kept", producer.commit_transaction)):
        producer.begin_transaction()
        producer.send(topic, value).get(60)
        end()
    producer.close(10)
    broker.produce(topic, [None])
    wait_for(lambda: [record.value for record in broker.read(topic)] == [b"kept", None], "the commit")
