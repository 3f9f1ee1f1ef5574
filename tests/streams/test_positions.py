"""Every message once, from the right place."""

import json
import random
import threading
import time

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions
from stream_support import QUICKLY, Topic, eventually, ids, sink, stored_ids, with_options

from tools.kafka import PASSWORD, USER


def drain(cowl, script, **options):
    return cowl.run("sql", "--drain", "-c", script, **options).stderr


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, [0, 1, 2]),
        ({"scan.startup.mode": "earliest-offset"}, [0, 1, 2]),
        ({"scan.startup.mode": "latest-offset"}, []),
        ({"startingOffsets": "latest"}, []),
        ({"properties.auto.offset.reset": "latest", "properties.group.id": "new"}, []),
        ({"scan.startup.mode": "timestamp", "scan.startup.timestamp-millis": 1500}, [1, 2]),
        ({"startingTimestamp": 9000}, []),
        (
            {
                "scan.startup.mode": "specific-offsets",
                "scan.startup.specific-offsets": "partition:0,offset:2",
            },
            [2],
        ),
        ({"startingOffsets": '{"TOPIC":{"0":1}}'}, [1, 2]),
    ],
)
@pytest.mark.sample(5)
def test_the_start_mode_counts_only_once(cowl, kafka, options, wanted):
    topic = Topic(kafka)
    for number in range(3):
        topic.send(*ids(number), timestamp=1000 * (number + 1))
    script = topic.appending(cowl, options).replace("TOPIC", topic.name)
    drain(cowl, script)
    assert stored_ids(cowl) == wanted
    topic.send(*ids(3))
    drain(cowl, script)
    drain(cowl, script)
    assert stored_ids(cowl) == [*wanted, 3]


def test_the_group_gives_the_start_and_is_told_each_commit(cowl, kafka):
    topic = Topic(kafka)
    topic.send(*ids(0, 1, 2))
    consumer = Consumer({**kafka.client, "group.id": topic.name})
    consumer.commit(offsets=[TopicPartition(topic.name, 0, 1)], asynchronous=False)
    consumer.close()
    drain(cowl, topic.appending(cowl, {"properties.group.id": topic.name}))
    assert stored_ids(cowl) == [1, 2]
    listing = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(topic.name)])
    assert [one.offset for one in listing[topic.name].result().topic_partitions] == [3]


def test_lists_and_patterns_of_topics(cowl, kafka, job):
    first, second = Topic(kafka), Topic(kafka)
    first.send(*ids(1))
    second.send(*ids(2))
    drain(cowl, first.appending(cowl))
    drain(cowl, first.appending(cowl, {"topic": f"{first.name};{second.name}"}))
    assert stored_ids(cowl) == [1, 2]
    options = {"topic": None, "topic-pattern": first.name + "-.*", "startingOffsets": "latest"}
    script = first.appending(cowl, {**options, "scan.topic-partition-discovery.interval": "100ms"})
    drain(cowl, script)
    Topic(kafka, name=first.name + "-a").send(*ids(3))
    running = job("sql", "-c", QUICKLY + script).ready()
    Topic(kafka, name=first.name + "-b").send(*ids(4))
    eventually(lambda: stored_ids(cowl), [1, 2, 3, 4])
    running.stop()
    assert "Kafka has no topic nowhere" in drain(
        cowl, first.appending(cowl, {"topic": "nowhere"}), status=1
    )


def test_gaps_are_not_losses(cowl, kafka):
    topic = Topic(kafka)
    producer = kafka.producer({"transactional.id": topic.name})
    producer.init_transactions(60)
    for numbers, end in [
        ((0, 1, 2), producer.commit_transaction),
        ((8, 9), producer.abort_transaction),
    ]:
        producer.begin_transaction()
        for message in ids(*numbers):
            producer.produce(topic.name, json.dumps(message))
        producer.flush()
        end()
    drain(cowl, topic.appending(cowl))
    assert stored_ids(cowl) == [0, 1, 2]

    topic = Topic(kafka, cleanup_policy="compact", segment_ms="1", min_cleanable_dirty_ratio="0")
    for offset in range(7):
        topic.send_keyed(
            [(min(offset, 1) + offset // 6, {"id": offset})], timestamp=1000 * (offset + 1)
        )
    query = topic.table("id BIGINT, at BIGINT METADATA FROM 'offset'") + "SELECT at FROM k"
    eventually(lambda: cowl.sql(query, "--drain"), [[0], [5], [6]])


def test_a_start_offset_within_an_open_transaction_is_waited_for(cowl, kafka, job):
    topic = Topic(kafka)
    producer = kafka.producer({"transactional.id": topic.name})
    producer.init_transactions(60)
    producer.begin_transaction()
    for message in ids(0, 1, 2):
        producer.produce(topic.name, json.dumps(message))
    producer.flush()
    start = {"scan.startup.mode": "specific-offsets"}
    start["scan.startup.specific-offsets"] = "partition:0,offset:2"
    running = job("sql", "-c", QUICKLY + topic.appending(cowl, start)).ready()
    producer.commit_transaction()
    eventually(lambda: stored_ids(cowl), [2])
    running.stop()


def test_new_partitions_are_read_from_their_beginning(cowl, kafka, job):
    topic = Topic(kafka, 2)

    def grow(count):
        kafka.admin.create_partitions([NewPartitions(topic.name, count)])[topic.name].result()
        kafka.await_partitions(topic.name, count)
        for partition in range(count):
            topic.send(*ids(10 * count + partition), partition=partition)

    options = {
        "scan.startup.mode": "latest-offset",
        "scan.topic-partition-discovery.interval": "1s",
    }
    script = topic.appending(cowl, options)
    running = job("sql", "-c", QUICKLY + script).ready()
    grow(3)
    eventually(lambda: stored_ids(cowl), [30, 31, 32])
    running.stop()
    grow(4)
    drain(cowl, script)
    topic.send(*ids(50), partition=0)
    drain(cowl, script)
    drain(cowl, script)
    assert stored_ids(cowl) == [30, 31, 32, 40, 41, 42, 43, 50]


def test_expired_offsets_stop_the_job_unless_loss_is_allowed(cowl, kafka):
    topic = Topic(kafka, 2)
    topic.send(*ids(*range(100)), partition=0)
    topic.send(*ids(1000), partition=1)
    drain(cowl, topic.appending(cowl))
    topic.send(*ids(*range(100, 260)), partition=0)
    topic.send(*ids(1001), partition=1)
    topic.expire(0, 250)
    error = drain(cowl, topic.appending(cowl), status=1)
    assert f"topic {topic.name}, partition 0: the 150 offsets from 100 to 249 expired" in error
    assert "150 offsets" in drain(cowl, topic.appending(cowl, {"failOnDataLoss": "false"}))
    assert stored_ids(cowl) == [*range(100), *range(250, 260), 1000, 1001]


def test_a_topic_that_was_made_anew_is_not_read_in_silence(cowl, kafka):
    topic = Topic(kafka)
    topic.send(*ids(0, 1, 2))
    drain(cowl, topic.appending(cowl))
    kafka.admin.delete_topics([topic.name])[topic.name].result()
    Topic(kafka, name=topic.name).send(*ids(3, 4, 5, 6))
    assert "made anew" in drain(cowl, topic.appending(cowl), status=1)
    drain(cowl, topic.appending(cowl, {"failOnDataLoss": "false"}))
    assert stored_ids(cowl) == [*range(7)]


@pytest.mark.parametrize("version", [6, 9])
def test_the_position_outlives_archival_and_other_writers(cowl, kafka, version):
    topic = Topic(kafka)
    topic.send(*ids(0, 1))
    options = {
        "table.type": "MERGE_ON_READ",
        "write.table.version": version,
        "archive.min_commits": 3,
    }
    options |= {"archive.max_commits": 4, "clean.retain_commits": 1, "compaction.delta_commits": 2}
    script = topic.appending(cowl, sink_options=options)
    drain(cowl, script)
    [ingested] = cowl.instants()
    cowl.sql(script.partition("INSERT")[0] + "INSERT INTO t VALUES (-1);" * 12)
    cowl.verb("cluster")
    assert not list(cowl.table.glob(f".hoodie/**/{ingested}*.deltacommit"))
    topic.send(*ids(2))
    drain(cowl, script)
    assert stored_ids(cowl) == [-1] * 12 + [0, 1, 2]


def test_limits_on_a_commit_and_on_the_rate(cowl, kafka):
    topic = Topic(kafka, 2)
    topic.send(*ids(*range(25)))
    script = topic.appending(cowl, {"maxOffsetsPerTrigger": 10}, {"write.rate.limit": 50})
    start = time.monotonic()
    assert "to 50 rows a second" in drain(cowl, script)
    assert time.monotonic() - start > 0.35
    counts = (
        f"SELECT count(*) FROM hudi_scan('{cowl.table}') GROUP BY _hoodie_commit_time ORDER BY 1"
    )
    assert cowl.sql(counts) == [[5], [10], [10]]


def test_a_signal_commits_what_was_read(cowl, kafka, job):
    topic = Topic(kafka)
    running = job(
        "sql", "-c", "SET execution.checkpointing.interval=1h;" + topic.appending(cowl)
    ).ready()
    topic.send(*ids(0, 1))
    eventually(lambda: running.metric("pending_messages"), 2)
    assert stored_ids(cowl) == []
    running.stop()
    assert stored_ids(cowl) == [0, 1]


def test_a_job_with_no_interval_commits(cowl, kafka, job):
    topic = Topic(kafka)
    topic.send(*ids(0))
    job("sql", "-c", topic.appending(cowl)).ready()
    eventually(lambda: stored_ids(cowl), [0])


def test_a_second_copy_is_fenced(cowl, kafka, job):
    topic = Topic(kafka)
    copies = [job("sql", "-c", QUICKLY + topic.appending(cowl)).ready() for _ in range(2)]
    topic.send(*ids(0, 1))
    eventually(lambda: sum(copy.process.poll() is not None for copy in copies), 1)
    loser, winner = sorted(copies, key=lambda copy: copy.process.poll() is None)
    assert "another copy of this job" in loser.wait(1)
    topic.send(*ids(2))
    eventually(lambda: stored_ids(cowl), [0, 1, 2])
    winner.stop()


@pytest.mark.parametrize("padding", [1, 4000], ids=["held", "read again"])
def test_jobs_and_other_writers_share_a_table(cowl, kafka, job, padding):
    topics = [Topic(kafka), Topic(kafka)]
    columns = "id BIGINT, pad STRING"
    table = sink(cowl, columns, {"write.operation": "insert"})
    script = topics[0].table(columns, name="a") + topics[1].table(columns, name="b") + table
    script += "EXECUTE STATEMENT SET BEGIN INSERT INTO t FROM a; INSERT INTO t FROM b; END;"
    running = job(
        "sql", "--memory-limit=200MB", "-c", "SET execution.checkpointing.interval=1s;" + script
    ).ready(2)
    for start in range(0, 6000, 1000):
        topics[start // 1000 % 2].send(
            *({"id": n, "pad": "x" * padding} for n in range(start, start + 1000))
        )
        cowl.sql(table + "INSERT INTO t VALUES (-1, '')")
    eventually(lambda: running.metric("messages_total"), 6000)
    running.stop()
    assert stored_ids(cowl) == [-1] * 6 + list(range(6000))


def test_scram_over_tls_keeps_its_password_secret(cowl, kafka):
    topic = Topic(kafka)
    topic.send(*ids(0))
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    login = f'{module} required username="{USER}" password="{PASSWORD}";'
    options = {
        "properties.bootstrap.servers": kafka.secure_servers,
        "properties.security.protocol": "SASL_SSL",
        "properties.sasl.mechanism": "SCRAM-SHA-512",
        "properties.sasl.jaas.config": login,
        "properties.ssl.truststore.type": "PEM",
        "properties.ssl.truststore.location": kafka.certificate,
    }
    script = topic.appending(cowl, options)
    shown = cowl.run(
        "sql", "--drain", "--catalog=c", "-c", script + "SHOW CREATE TABLE k; EXPLAIN FROM k"
    )
    assert stored_ids(cowl) == [0]
    wrong = drain(cowl, script.replace(PASSWORD, PASSWORD + "x"), status=1)
    assert "the login to Kafka" in wrong
    assert "the login to Kafka" in drain(
        cowl, script.replace("truststore.location", "truststore.password"), status=1
    )
    assert (
        "is a secret" in cowl.run("sql", "--drain", "--catalog=c", "-c", "FROM k", status=1).stderr
    )
    again = with_options({key: value for key, value in options.items() if "jaas" in key})
    assert cowl.sql(f"ALTER TABLE k SET ({again}); FROM k", "--drain", "--catalog=c") == [[0]]
    files = b"".join(path.read_bytes() for path in cowl.folder.rglob("*") if path.is_file())
    assert PASSWORD not in shown.stdout + shown.stderr + wrong + files.decode("latin-1")


@pytest.mark.parametrize(
    ("kills", "kind"),
    [
        (12, "MERGE_ON_READ"),
        *(
            pytest.param(100, kind, marks=pytest.mark.long)
            for kind in ("COPY_ON_WRITE", "MERGE_ON_READ")
        ),
    ],
)
def test_kills_and_a_broker_restart_leave_every_message_once(cowl, kafka, job, kills, kind):
    seed = random.Random(kills)
    topic = Topic(kafka, 3)
    script = "SET execution.checkpointing.interval=0;" + topic.appending(
        cowl, sink_options={"table.type": kind}
    )
    producer = kafka.producer()
    sent = []
    is_done = threading.Event()

    def produce():
        while not is_done.wait(0.002):
            producer.produce(topic.name, json.dumps({"id": len(sent)}), partition=len(sent) % 3)
            sent.append(len(sent))

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        for kill in range(kills):
            running = job("sql", "-c", script)
            if kill % 4 != 0:
                running.ready()
            if kill == kills // 2 | 1:
                kafka.stop()
                eventually(lambda running=running: running.get("/readyz")[0], 503)
                kafka.start()
                target = running.metric("messages_total") + 100
                eventually(
                    lambda running=running, target=target: running.metric("messages_total") > target
                )
                assert "trying again" in running.log()
            time.sleep(seed.random() * 0.4)
            assert running.process.poll() is None, running.log()
            running.kill()
    finally:
        is_done.set()
        thread.join()
    assert producer.flush(120) == 0
    assert len(cowl.instants()) > kills
    drain(cowl, script)
    assert stored_ids(cowl) == sent
    assert cowl.verb("check") == []


def test_a_stream_that_began_under_duckdbs_rules_keeps_them(cowl, kafka):
    topic = Topic(kafka)

    def halve(number, *flags):
        topic.send(*ids(number))
        script = topic.table("id BIGINT") + sink(cowl, "half DOUBLE", {"write.operation": "insert"})
        script += "INSERT INTO t SELECT id / 2 FROM k"
        return cowl.run("sql", "--drain", "-c", script, *flags).stderr

    halve(3, "--dialect=default")
    assert "keeps the meaning" in halve(5)
    assert cowl.rows() == [[1.5], [2.5]]
    cowl.table = cowl.folder / "new"
    halve(7)
    assert "keeps the meaning" not in halve(9)
    assert cowl.rows() == [[1], [2], [3], [4]]
