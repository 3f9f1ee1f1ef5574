"""A real Kafka broker on loopback, for the tests and the benchmarks."""

from __future__ import annotations

import subprocess
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tools.environments import QUICK_JVM, java_environment, maven_jars
from tools.loopback import await_start, free_ports, make_certificate

ARTIFACTS = ["org.apache.kafka:kafka_2.13:4.4.0", "org.slf4j:slf4j-simple:1.7.36"]
USER, PASSWORD = "cowl", "hunter2-of-kafka"

SETTINGS = """
process.roles=broker,controller
node.id=1
log.dirs={folder}/log
log.retention.ms=-1
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4000000
auto.create.topics.enable=false
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners={listeners},CONTROLLER://127.0.0.1:{controller}
advertised.listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
ssl.keystore.type=PEM
ssl.keystore.location={folder}/store.pem
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\\
  org.apache.kafka.common.security.scram.ScramLoginModule required;
"""


def kafka_jars() -> Path:
    return maven_jars("kafka", ARTIFACTS)


class Broker:
    """`servers` is plain; `secure_servers` takes SCRAM over TLS, under `certificate`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.certificate, key = make_certificate(folder)
        (folder / "store.pem").write_text(key.read_text() + self.certificate.read_text())
        plain, secure, controller = free_ports(3)
        self.servers, self.secure_servers = f"127.0.0.1:{plain}", f"127.0.0.1:{secure}"
        self.client = {"bootstrap.servers": self.servers, "log_level": 0}
        listeners = f"PLAINTEXT://{self.servers},SASL_SSL://{self.secure_servers}"
        settings = SETTINGS.format(folder=folder, controller=controller, listeners=listeners)
        (folder / "server.properties").write_text(settings)
        login = f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"
        store = ["format", "-t", "A" * 20 + "ZA", "-c", "server.properties", "-S", login]
        if self.java("kafka.tools.StorageTool", *store).wait() != 0:
            raise RuntimeError(self.log())
        self.start()

    def java(self, *arguments: str) -> subprocess.Popen[bytes]:
        flags = ["-Xmx512m", *QUICK_JVM]
        flags += ["-Djava.net.preferIPv4Stack=true", "-cp", f"{kafka_jars()}/*"]
        with (self.folder / "server.log").open("w") as log:
            command = [str(java_environment() / "bin/java"), *flags, *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def log(self) -> str:
        return (self.folder / "server.log").read_text()

    def start(self) -> None:
        self.process = self.java("kafka.Kafka", "server.properties")
        log = self.folder / "server.log"
        await_start(self.process, log, lambda: "Kafka Server started" in self.log())
        self.admin = AdminClient(self.client)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(120)

    def topic(self, partitions: int = 1, name: str = "", **config: str) -> str:
        """Makes one, and waits for its leaders. Settings have `_` for `.`."""
        name = name or f"t{uuid.uuid4().hex[:10]}"
        config = {key.replace("_", "."): value for key, value in config.items()}
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config)])[name].result(60)
        self.await_partitions(name, partitions)
        return name

    def await_partitions(self, topic: str, count: int) -> None:
        while len(self.admin.list_topics(topic, timeout=60).topics[topic].partitions) < count:
            time.sleep(0.02)

    def producer(self, config: Mapping[str, Any] | None = None) -> Any:
        return Producer({**self.client, "enable.idempotence": True, **(config or {})})

    def send(self, topic: str, messages: Iterable[dict[str, Any]]) -> None:
        """Each message is the arguments of `produce`."""
        failures = []
        config = {"on_delivery": lambda error, _: failures.append(error)}
        producer = self.producer(config | {"delivery.report.only.error": True})
        for count, message in enumerate(messages, 1):
            producer.produce(topic, **message)
            if count % 50_000 == 0:
                producer.flush(120)
        if producer.flush(120) or any(failures):
            raise RuntimeError(f"Kafka did not take every message: {failures[:3]}")
