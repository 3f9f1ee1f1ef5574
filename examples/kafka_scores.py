"""Spark's streaming job from Kafka, until Ctrl-C: `python kafka_scores.py BROKERS TOPIC PATH`."""

import sys
from contextlib import suppress

import pyarrow as pa

import cowl

brokers, topic, path = sys.argv[1:]
source = {
    "kafka.bootstrap.servers": brokers,
    "subscribe": topic,
    "startingOffsets": "latest",
    "failOnDataLoss": True,
    "maxOffsetsPerTrigger": 3000,
}
schema = pa.schema(
    {
        "user_id": pa.int64(),
        "station_time": pa.string(),
        "score": pa.int32(),
        "local_time": pa.timestamp("us", "UTC"),
    }
)

job = cowl.stream_kafka(path, source, schema, key="user_id", ordering="user_id", interval=10)
with job, suppress(KeyboardInterrupt):
    while not job.wait(timeout=1):
        status = job.status()
        print(status.state, status.pending_messages, status.rows, flush=True)
