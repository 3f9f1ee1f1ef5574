"""Debezium itself, and a real schema registry, as the makers and the keeper of test messages."""

from __future__ import annotations

import json
import subprocess
import tarfile
import threading
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tools.environments import (
    QUICK_JVM,
    cached,
    java_environment,
    launcher_classes,
    maven,
    maven_jars,
)
from tools.loopback import await_start, free_ports

PARTS = ["api", "embedded", "connector-mysql", "connector-postgres"]
ARTIFACTS = [f"io.debezium:debezium-{part}:3.4.1.Final" for part in PARTS]
REGISTRY = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
JAVA_FLAGS = [*QUICK_JVM, "-Xmx512m", "-Djava.net.preferIPv4Stack=true", "-Duser.timezone=UTC"]


class Debezium:
    """One connector, with its default settings but for those that are given."""

    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        jars = f"{maven_jars('debezium', [*ARTIFACTS, 'org.slf4j:slf4j-simple:1.7.36'])}/*"
        own = {
            "name": "test",
            "topic.prefix": "test",
            "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
            "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
            "include.schema.changes": "false",
            "record.processing.threads": 1,
        }
        file = folder / "debezium.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in {**own, **settings}.items()))
        class_path = f"{jars}:{launcher_classes(jars, 'DebeziumEvents')}"
        self.log = folder / "debezium.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    java_environment() / "bin/java",
                    *JAVA_FLAGS,
                    "-cp",
                    class_path,
                    "DebeziumEvents",
                    file,
                ],
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def take(self, count: int) -> list[bytes | None]:
        """Waits for the next messages. A tombstone is None."""
        assert self.process.stdout
        deadline = threading.Timer(120, self.process.kill)
        deadline.start()
        lines = [self.process.stdout.readline().rstrip() for _ in range(count)]
        deadline.cancel()
        if not all(lines):
            raise RuntimeError(f"Debezium has stopped:\n{self.log.read_text()[-4000:]}")
        return [None if line == b"null" else line for line in lines]

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def registry_jar() -> Path:
    def make(folder: Path) -> None:
        maven("dependency:copy", f"-Dartifact={REGISTRY}", f"-DoutputDirectory={folder}")
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")

    return next(cached("registry", [REGISTRY], make).rglob("*-runner.jar"))


class Registry:
    """Apicurio, whose `url` has the interface of Confluent's registry."""

    def __init__(self, folder: Path) -> None:
        [port] = free_ports(1)
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
        place = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        log = folder / "registry.log"
        with log.open("w") as out:
            command = [str(java_environment() / "bin/java"), *JAVA_FLAGS, *place]
            self.process = subprocess.Popen(
                [*command, "-jar", registry_jar()], cwd=folder, stdout=out, stderr=out
            )
        await_start(self.process, log, lambda: self.ask("/subjects"), OSError)

    def ask(self, route: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + route, data, {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
