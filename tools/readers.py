"""Other engines, as judges of what they read in Cowl's tables and in their Iceberg views."""

from __future__ import annotations

import json
import site
import subprocess
import tempfile
import time
import urllib.request
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any

from tools.environments import (
    QUICK_JVM,
    build_environment,
    conda_packages,
    hudi_jar,
    java_environment,
    launcher_classes,
    maven_jars,
    virtual_environment,
)
from tools.hdfs import Launcher, write_site
from tools.loopback import await_start, free_ports
from tools.metastore import server_jars

DUCKDB = ["duckdb==1.5.5", "duckdb-extension-iceberg==1.5.5", "duckdb-extension-avro==1.5.5"]
# Each of these programs takes a query, and prints the JSON of its rows.
DUCKDB_PROGRAM = """
import duckdb, json, pathlib, sys
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
for name in ("avro", "iceberg"):
    connection.load_extension(str(next(pathlib.Path(sys.prefix).rglob(f"{name}.duckdb_extension"))))
print(json.dumps(connection.sql(sys.argv[1]).fetchall(), default=str))
"""
CLICKHOUSE_PROGRAM = """
import chdb, json, sys
lines = chdb.query(sys.argv[1], "JSONCompactEachRow").data().splitlines()
print(json.dumps([json.loads(line, parse_float=str) for line in lines]))
"""
ICEBERG_IN_SPARK = {
    "spark.sql.catalog.views": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.views.type": "hadoop",
    "spark.sql.catalog.views.cache-enabled": "false",
}


def pyiceberg_environment() -> Path:
    packages = ["pyiceberg==0.12.0", "pyarrow==25.0.0"]
    return virtual_environment("pyiceberg", packages, build_environment() / "bin/python")


def pyiceberg_table(table: Path | str, properties: dict[str, str] | None = None) -> Any:
    """The view of a table, found by its version hint."""
    site.addsitedir(str(next(pyiceberg_environment().glob("lib/python*/site-packages"))))
    return import_module("pyiceberg.table").StaticTable.from_metadata(str(table), properties or {})


def ask_embedded(program: str, query: str, folder: Path | None = None) -> Any:
    python = build_environment() / "bin/python"
    prefix = virtual_environment("embedded-readers", [*DUCKDB, "chdb==4.6.0", "pytz"], python)
    command = [str(prefix / "bin/python"), "-c", program, query]
    done = subprocess.run(command, capture_output=True, cwd=folder)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.decode()[-3000:])
    return json.loads(done.stdout)


def ask_duckdb(query: str) -> Any:
    return ask_embedded(DUCKDB_PROGRAM, query)


def ask_clickhouse(query: str, folder: Path) -> Any:
    """ClickHouse reads only files within the folder that it runs in."""
    return ask_embedded(CLICKHOUSE_PROGRAM, query, folder)


def iceberg_spark_jars() -> Path:
    artifact = "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.1"
    return maven_jars("iceberg-spark", [artifact], with_dependencies=False)


def hive_class_path() -> str:
    """Spark carries all of Hive but its engine, and Hudi's bundle for it has the input formats."""
    engine = maven_jars("hive-exec", ["org.apache.hive:hive-exec:2.3.10"], with_dependencies=False)
    return f"{server_jars('2.3')}:{engine}/*:{hudi_jar('1.2.0')}"


class Hive(AbstractContextManager["Hive"]):
    """Hive 2.3 with Hudi 1.2.0, for queries that need no cluster."""

    def __init__(self, metastore_uri: str) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="cowl-hive-")
        folder = Path(self.scratch.name)
        settings: dict[str, object] = {
            "hive.metastore.uris": metastore_uri,
            "hive.cbo.enable": "false",
            "hive.fetch.task.conversion": "more",
            "hive.exec.scratchdir": folder / "scratch",
            "hive.exec.local.scratchdir": folder / "local",
        }
        write_site(folder / "hive-site.xml", settings)
        jars = hive_class_path()
        classes = launcher_classes(jars, "HiveQueries", "Commands")
        self.launcher = Launcher("HiveQueries", [classes, jars], folder, None)

    def __exit__(self, *_: object) -> None:
        self.launcher.stop()
        self.scratch.cleanup()

    def ask(self, query: str) -> list[list[str | None]]:
        reply = self.launcher.ask(query)
        if "error" in reply:
            raise RuntimeError(f"Hive: {reply['error']}")
        rows = (line.split("\t") for line in reply["lines"])
        return [[None if cell == "NULL" else cell for cell in row] for row in rows]


class Trino(AbstractContextManager["Trino"]):
    """Trino 434 on loopback, with the catalogs `iceberg` and `hudi` over one metastore."""

    def __init__(self, metastore_uri: str) -> None:
        home = next(
            conda_packages("trino", ["trino-server=434"]).glob("**/plugin/iceberg")
        ).parents[1]
        self.scratch = tempfile.TemporaryDirectory(prefix="cowl-trino-")
        folder = Path(self.scratch.name)
        [self.port] = free_ports(1)
        (folder / "plugin").mkdir()
        (folder / "etc/catalog").mkdir(parents=True)
        for name in ("iceberg", "hudi"):
            (folder / "plugin" / name).symlink_to(home / "plugin" / name)
            catalog = f"connector.name={name}\nhive.metastore.uri={metastore_uri}\n"
            (folder / f"etc/catalog/{name}.properties").write_text(catalog)
        settings = {
            "node.environment": "test",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": self.port,
            "discovery.uri": f"http://127.0.0.1:{self.port}",
            "plugin.dir": folder / "plugin",
        }
        (folder / "config").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        flags = ["-Xmx2g", QUICK_JVM[0], "-Duser.timezone=UTC", "-Djdk.attach.allowAttachSelf=true"]
        flags += ["-Dconfig=config", "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
        log = folder / "server.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [java_environment() / "bin/java", *flags], cwd=folder, stdout=output, stderr=output
            )
        await_start(
            self.process, log, lambda: self.ask("SHOW SCHEMAS FROM iceberg"), OSError, RuntimeError
        )

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.scratch.cleanup()

    def ask(self, query: str, patience: int = 30) -> list[list[Any]]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        headers = {"X-Trino-User": "test", "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME"}
        opener.addheaders = list(headers.items())
        reply = json.load(opener.open(f"http://127.0.0.1:{self.port}/v1/statement", query.encode()))
        rows = []
        while "nextUri" in reply:
            reply = json.load(opener.open(reply["nextUri"]))
            rows += reply.get("data", [])
        # A node announces its catalogs some seconds after it has begun to answer.
        if reply.get("error", {}).get("errorName") == "NO_NODES_AVAILABLE" and patience > 0:
            time.sleep(1)
            return self.ask(query, patience - 1)
        if "error" in reply:
            raise RuntimeError(f"Trino: {reply['error']['message']}")
        return rows
