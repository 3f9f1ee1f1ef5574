"""Real Flink, as the judge of its dialect."""

from __future__ import annotations

import subprocess
import sys
from base64 import b64decode, b64encode
from pathlib import Path

from tools.environments import QUICK_JVM, cached, java_environment, launcher_classes, run

LIBRARIES = "apache-flink-libraries==1.20.3"
JVM_FLAGS = [
    "-Djava.net.preferIPv4Stack=true",
    "-Duser.timezone=UTC",
    *(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("util", "lang")),
]


def flink_class_path() -> str:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", LIBRARIES]
    folder = cached("flink", [LIBRARIES], lambda target: run([*install, f"--target={target}"]))
    return f"{folder}/pyflink/lib/*"


class FlinkJudge:
    """One JVM, with one session in batch mode."""

    def __init__(self, folder: Path, zone: str) -> None:
        jars = flink_class_path()
        flags = [
            *JVM_FLAGS,
            *QUICK_JVM,
            "-Xmx2g",
            "-Dlog4j2.level=OFF",
            "-Duser.language=en",
            "-Duser.country=US",
        ]
        flags += ["-cp", f"{jars}:{launcher_classes(jars, 'FlinkAnswers')}", "FlinkAnswers", zone]
        self.log = folder / "flink.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [java_environment() / "bin/java", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                text=True,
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
