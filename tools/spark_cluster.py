"""Spark 4 on this machine, with no Hudi jar, for the Python that calls this."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from tools.environments import cached, java_environment, run

PACKAGES = ["pyspark==4.1.4", "py4j==0.10.9.9"]


def spark_variables() -> dict[str, str]:
    def make(folder: Path) -> None:
        run(
            [
                sys.executable,
                "-m",
                "pip",
                "install",
                "--quiet",
                "--no-deps",
                "--target",
                folder,
                *PACKAGES,
            ]
        )

    packages = cached("spark", PACKAGES, make)
    return {
        "JAVA_HOME": str(java_environment() / "lib/jvm"),
        "SPARK_HOME": str(packages / "pyspark"),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": f"{os.environ['PYTHONPATH']}{os.pathsep}{packages}",
    }


@contextmanager
def spark_session(master: str) -> Iterator[Any]:
    variables = spark_variables()
    sys.path.append(str(Path(variables["SPARK_HOME"]).parent))
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with mock.patch.dict(os.environ, variables):
        spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


def descendants(pid: int) -> list[int]:
    files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(word) for file in files for word in file.read_text().split()]
    return [one for child in children for one in (child, *descendants(child))]
