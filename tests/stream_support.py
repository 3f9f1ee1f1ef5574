"""Topics, and `cowl` as a process that stays."""

import json
import re
import subprocess
import time
import urllib.error
import urllib.request

from confluent_kafka import TopicPartition
from support import BINARY

QUICKLY = "SET 'execution.checkpointing.interval' = '50ms';"


def eventually(probe, wanted=True, seconds=90):
    deadline = time.monotonic() + seconds
    while (found := probe()) != wanted and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == wanted, f"{found} never became {wanted}"


def with_options(options):
    return ", ".join(f"'{key}' = '{value}'" for key, value in options.items())


def sink(cowl, columns, options=None, tail=""):
    options = {"connector": "hudi", "path": cowl.table, **(options or {})}
    return f"CREATE TABLE t ({columns}) {tail} WITH ({with_options(options)});"


class Topic:
    def __init__(self, kafka, partitions=1, **config):
        self.kafka = kafka
        self.name = kafka.topic(partitions, **config)

    def send(self, *values, **message):
        """Bytes and None go as they are, and the rest as JSON."""
        self.send_keyed([(None, value) for value in values], **message)

    def send_keyed(self, pairs, **message):
        def encode(value):
            return value if value is None or isinstance(value, bytes) else json.dumps(value)

        messages = [{"key": encode(key), "value": encode(value), **message} for key, value in pairs]
        self.kafka.send(self.name, messages)

    def expire(self, partition, before):
        ends = [TopicPartition(self.name, partition, before)]
        for done in self.kafka.admin.delete_records(ends).values():
            done.result()

    def table(self, columns, options=None, name="k"):
        options = {
            "connector": "kafka",
            "topic": self.name,
            "properties.bootstrap.servers": self.kafka.servers,
            **(options or {}),
        }
        options = {key: value for key, value in options.items() if value is not None}
        return f"CREATE TABLE {name} ({columns}) WITH ({with_options(options)});"

    def appending(self, cowl, options=None, sink_options=None):
        """A script that adds every message's `id` to the table, where a repeat would show."""
        script = self.table("id BIGINT", options)
        script += sink(cowl, "id BIGINT", {"write.operation": "insert", **(sink_options or {})})
        return script + "INSERT INTO t SELECT * FROM k;"


def ids(*numbers):
    return [{"id": number} for number in numbers]


def stored_ids(cowl):
    return [row[0] for row in cowl.rows("id")]


class Job:
    def __init__(self, cowl, arguments, serves=True, through=(), **options):
        """`through` is a command that executes the rest of its arguments."""
        self.arguments = arguments
        cowl.files += 1
        self.output, self.errors = (
            cowl.folder / f"job{cowl.files}.{end}" for end in ("out", "err")
        )
        command = [BINARY, *map(str, arguments), *(["--http=127.0.0.1:0"] if serves else [])]
        with self.output.open("w") as out, self.errors.open("w") as err:
            self.process = subprocess.Popen(
                [*through, *command], cwd=cowl.folder, stdout=out, stderr=err, **options
            )

    def log(self):
        return self.errors.read_text()

    def lines(self):
        return [list(json.loads(line).values()) for line in self.output.read_text().splitlines()]

    def url(self):
        eventually(lambda: "status page is at" in self.log())
        return re.search("http://[0-9.:]+", self.log())[0]

    def get(self, path):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                self.url() + path
            ) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name):
        lines = re.findall(
            f"^cowl_stream_{name}{{.*}} (\\d+)$", self.get("/metrics")[1], re.MULTILINE
        )
        return sum(map(int, lines))

    def ready(self, streams=1):
        def running():
            assert self.process.poll() is None, self.log()
            return self.metric("up")

        eventually(running, streams)
        return self

    def wait(self, status):
        assert self.process.wait(90) == status, self.log()
        return self.log()

    def stop(self):
        self.process.terminate()
        return self.wait(0)

    def kill(self):
        self.process.kill()
        self.process.wait()
