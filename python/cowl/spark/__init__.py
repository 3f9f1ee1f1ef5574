"""Hudi tables from Spark 4, with no Hudi jar. Every executor's Python needs this package."""

from cowl.spark.source import register
from cowl.spark.writing import compact, write

__all__ = ["compact", "register", "write"]
