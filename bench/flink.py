"""Flink CDC, the peer of the database workloads."""

from __future__ import annotations

import subprocess
from pathlib import Path

from bench.measure import Cost, watch
from tools.environments import ROOT, java_environment, maven_jars
from tools.flink import JVM_FLAGS, flink_class_path

CONNECTORS = {
    "mysql": [
        "org.apache.flink:flink-sql-connector-mysql-cdc:3.5.0",
        "com.mysql:mysql-connector-j:8.0.33",
    ],
    "postgres": ["org.apache.flink:flink-sql-connector-postgres-cdc:3.5.0"],
}


class Flink:
    """One JVM, with one database's connector."""

    name = "Flink CDC"

    def __init__(self, database: str, folder: Path) -> None:
        connector = maven_jars(f"flink-{database}", CONNECTORS[database], with_dependencies=False)
        flags = ["-Xmx4g", *JVM_FLAGS, "-cp", f"{flink_class_path()}:{connector}/*"]
        flags.append(str(ROOT / "bench/FlinkPeer.java"))
        self.log = folder / f"flink-{database}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [java_environment() / "bin/java", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                text=True,
            )

    def run(self, script: str) -> Cost:
        assert self.process.stdin and self.process.stdout
        with watch(self.process.pid) as cost:
            print(" ".join(script.split()), file=self.process.stdin, flush=True)
            if "done\n" not in iter(self.process.stdout.readline, ""):
                raise SystemExit(f"bench: Flink has stopped:\n{self.log.read_text()[-6000:]}")
        return cost

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
