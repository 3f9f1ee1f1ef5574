"""Flink, the peer of the database workloads and of the queries that keep state."""

from __future__ import annotations

from pathlib import Path

from bench.measure import Cost, watch
from tools.environments import ROOT, java_environment, maven_jars
from tools.flink import KAFKA, flink_class_path, start_flink

CONNECTORS = {
    "mysql": [
        "org.apache.flink:flink-sql-connector-mysql-cdc:3.5.0",
        "com.mysql:mysql-connector-j:8.0.33",
    ],
    "postgres": ["org.apache.flink:flink-sql-connector-postgres-cdc:3.5.0"],
    "paimon": [KAFKA, "org.apache.paimon:paimon-flink-1.20:1.3.1"],
}
WITH_PAIMON = "Flink and Paimon"


class Flink:
    """One JVM, with one kind's connectors."""

    name = "Flink CDC"

    def __init__(self, kind: str, folder: Path) -> None:
        connectors = maven_jars(f"flink-{kind}", CONNECTORS[kind], with_dependencies=False)
        path = [flink_class_path(), f"{connectors}/*"]
        if kind == "paimon":
            spark = next(java_environment().glob("lib/python*/site-packages/pyspark/jars"))
            for jars in ("hadoop-client-*", "commons-logging-*"):
                path += map(str, spark.glob(jars))
        self.log = folder / f"flink-{kind}.log"
        arguments = ["-Xmx4g", "-cp", ":".join(path), str(ROOT / "bench/FlinkPeer.java")]
        self.process = start_flink(arguments, self.log)

    def run(self, script: str) -> Cost:
        assert self.process.stdin and self.process.stdout
        with watch(self.process.pid) as cost:
            print(" ".join(script.split()), file=self.process.stdin, flush=True)
            for line in iter(self.process.stdout.readline, "done\n"):
                if not line:
                    raise SystemExit(f"bench: Flink has stopped:\n{self.log.read_text()[-6000:]}")
                cost.output = line.strip()
        return cost

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
