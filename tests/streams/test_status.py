"""`--http`, as a browser and Prometheus see it."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack
from html.parser import HTMLParser

from stream_support import QUICKLY, Topic, eventually, ids

from tools.environments import chromium
from tools.loopback import free_ports

MARKUP = '<img src=x onerror=alert(1)>&"b'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text + " "


def browse(folder, url):
    """The page as Chromium has built it, which also leaves `status.png`."""
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --no-proxy-server"
    flags += " --window-size=1100,700 --dump-dom"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    places = [f"--user-data-dir={folder}/profile", f"--screenshot={folder}/status.png"]
    only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return Page(
        subprocess.check_output(
            [chromium(), *flags.split(), *places, only_here, url], text=True, timeout=120
        )
    )


def test_the_page_and_the_metrics_show_the_job(cowl, kafka, job):
    topic = Topic(kafka)
    cowl.table = cowl.folder / MARKUP
    script = QUICKLY + topic.appending(cowl, sink_options={"table.type": "MERGE_ON_READ"})
    running = job("sql", "--reject-path=bad", "-c", script).ready()
    time.sleep(1.1)
    topic.send(*ids(*range(1234)), {"id": "<script>x</script>"}, None)
    eventually(lambda: running.metric("messages_total"), 1236)
    eventually(lambda: running.metric("compaction_backlog_commits") > 0)
    counts = [
        "rows_total",
        "rejected_messages_total",
        "empty_messages_total",
        "lag",
        "pending_messages",
    ]
    assert [running.metric(name) for name in counts] == [1234, 1, 1, 0, 0]
    assert MARKUP.replace('"', '\\"') + '"}' in running.get("/metrics")[1]
    assert [running.get(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]

    time.sleep(1.1)
    page = browse(cowl.folder, running.url())
    for text in (
        MARKUP,
        "running",
        "Rows committed 1,234",
        "Not read yet, in messages 0",
        "<script>x</script>",
        cowl.instants()[-1],
    ):
        assert text in page.text
    assert not {"img", "script"} & {tag for tag, _ in page.tags}
    assert [
        value for _, given in page.tags for name, value in given.items() if name in ("href", "src")
    ] == ["data:,"]
    rate, _ = (given["points"].split() for tag, given in page.tags if tag == "polyline")
    assert len({point.partition(",")[2] for point in rate}) > 1
    assert (cowl.folder / "status.png").read_bytes().startswith(b"\x89PNG")

    address = running.url().removeprefix("http://")
    assert "cannot listen" in cowl.run("sql", "-c", "SELECT 1", "--http", address, status=1).stderr
    running.stop()


def test_requests_that_are_half_sent_hold_up_no_other(cowl, kafka, job):
    running = job("sql", "-c", Topic(kafka).appending(cowl)).ready()
    host, port = running.url().removeprefix("http://").split(":")
    with ExitStack() as stack:
        clients = []
        for _ in range(32):
            clients.append(stack.enter_context(socket.create_connection((host, port))))
            clients[-1].sendall(b"GET /healthz HTTP/1.1\r\nHost: cowl\r\n")
        assert running.get("/healthz")[0] == 200
        # None of them has had to time out for that.
        for client in clients:
            client.sendall(b"\r\n")
            assert client.recv(12) == b"HTTP/1.1 200"


def test_upkeep_that_keeps_failing_is_shown_until_it_works(cowl, kafka, job):
    topic = Topic(kafka)
    eager = {"archive.min_commits": 2, "archive.max_commits": 3, "clean.retain_commits": 1}
    running = job("sql", "-c", QUICKLY + topic.appending(cowl, sink_options=eager)).ready()
    in_the_way = cowl.table / ".hoodie/archived/.left.cowl.tmp"
    in_the_way.mkdir(parents=True)

    def failing_after_a_message():
        topic.send(*ids(1))
        return running.metric("upkeep_failing")

    eventually(failing_after_a_message, 1)
    assert running.metric("upkeep_failures_total") > 0
    for path in ("/healthz", "/"):
        status, body = running.get(path)
        assert status == 200 and f"the archival of {cowl.table} is failing" in body
    in_the_way.rmdir()
    eventually(failing_after_a_message, 0)
    assert running.get("/healthz") == (200, "ok\n")


def test_a_job_that_cannot_reach_kafka_is_alive_but_not_ready(cowl, kafka, job):
    nobody = f"127.0.0.1:{free_ports(1)[0]}"
    running = job(
        "sql", "-c", Topic(kafka).appending(cowl, {"properties.bootstrap.servers": nobody})
    )
    eventually(lambda: f"cannot reach Kafka at {nobody}" in running.get("/")[1])
    assert [running.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert cowl.rows() == []
    running.stop()
