"""Runs inside the Java environment: one Spark session that serves requests, a JSON line each."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

from pyspark.sql import SparkSession

SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryo.registrator": "org.apache.spark.HoodieSparkKryoRegistrar",
    "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
    "spark.sql.shuffle.partitions": "4",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def stream(spark: Any, request: dict[str, Any]) -> None:
    """Structured Streaming from a topic of JSON."""
    messages = spark.readStream.format("kafka").options(**request["stream"]).load()
    rows = messages.selectExpr(f"from_json(CAST(value AS STRING), '{request['columns']}') AS v")
    sink = request["sink"]
    writer = rows.select("v.*").writeStream.format(sink["format"]).options(**sink["options"])
    if request["drains"]:
        writer.trigger(availableNow=True).start(sink["path"]).awaitTermination()
    else:
        writer.start(sink["path"])


def serve(spark: Any, request: dict[str, Any]) -> Any:
    """Loads `source`, if any, as the view `t`; runs `sql`; saves or returns the result."""
    if request.get("stops_streams"):
        return [query.stop() for query in spark.streams.active]
    if request.get("stream"):
        return stream(spark, request)
    if source := request.get("source"):
        frame = spark.read.format(source["format"]).options(**source["options"])
        frame.load(source["path"]).createOrReplaceTempView("t")
    result = spark.sql(request["sql"])
    if sink := request.get("sink"):
        writer = result.write.format(sink["format"]).options(**sink["options"])
        return writer.mode("append").save(sink["path"])
    return [list(row) for row in result.collect()]


def main() -> None:
    jar, heap, given = sys.argv[1:]
    # The JVM inherits standard output, so replies go by a copy of it.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    builder = SparkSession.builder.master("local[2]")
    settings = {**SETTINGS, "spark.driver.extraClassPath": jar, "spark.driver.memory": heap}
    for key, value in (settings | json.loads(given)).items():
        builder = builder.config(key, value)
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    pid = spark._jvm.ProcessHandle.current().pid()
    for line in sys.stdin:
        start = time.perf_counter()
        try:
            reply = {"rows": serve(spark, json.loads(line))}
        except Exception as error:
            reply = {"error": str(error)}
        reply.update(seconds=time.perf_counter() - start, pid=pid)
        print(json.dumps(reply, default=str), file=replies, flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
