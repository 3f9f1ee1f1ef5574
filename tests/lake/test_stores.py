"""What real stores do beyond the common case, and writers that are paused on them."""

import json
import os
import random
import signal
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pytest
from lake_support import stored_on
from support import BINARY

KEYED = ["--key", "id"]


def row(value):
    return [{"id": 1, "v": value}]


@stored_on("s3")
def test_a_commit_that_was_on_its_way_when_its_lock_expired_lands_whole(cowl, proxy, minio):
    cowl.write(row(0), *KEYED)
    is_held, goes_on = threading.Event(), threading.Event()

    def hold(method, path, _):
        if method == "PUT" and path.endswith(".commit") and not is_held.is_set():
            is_held.set()
            goes_on.wait(60)

    proxy.rule = hold
    with ThreadPoolExecutor() as pool:
        paused = pool.submit(cowl.write, cowl.file(row(1)))
        assert is_held.wait(60)
        # The rival is to take the holder for another host's, whose time has run out.
        path = f"/{cowl.table[5:]}/.hoodie/.locks/table_lock.json"
        lock = json.loads(minio.request("GET", path)) | {"owner": "far", "validUntil": 1}
        minio.request("PUT", path, json.dumps(lock).encode())
        minio_address = f"http://localhost:{minio.port}"
        cowl.write([{"id": 2, "v": 2}], env={**os.environ, "AWS_ENDPOINT_URL": minio_address})
        assert cowl.rows() == [[1, 1], [2, 2]]
        goes_on.set()
        assert "committed" in paused.result()
    assert cowl.rows() == [[1, 1], [2, 2]]
    assert cowl.verb("check") == []


def test_a_writer_that_waits_for_a_stopped_one_says_so_and_can_be_ended(cowl):
    cowl.write(row(0), *KEYED)
    holding = ["flock", "--no-fork", cowl.table / ".hoodie", "sh", "-c", "echo; exec sleep 60"]
    with subprocess.Popen(holding, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            log = cowl.write(row(1), "-o", "hoodie.write.lock.wait_time_ms=200", status=75)
            assert f"process {holder.pid} " in log
            command = [BINARY, "write", cowl.table, cowl.file(row(1))]
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiter:
                assert f"process {holder.pid} " in waiter.stderr.readline()
                waiter.send_signal(signal.SIGTERM)
                assert waiter.wait(20) != 0
        finally:
            holder.kill()
    assert cowl.rows() == [[1, 0]]


@stored_on("hdfs")
@pytest.mark.parametrize("umask", ["007", "u=rwx,g=rwx,o="])
def test_hadoops_umask_holds(cowl, hdfs, umask):
    cowl.write(
        [{"id": 1, "p": "x"}], *KEYED, "--partition=p", f"-ofs.permissions.umask-mode={umask}"
    )
    table = cowl.table.removeprefix("hdfs://olap")
    modes = set()
    for folder in ("", "/x", "/.hoodie"):
        address = f"http://127.0.0.1:{hdfs.http_ports[hdfs.active]}/webhdfs/v1{table}{folder}"
        with urllib.request.urlopen(f"{address}?op=LISTSTATUS&user.name=root") as reply:
            entries = json.load(reply)["FileStatuses"]["FileStatus"]
        modes |= {(entry["type"], entry["permission"]) for entry in entries}
    assert modes == {("DIRECTORY", "770"), ("FILE", "660")}


@stored_on("hdfs")
def test_a_data_node_that_does_not_answer_is_passed_over(cowl, proxy):
    cowl.write(row(0), *KEYED)
    faults = iter(["cut"])
    proxy.rule = lambda _, path, __: next(faults, None) if "namenoderpcaddress" in path else None
    assert cowl.rows() == [[1, 0]]
    assert any("excludedatanodes=127.0.0.1" in path for _, path in proxy.requests)


@stored_on("s3")
def test_all_parts_but_the_last_are_of_one_size(cowl, proxy):
    sizes = {}

    def measure(_, path, headers):
        if "partNumber=" in path:
            sizes[int(path.split("partNumber=")[1].split("&")[0])] = headers["Content-Length"]

    proxy.rule = measure
    chance = random.Random(1)
    cowl.write(
        pa.table({"id": range(2700), "v": [chance.randbytes(9999) for _ in range(2700)]}), *KEYED
    )
    assert len(sizes) == 4 and sizes[1] == sizes[2] == sizes[3]
    assert cowl.rows("count(*)") == [[2700]]


@stored_on("s3")
@pytest.mark.parametrize("habit", ["bare ETags", "chunks", "broken bodies", "Object Lock"])
def test_a_store_with_other_habits_is_written(cowl, proxy, habit):
    seen, faults = set(), []

    def choose(method, path, headers):
        if habit == "bare ETags":
            return "412" if '"' in headers.get("If-Match", "") else None
        if habit == "chunks":
            return "chunk" if method == "GET" else None
        if habit == "Object Lock":
            return "no digest" if method == "PUT" and "Content-MD5" not in headers else None
        is_new = method == "PUT" and path not in seen
        seen.add(path)
        return "incomplete" if is_new else None

    def rule(*request):
        faults.append(fault := choose(*request))
        return fault

    proxy.rule = rule
    cowl.write(row(0), *KEYED)
    cowl.write(row(1))
    assert cowl.rows() == [[1, 1]]
    assert any(faults)


@stored_on("s3")
def test_a_buckets_region_is_asked_for_once(cowl, proxy):
    regions = []

    def redirect(method, path, headers):
        regions.append(headers["Authorization"].split("/")[2])
        # Unlike AWS, MinIO names no region in its answer about a bucket.
        is_asking = method == "HEAD" and "/" not in path.strip("/")
        return "moved" if is_asking or regions[-1] != "eu-west-2" else None

    proxy.rule = redirect
    # Cowl gives the SDK this name if neither a region nor an endpoint is set.
    cowl.write(row(0), *KEYED, "-ofs.s3a.endpoint.region=aws-global")
    assert regions.count("eu-west-2") > 5 and regions.count("us-east-1") <= 2


@stored_on("s3")
def test_a_provider_of_credentials_that_is_down_for_a_moment_is_asked_again(cowl, minio):
    given = minio.temporary_credentials()
    answer = {
        "AccessKeyId": given["AWS_ACCESS_KEY_ID"],
        "SecretAccessKey": given["AWS_SECRET_ACCESS_KEY"],
        "Token": given["AWS_SESSION_TOKEN"],
        "Expiration": "2099-01-01T00:00:00Z",
    }
    keys = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    failures = iter([404] * 4)

    class Provider(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(next(failures, 200))
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {name: value for name, value in os.environ.items() if name not in keys}
        variables["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"http://127.0.0.1:{server.server_port}/"
        cowl.write(row(0), *KEYED, env=variables)
        server.shutdown()
    assert next(failures, None) is None
    assert cowl.rows() == [[1, 0]]
