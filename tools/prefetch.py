"""Installs the servers and judges of `./dev test` ahead of the tests, while the compiler runs.

A test installs whatever it misses, so an omission here only costs time.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tools.databases import mariadb_prefix, mysql_prefix, postgres_prefix
from tools.debezium import registry_jar
from tools.environments import chromium, hudi_jar, java_environment, newest_duckdb, python_prefix
from tools.flink import flink_class_path, kafka_class_path
from tools.hdfs import hdfs_jars
from tools.java_hudi import spark_kafka_jars
from tools.kafka import kafka_jars
from tools.metastore import s3a_jars, server_jars
from tools.minio import minio_prefix
from tools.package.main import OLDER_PYTHONS
from tools.readers import hive_class_path, pyiceberg_environment


def conda_programs() -> None:
    java_environment()
    mysql_prefix("8.0.33")
    mysql_prefix("8.4.2")
    postgres_prefix("18")
    minio_prefix()
    for version in OLDER_PYTHONS:
        python_prefix(version)


def maven_artifacts() -> None:
    kafka_jars()
    hdfs_jars()
    hudi_jar("0.15.0")
    hudi_jar("1.2.0")
    spark_kafka_jars()
    s3a_jars()
    server_jars("4.0.1")
    registry_jar()
    kafka_class_path()
    hive_class_path()


def debian_programs() -> None:
    chromium()
    mariadb_prefix()


def main() -> None:
    # Each installer locks its own cache, so only different installers run side by side.
    jobs: list[Callable[[], object]] = [
        conda_programs,
        maven_artifacts,
        newest_duckdb,
        pyiceberg_environment,
        flink_class_path,
        debian_programs,
    ]
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: job(), jobs))


if __name__ == "__main__":
    main()
