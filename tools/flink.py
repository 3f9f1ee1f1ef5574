"""Real Flink, as the judge of its dialect and as a peer."""

from __future__ import annotations

import subprocess
import sys
from base64 import b64decode, b64encode
from pathlib import Path

from tools.environments import (
    QUICK_JVM,
    cached,
    java_environment,
    launcher_classes,
    maven_jars,
    run,
)

LIBRARIES = "apache-flink-libraries==1.20.3"
KAFKA = "org.apache.flink:flink-sql-connector-kafka:3.2.0-1.19"
JVM_FLAGS = [
    "-Djava.net.preferIPv4Stack=true",
    "-Duser.timezone=UTC",
    *(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("util", "lang")),
]


def flink_class_path() -> str:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", LIBRARIES]
    folder = cached("flink", [LIBRARIES], lambda target: run([*install, f"--target={target}"]))
    return f"{folder}/pyflink/lib/*"


def kafka_class_path() -> str:
    return f"{maven_jars('flink-kafka', [KAFKA], with_dependencies=False)}/*"


def start_flink(arguments: list[str], log: Path) -> subprocess.Popen[str]:
    """A JVM that is spoken to in lines, and runs in the folder of its log."""
    with log.open("w") as errors:
        return subprocess.Popen(
            [java_environment() / "bin/java", *JVM_FLAGS, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=log.parent,
            text=True,
        )


class FlinkJudge:
    """One JVM, with one session. In streaming mode it reads Kafka, and applies retractions."""

    def __init__(self, folder: Path, zone: str, mode: str = "batch") -> None:
        jars = flink_class_path()
        path = [jars, str(launcher_classes(jars, "FlinkAnswers"))]
        path += [kafka_class_path()] if mode == "streaming" else []
        flags = ["-Xmx2g", "-Dlog4j2.level=OFF", "-Duser.language=en", "-Duser.country=US"]
        self.log = folder / "flink.log"
        self.process = start_flink(
            [*QUICK_JVM, *flags, "-cp", ":".join(path), "FlinkAnswers", zone, mode], self.log
        )

    def run(self, sql: str, verb: str = "run") -> list[list[str | None]]:
        """Gives the cells as text. FlinkAnswers.java has the other verbs."""
        assert self.process.stdin and self.process.stdout
        print(verb, b64encode(sql.encode()).decode(), file=self.process.stdin, flush=True)
        kind, _, reply = self.process.stdout.readline().rstrip("\n").partition(" ")
        if not kind:
            raise SystemError(f"Flink has stopped:\n{self.log.read_text()[-4000:]}")
        if kind == "error":
            raise RuntimeError(b64decode(reply).decode())
        return [
            [None if cell == "-" else b64decode(cell).decode() for cell in row.split(",")]
            for row in reply.split(";")
            if row
        ]

    def close(self) -> None:
        self.process.communicate(timeout=60)
