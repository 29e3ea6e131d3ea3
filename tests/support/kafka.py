"""Real Apache Kafka on loopback, for tests (the `broker` fixture) and benchmarks (`with Broker() as ...`)."""

import base64
import fcntl
import json
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.servers import free_port, program, unavailable, wait_for

VERSION = "4.1.0"
USER, PASSWORD = "monitor", "correct-horse-battery"

_POM = f"""<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tests</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""

_PROPERTIES = """
process.roles={roles}
node.id={node}
log.dirs={folder}/data
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners={listeners}{controller_listener}
advertised.listeners={listeners}
listener.security.protocol.map=PLAIN:PLAINTEXT,TLS:SSL,SASL:SASL_SSL,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAIN

ssl.keystore.type=PEM
ssl.keystore.location={folder}/identity.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/certificate.pem
listener.name.tls.ssl.client.auth=required
sasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN,OAUTHBEARER
listener.name.sasl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.sasl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_{user}="{password}";
listener.name.sasl.oauthbearer.sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule required \
unsecuredLoginStringClaim_sub="broker";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS

offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
auto.create.topics.enable=false
log.retention.ms=-1
log.segment.delete.delay.ms=1000
log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=1048576
num.network.threads=1
num.io.threads=2
background.threads=2
"""


@pytest.fixture(scope="session")
def broker():
    """One broker for the session. Use `unique` names, and start it again if you stop it."""
    with Broker() as running:
        yield running


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Broker:
    """One KRaft node. It listens in the clear at `address`, for mutual TLS at `tls_address`, and for SASL
    over TLS at `sasl_address`. The one certificate serves as authority, broker and client."""

    def __init__(self, heap="384m", joining=None, **properties):
        """With `joining`, it is the second broker of that one's cluster."""
        self._java = [
            program("java"),
            f"-Xmx{heap}",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("-cp", f"{_jars()}/*"),
        ]
        self._extra = properties
        self._process, self._joining = None, joining
        ports = set()
        while len(ports) < 4:
            ports.add(free_port())
        self._port, tls, sasl, self._controller = ports
        self._cluster_id = base64.urlsafe_b64encode(b"\0" + os.urandom(15)).decode().rstrip("=")
        if joining:
            self._controller, self._cluster_id = joining._controller, joining._cluster_id
        self.address, self.tls_address, self.sasl_address = (
            f"127.0.0.1:{port}" for port in (self._port, tls, sasl)
        )

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        self.certificate, self.key = self.folder / "certificate.pem", self.folder / "key.pem"
        try:
            self._format()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(kill=True)
        shutil.rmtree(self.folder)

    def start(self):
        """Start, or start again on the same ports and data. Does nothing if it is running."""
        if self._process:
            return
        with (self.folder / "broker.log").open("ab") as log:
            command = [*self._java, "kafka.Kafka", self.folder / "server.properties"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._serving, "Kafka to start", timeout=240, interval=0.25)

    def stop(self, kill=False):
        if self._process:
            self._process.kill() if kill else self._process.terminate()
            self._process.wait()
            self._process = None

    @property
    def pid(self):
        return self._process.pid

    def admin(self, **options):
        from monitor.sources.kafka.clients import open_admin

        return open_admin(self._cluster(), **{"bootstrap_timeout_ms": 60_000, **options})

    def producer(self, **options):
        from monitor.sources.kafka.clients import open_producer

        patient = {"bootstrap_timeout_ms": 60_000, "max_block_ms": 60_000}
        return open_producer(self._cluster(), **{**patient, "linger_ms": 20, "batch_size": 2**17, **options})

    def consumer(self, **options):
        from monitor.sources.kafka.clients import open_consumer

        return open_consumer(self._cluster(), **{"bootstrap_timeout_ms": 60_000, **options})

    def create_topic(self, name=None, partitions=1, configs=None):
        """Returns the name, which is a fresh one unless given."""
        name = name or unique("topic")
        with self.admin() as admin:
            admin.create_topics({name: {"num_partitions": partitions, "configs": configs or {}}})
            admin.wait_for_topics([name], timeout_ms=60_000)
        return name

    def produce(self, topic, values, partition=None, **options):
        """Send dicts as JSON, and bytes or None as they are: to each partition in turn, or to one."""
        producer = self.producer(**options)
        try:
            partitions = [partition] if partition is not None else sorted(producer.partitions_for(topic))
            sent = [
                producer.send(
                    topic,
                    json.dumps(value).encode() if isinstance(value, dict) else value,
                    key=b"" if value is None else None,
                    partition=partitions[place % len(partitions)],
                )
                for place, value in enumerate(values)
            ]
            producer.flush(120)
            assert all(future.succeeded() for future in sent), "Kafka did not take every record"
        finally:
            producer.close(10)

    def read(self, topic):
        """Every committed record that the topic holds now; none if it does not exist."""
        from kafka import TopicPartition

        records = []
        with self.consumer(fetch_max_wait_ms=50) as consumer:
            places = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            if not places:
                return []
            consumer.assign(places)
            consumer.seek_to_beginning()
            ends = consumer.end_offsets(places)
            while any(consumer.position(place) < end for place, end in ends.items()):
                for some in consumer.poll(100, max_records=10_000).values():
                    records += some
        return records

    def _cluster(self):
        from monitor.config.kafka import Cluster

        return Cluster(brokers=(self.address,))

    def _format(self):
        make_certificate(self.certificate, self.key)
        (self.folder / "identity.pem").write_text(self.key.read_text() + self.certificate.read_text())
        properties = _PROPERTIES.format(
            folder=self.folder,
            roles="broker" if self._joining else "broker,controller",
            node=2 if self._joining else 1,
            controller=self._controller,
            controller_listener="" if self._joining else f",CONTROLLER://127.0.0.1:{self._controller}",
            listeners=f"PLAIN://{self.address},TLS://{self.tls_address},SASL://{self.sasl_address}",
            security="org.apache.kafka.common.security",
            user=USER,
            password=PASSWORD,
        )
        extra = "".join(f"{name}={value}\n" for name, value in self._extra.items())
        (self.folder / "server.properties").write_text(properties + extra)
        _run(
            *(*self._java, "kafka.tools.StorageTool", "format"),
            *("--cluster-id", self._cluster_id, "--config", self.folder / "server.properties"),
            *("--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"),
        )

    def _serving(self):
        assert self._process.poll() is None, (self.folder / "broker.log").read_text()[-3000:]
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self._port)):
                return False
        with self.admin() as admin:
            return any(each["port"] == self._port for each in admin.describe_cluster()["brokers"])


def make_certificate(certificate, key):
    """A self-signed certificate for 127.0.0.1."""
    _run(
        *(program("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={USER}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key),
    )


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _jars():
    """The folder of Kafka's jars, which Maven fills once for all checkouts."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = cache / "conformal-monitor-tests" / f"kafka-{VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "lib").exists():
            (cache / "pom.xml").write_text(_POM)
            command = [program("mvn"), "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=part"]
            done = subprocess.run(command, cwd=cache, capture_output=True, text=True)
            if done.returncode:
                unavailable(f"Maven could not fetch Kafka {VERSION}: {done.stdout[-500:]}")
            (cache / "part").rename(cache / "lib")
    return cache / "lib"
