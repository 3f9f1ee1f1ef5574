"""Real Java Hudi on Spark, as the tests' judge and the benchmarks' peer."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tools.environments import (
    QUICK_JVM,
    ROOT,
    hudi_jar,
    java_environment,
    java_variables,
    maven_jars,
)

WRITE_DEFAULTS = {
    "hoodie.embed.timeline.server": "false",  # It would listen on every interface.
    "hoodie.write.auto.upgrade": "false",
    "hoodie.metadata.enable": "false",
}


# For tests, whose tables are too small to repay the optimizing compiler, or compression.
QUICK_START = {
    "spark.driver.extraJavaOptions": " ".join([*QUICK_JVM, "-Xms1g"]),
    "spark.broadcast.compress": "false",
    "spark.shuffle.compress": "false",
}

KAFKA_ARTIFACTS = [
    "org.apache.spark:spark-sql-kafka-0-10_2.12:3.5.5",
    "org.apache.spark:spark-token-provider-kafka-0-10_2.12:3.5.5",
    "org.apache.kafka:kafka-clients:3.4.1",
    "org.apache.commons:commons-pool2:2.11.1",
]


def spark_kafka_jars() -> Path:
    return maven_jars("spark-kafka", KAFKA_ARTIFACTS, with_dependencies=False)


def location(kind: str, path: Path, options: Mapping[str, str] | None = None) -> dict[str, Any]:
    return {"format": kind, "path": str(path), "options": dict(options or {})}


class JavaHudi:
    """One JVM. `seconds` is how long the last request took inside it."""

    def __init__(
        self,
        release: str,
        folder: Path,
        heap: str = "2g",
        more_jars: Path | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.release = release
        self.seconds = 0.0
        self.pid = 0
        self.log = folder / f"spark-{release}.log"
        python = java_environment() / "bin/python"
        jars = str(hudi_jar(release))
        if more_jars:
            jars += f":{more_jars}/*"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [python, ROOT / "tools/spark_worker.py", jars, heap, json.dumps(settings or {})],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env=java_variables(),
                text=True,
            )

    def close(self) -> None:
        self.process.communicate(timeout=120)

    def run(
        self, sql: str, source: dict[str, Any] | None = None, sink: dict[str, Any] | None = None
    ) -> Any:
        return self.request(sql=sql, source=source, sink=sink)

    def request(self, **request: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"Spark has stopped:\n{self.log.read_text()[-4000:]}")
        reply = json.loads(line)
        if "error" in reply:
            causes = [text for text in reply["error"].splitlines() if not text.startswith("\t")]
            raise RuntimeError(f"Java Hudi {self.release}: " + "\n".join(causes)[:4000])
        self.seconds, self.pid = reply["seconds"], reply["pid"]
        return reply["rows"]

    def query(self, table: Path, sql: str, options: Mapping[str, str] | None = None) -> Any:
        return self.run(sql, location("hudi", table, options))

    def write(self, table: Path, parquet: Path, options: Mapping[str, str]) -> None:
        options = {**WRITE_DEFAULTS, "hoodie.table.name": table.name, **options}
        self.run("SELECT * FROM t", location("parquet", parquet), location("hudi", table, options))

    def compact(
        self,
        table: Path,
        operation: str = "scheduleandexecute",
        options: Mapping[str, str] | None = None,
    ) -> None:
        options = {
            **WRITE_DEFAULTS,
            "hoodie.compact.inline.max.delta.commits": "1",
            **(options or {}),
        }
        settings = ",".join(f"{key}={value}" for key, value in options.items())
        arguments = f"op => '{operation}', path => '{table}', options => '{settings}'"
        self.run(f"CALL run_compaction({arguments})")
