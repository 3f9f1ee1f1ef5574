"""Java Hudi and Cowl go on from each other's checkpoint, under Hudi Streamer's keys."""

import pyarrow as pa
import pytest
from stream_support import Topic, sink

COLUMNS = "id BIGINT, city STRING"


@pytest.mark.parametrize(
    ("release", "version", "key"),
    [("0.15.0", 6, "deltastreamer.checkpoint.key"), ("1.2.0", 9, "streamer.checkpoint.key.v2")],
)
@pytest.mark.sample(1)
def test_a_checkpoint_goes_both_ways(cowl, kafka, releases, release, version, key):
    java = releases(release)
    topic = Topic(kafka, 2)
    change = {"op": "c", "after": {"id": 0, "city": "a"}}
    topic.send(change, partition=0)
    options = {
        "table.type": "MERGE_ON_READ",
        "write.table.version": version,
        "index.global.enabled": "false",
    }
    script = topic.table(COLUMNS, {"format": "debezium-json"})
    script += (
        sink(cowl, COLUMNS + ", PRIMARY KEY (id)", options, "PARTITIONED BY (city)")
        + "INSERT INTO t FROM k"
    )
    cowl.sql(script, "--drain")
    show = f"CALL show_commit_extra_metadata(table => 'streamed{version}', metadata_key => '{key}')"
    java.run(f"CREATE TABLE streamed{version} USING hudi LOCATION '{cowl.table}'")
    assert [row[-1] for row in java.run(show)] == [f"{topic.name},0:1,1:0"]

    # As if Java had read this message: Cowl must pass it by.
    topic.send({"op": "c", "after": {"id": 99, "city": "a"}}, partition=1)
    checkpoint = {
        "hoodie.datasource.write.commitmeta.key.prefix": key,
        key: f"{topic.name},0:1,1:1",
    }
    if version == 6:
        checkpoint["hoodie.datasource.write.precombine.field"] = "id"  # Hudi 0.15 insists on one.
    rows = cowl.file(pa.table({"id": [1], "city": ["a"]}))
    java.write(cowl.table, rows, {**checkpoint, "hoodie.write.table.version": str(version)})
    topic.send(
        {"op": "u", "after": {"id": 1, "city": "b"}}, {"op": "d", "before": {"id": 0}}, partition=1
    )
    cowl.sql(script, "--drain")
    assert java.query(cowl.table, "SELECT id, city FROM t") == [[1, "b"]]
