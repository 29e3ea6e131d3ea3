"""kafka-python clients from settings, with safe defaults and errors that name their cause."""

import contextlib
import itertools
import logging
import ssl
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config.kafka import Cluster, Sasl, Tls
from monitor.config.types import Secret
from monitor.errors import MonitorError

Options = dict[str, Any]
Client = TypeVar("Client")

CONNECT_MS = 5000
_numbers = itertools.count(1)


class Unreachable(MonitorError):
    """No broker answered. Waiting may cure it."""


class Refused(MonitorError):
    """The credentials, certificates or permissions will not do. Somebody has to change something."""


def open_consumer(cluster: Cluster, **overrides: object) -> KafkaConsumer:
    return _open(KafkaConsumer, cluster, consumer_options(cluster) | overrides)


def open_producer(cluster: Cluster, **overrides: object) -> KafkaProducer:
    return _open(KafkaProducer, cluster, producer_options(cluster) | overrides)


def open_admin(cluster: Cluster, **overrides: object) -> KafkaAdminClient:
    return _open(KafkaAdminClient, cluster, connection_options(cluster) | overrides)


def consumer_options(cluster: Cluster) -> Options:
    """For `assign` and `seek`. The library's own defaults skip records, or read aborted ones, in silence."""
    return connection_options(cluster) | {
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
    }


def producer_options(cluster: Cluster) -> Options:
    return connection_options(cluster) | {
        "enable_idempotence": True,
        "allow_auto_create_topics": False,
        "max_block_ms": CONNECT_MS,
        "metrics_enabled": False,
    }


def connection_options(cluster: Cluster) -> Options:
    options: Options = {
        "bootstrap_servers": list(cluster.brokers),
        "client_id": f"conformal-monitor-{next(_numbers)}",
        "bootstrap_timeout_ms": CONNECT_MS,
        "reconnect_backoff_max_ms": 1000,  # the default of 30 s would outlast most outages
        "security_protocol": ("SASL_" if cluster.sasl else "") + ("SSL" if cluster.tls else "PLAINTEXT"),
    }
    if cluster.tls:
        options["ssl_context"] = _tls_context(cluster.tls)
    if cluster.sasl:
        options |= _sasl_options(cluster.sasl)
    return options


def ensure_topic(admin: KafkaAdminClient, name: str, configs: dict[str, str], partitions: int = 1) -> None:
    """Create a topic, with the broker's default replication, unless it exists."""
    # Asking first lets a user who may write to the topic, but not create one, get by.
    (found,) = admin.describe_topics([name])
    if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
        with contextlib.suppress(errors.TopicAlreadyExistsError):
            admin.create_topics({name: {"num_partitions": partitions, "configs": configs}})


def _tls_context(tls: Tls) -> ssl.SSLContext:
    reading = tls.ca_file
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            reading = tls.cert_file
            # Without a password OpenSSL would ask for one at the terminal.
            password = _reveal(tls.key_password) if tls.key_password else ""
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except OSError as error:
        key = " with its key and the key's password" if reading == tls.cert_file else ""
        raise Refused(f"kafka.tls: cannot load {reading}{key}: {error.strerror}") from None
    context.check_hostname = tls.check_hostname
    return context


def _sasl_options(sasl: Sasl) -> Options:
    # At DEBUG these print a client's options and the bytes that it sends, the password among them.
    for logger in map(logging.getLogger, ("kafka.admin", "kafka.net", "kafka.protocol")):
        logger.setLevel(max(logging.INFO, logger.getEffectiveLevel()))
    password = _reveal(sasl.password)
    if sasl.mechanism == "OAUTHBEARER":
        return {"sasl_mechanism": sasl.mechanism, "sasl_oauth_token_provider": _Token(sasl.password)}
    return {
        "sasl_mechanism": sasl.mechanism,
        "sasl_plain_username": sasl.username,
        "sasl_plain_password": password,
    }


def _reveal(secret: Secret) -> str:
    try:
        return secret.reveal()
    except MonitorError as error:
        raise Refused(str(error)) from None


class _Token(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, secret: Secret) -> None:
        self._secret = secret

    def token(self) -> str:
        return self._secret.reveal()


def _open(build: Callable[..., Client], cluster: Cluster, options: Options) -> Client:
    networks: list[KafkaNetClient] = []

    def network(**configs: object) -> KafkaNetClient:
        networks.append(KafkaNetClient(**configs))
        return networks[-1]

    with _connection_failures(options["client_id"]) as failures:
        try:
            return build(**options, kafka_client=network)
        except errors.KafkaError as error:
            # A constructor that fails leaves its thread and sockets behind, and we may try for days.
            for each in networks:
                each.close()
            raise _explain(cluster, failures or [error]) from None


@contextlib.contextmanager
def _connection_failures(client_id: str) -> Iterator[list[Exception]]:
    """Why a client's connections fail. The library logs that, and then raises only a timeout."""
    failures: list[Exception] = []

    def note(record: logging.LogRecord) -> bool:
        if (record.threadName or "").endswith(client_id):
            failures.extend(each for each in record.args or () if isinstance(each, Exception))
        return True

    logger = logging.getLogger("kafka.net.manager")
    if not logger.isEnabledFor(logging.WARNING):
        logger.setLevel(logging.WARNING)
        logger.propagate = False
        logger.addHandler(logging.NullHandler())
    logger.addFilter(note)
    try:
        yield failures
    finally:
        logger.removeFilter(note)


def _explain(cluster: Cluster, failures: list[Exception]) -> MonitorError:
    where = f"Kafka at {', '.join(cluster.brokers)}"
    for failure in failures:
        if cluster.sasl and isinstance(failure, errors.SaslAuthenticationFailedError):
            who = f"the user {cluster.sasl.username}" if cluster.sasl.username else "the token"
            return Refused(
                f"{where} refused {who}: authentication failed. "
                f"Check the username, password and mechanism ({cluster.sasl.mechanism}) in [kafka.sasl]"
            )
        if cluster.sasl and isinstance(
            failure, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError
        ):
            return Refused(f"{where} does not offer SASL {cluster.sasl.mechanism}: check [kafka.sasl]")
        if "CERTIFICATE" in str(failure):
            return Refused(f"TLS with {where} failed: {failure}. Check the files in [kafka.tls]")
    cause = next((each for each in failures if not isinstance(each, errors.KafkaTimeoutError)), failures[0])
    return Unreachable(
        f"cannot reach {where} ({cause}). "
        "If it is running, check the address, and the settings in [kafka.tls] and [kafka.sasl]"
    )
