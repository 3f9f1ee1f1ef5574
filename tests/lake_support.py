"""Puts a test's table on HDFS or S3, and gives it a metastore."""

import uuid

import pytest

BUCKET = "lake"
REMOTE = ["hdfs", "s3"]


def stored_on(*names):
    places = pytest.mark.parametrize("lake", names, indirect=True)
    return lambda test: places(pytest.mark.usefixtures("lake")(test))


def with_metastore(*versions):
    return pytest.mark.parametrize("metastore", versions, indirect=True)


def unique(prefix):
    return f"{prefix}{uuid.uuid4().hex[:10]}"


def sync_options(metastore, database, **more):
    options = {"enable": "true", "metastore.uris": metastore.uri, "db": database, **more}
    return {f"hive_sync.{key}": value for key, value in options.items()}


def columns_of(table):
    """A registered table's columns, without Hudi's own."""
    return {
        c["name"]: c["type"] for c in table["sd"]["cols"] if not c["name"].startswith("_hoodie")
    }


def values_of(metastore, database, name):
    return [partition["values"] for partition in metastore.partitions(database, name)]
