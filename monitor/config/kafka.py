"""The broker and its topics."""

import re
from pathlib import Path
from typing import Annotated, Literal

from monitor.config.inputs import Mapping
from monitor.config.types import Secret, Section, about

_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_BROKER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>[0-9]{1,5}))?")


class Topic(Mapping, frozen=True, kw_only=True):
    """One kind of event on one topic. List a topic twice, with filters, if it carries both kinds."""

    name: Annotated[str, about("The topic.")]
    kind: Annotated[Literal["predictions", "labels"], about("What it carries.")]
    source: Annotated[str, about("For labels: the label source that they belong to.")] = "default"
    partitions: Annotated[
        tuple[Annotated[int, about("", ge=0)], ...], about("Read only these partitions. Empty: all.")
    ] = ()


class Tls(Section, frozen=True, kw_only=True):
    """An empty table turns TLS on, trusting the system's certificate authorities."""

    ca_file: Annotated[Path | None, about("The authorities to trust, as PEM. Unset: the system's.")] = None
    cert_file: Annotated[Path | None, about("The client's certificate, as PEM, for mutual TLS.")] = None
    key_file: Annotated[Path | None, about("Its private key, unless `cert_file` holds that too.")] = None
    key_password: Annotated[Secret | None, about("The password of an encrypted key.")] = None
    check_hostname: Annotated[bool, about("Whether a broker's certificate must name its host.")] = True

    def __post_init__(self) -> None:
        if self.cert_file is None and (self.key_file or self.key_password):
            raise ValueError("a key needs its `cert_file`")


class Sasl(Section, frozen=True, kw_only=True):
    mechanism: Annotated[
        Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "OAUTHBEARER"], about("How to sign in.")
    ]
    username: Annotated[str, about("The user. `OAUTHBEARER` has none.")] = ""
    password: Annotated[
        Secret, about("The password, or the bearer token, which is read anew for each connection.")
    ]

    def __post_init__(self) -> None:
        if not self.username and self.mechanism != "OAUTHBEARER":
            raise ValueError(f"{self.mechanism} needs a `username`")


class Cluster(Section, frozen=True, kw_only=True):
    """All that a client needs in order to connect."""

    brokers: Annotated[tuple[str, ...], about("Bootstrap servers, as `host:port`.", min_length=1)]
    tls: Tls | None = None
    sasl: Sasl | None = None

    def __post_init__(self) -> None:
        for broker in self.brokers:
            match = _BROKER.fullmatch(broker)
            if not match or int(match["port"] or 0) > 65535:
                raise ValueError(f"{broker!r} is not a broker's address: list each one as `host:port`")


class KafkaSettings(Cluster, frozen=True, kw_only=True):
    topics: Annotated[tuple[Topic, ...], about("What to read.", min_length=1)]
    group: Annotated[str, about("The consumer group that offsets are committed to.", min_length=1)] = (
        "conformal-monitor"
    )
    thresholds_topic: Annotated[
        str, about("The compacted topic for thresholds; `{group}` stands for the group. Empty: none.")
    ] = "{group}-thresholds"
    dead_letter_topic: Annotated[
        str, about("The topic for copies of rejected records; `{group}` likewise. Empty: none.")
    ] = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        read = {topic.name for topic in self.topics}
        written = [self.named(name) for name in (self.thresholds_topic, self.dead_letter_topic) if name]
        for name in (*sorted(read), *written):
            if not _TOPIC.fullmatch(name):
                raise ValueError(f"{name!r} is not a topic's name: use up to 249 letters, digits and `._-`")
        for name in written:
            if name in read or written.count(name) > 1:
                raise ValueError(f"the topic {name} is written to, so it can have no other use")

    def named(self, topic: str) -> str:
        """The real name of a topic that the monitor writes."""
        return topic.replace("{group}", re.sub(r"[^A-Za-z0-9._-]", "-", self.group))
