"""A real Hive Metastore on loopback, for the tests."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tools.environments import java_environment, launcher_classes, maven_jars
from tools.hdfs import Launcher, write_site
from tools.kerberos import Kdc
from tools.loopback import free_ports
from tools.minio import Minio

HIVE_4 = ["org.apache.hive:hive-standalone-metastore-server:4.0.1"]
# For the Hadoop that Spark carries. The SDK's bundle would be far larger.
S3A_ARTIFACTS = ["org.apache.hadoop:hadoop-aws:3.3.4", "joda-time:joda-time:2.12.5"]
S3A_ARTIFACTS += [f"com.amazonaws:aws-java-sdk-{p}:1.12.262" for p in ("core", "s3", "dynamodb")]

PACKAGE = "org.apache.hadoop.hive.metastore"
# The defaults name classes of the query engine, which the standalone server lacks.
STANDALONE = {
    "metastore.expression.proxy": f"{PACKAGE}.DefaultPartitionExpressionProxy",
    "metastore.task.threads.always": f"{PACKAGE}.events.EventCleanerTask",
}


def server_jars(version: str) -> str:
    spark = next(java_environment().glob("lib/python*/site-packages/pyspark/jars"))
    if version == "2.3":
        return f"{spark}/*"
    if version != "4.0.1":
        raise ValueError(f"the metastores are 2.3 and 4.0.1, not {version}")
    # It asks for Hadoop 2.6, with which it does not run.
    hive = maven_jars("hive-4.0.1", HIVE_4, exclusions=["org.apache.hadoop:*"])
    # Making a database loads an exception class that only the HDFS server has.
    hdfs = maven_jars("hive-hdfs", ["org.apache.hadoop:hadoop-hdfs:3.3.4"], with_dependencies=False)
    return ":".join(map(str, [hive / "*", *sorted(spark.glob("hadoop-client-*")), hdfs / "*"]))


def s3a_jars() -> Path:
    return maven_jars("s3a", S3A_ARTIFACTS, with_dependencies=False)


def read_site(path: Path) -> dict[str, object]:
    properties = ElementTree.parse(path).iter("property")
    return {one.findtext("name", ""): one.findtext("value") for one in properties}


class Metastore(AbstractContextManager["Metastore"]):
    """Version "2.3" or "4.0.1". It keeps its port and its tables over `stop` and `start`.

    It makes the folders of what it registers, so it takes `hdfs://` locations only with
    `hadoop_conf`, and `s3a://` ones only with `minio`. With `kdc` it takes only SASL GSSAPI,
    as `principal`. Objects are shown with Thrift's field names, and booleans as 0 and 1.
    """

    def __init__(
        self,
        version: str,
        kdc: Kdc | None = None,
        hadoop_conf: Path | None = None,
        minio: Minio | None = None,
    ) -> None:
        self.version, self.kdc = version, kdc
        self.main = f"Hive{version[0]}"
        jars = server_jars(version)
        classes = launcher_classes(jars, self.main, "Catalog", "Commands")
        self.class_path: list[str | Path] = [classes, jars]
        self.scratch = tempfile.TemporaryDirectory(prefix="cowl-metastore-")
        self.folder = Path(self.scratch.name)
        self.warehouse = self.folder / "warehouse"
        [self.port] = free_ports(1)
        self.uri = f"thrift://127.0.0.1:{self.port}"
        core: dict[str, object] = {"hadoop.tmp.dir": self.folder}
        hive: dict[str, object] = {
            "hive.metastore.port": self.port,
            "hive.metastore.thrift.bind.host": "127.0.0.1",
            "hive.metastore.warehouse.dir": self.warehouse.as_uri(),
            "hive.metastore.schema.verification": "false",
            "javax.jdo.option.ConnectionURL": "jdbc:derby:database;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            **({} if version == "2.3" else STANDALONE),
        }
        if hadoop_conf:
            core |= read_site(hadoop_conf / "core-site.xml")
            self.class_path.append(hadoop_conf)
        if minio:
            self.class_path.append(s3a_jars() / "*")
            core |= s3a_settings(minio)
        if kdc:
            self.principal = f"hive/127.0.0.1@{kdc.realm}"
            core["hadoop.security.authentication"] = "kerberos"
            core["ipc.client.fallback-to-simple-auth-allowed"] = "true"
            hive["hive.metastore.sasl.enabled"] = "true"
            hive["hive.metastore.kerberos.principal"] = self.principal
            hive["hive.metastore.kerberos.keytab.file"] = kdc.keytab(self.principal)
        write_site(self.folder / "core-site.xml", core)
        write_site(self.folder / "hive-site.xml", hive)
        self.start()

    def start(self) -> None:
        self.launcher = Launcher(self.main, self.class_path, self.folder, self.kdc)

    def stop(self) -> None:
        self.launcher.stop()

    def close(self) -> None:
        self.stop()
        self.scratch.cleanup()

    def __exit__(self, *_: object) -> None:
        self.close()

    def databases(self) -> list[str]:
        return sorted(self.launcher.ask("databases"))

    def tables(self, database: str) -> list[str]:
        return sorted(self.launcher.ask("tables", database))

    def table(self, database: str, name: str) -> dict[str, Any] | None:
        return next(iter(self.launcher.ask("table", database, name)), None)

    def create(self, database: str, name: str, parameters: Mapping[str, str]) -> None:
        """A table with no column, as Flink makes for a connector."""
        self.launcher.ask("create", database, name, *chain.from_iterable(parameters.items()))

    def move_partitions(self, database: str, name: str, location: str) -> None:
        self.launcher.ask("move", database, name, location)

    def partitions(self, database: str, name: str) -> list[dict[str, Any]]:
        return sorted(self.launcher.ask("partitions", database, name), key=lambda p: p["values"])


def s3a_settings(minio: Minio) -> dict[str, object]:
    return {
        "fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
        "fs.s3a.endpoint": minio.endpoint,
        "fs.s3a.endpoint.region": minio.region,
        "fs.s3a.path.style.access": "true",
        "fs.s3a.connection.ssl.enabled": "false",
        "fs.s3a.access.key": minio.access_key,
        "fs.s3a.secret.key": minio.secret_key,
        # The default chain ends at the instance metadata service.
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
