"""HDFS and S3: the unit suites on each, addresses and logins, and requests that break."""

import itertools
import json
import os
import random
import subprocess
from contextlib import closing

import pyarrow as pa
import pytest
from lake_support import BUCKET, REMOTE, stored_on, unique
from stream_support import QUICKLY, Topic, eventually, ids, stored_ids, with_options
from support import ROOT, flags

from tools.hdfs import Hdfs
from tools.loopback import free_ports

KEYED = ["--key", "id", "--partition", "p"]
SOME_CRASHES = "*CrashTest*/upsert_????"  # Whichever layout the seed has chosen.


def rows(count, value, partitions=3):
    return pa.table(
        {"id": range(count), "p": [n % partitions for n in range(count)], "v": [value] * count}
    )


@pytest.mark.parametrize(
    ("lake", "suite"),
    [
        *((place, "StorageTest.*") for place in REMOTE),
        ("s3", SOME_CRASHES),
        *(pytest.param(place, "*PauseTest*", marks=pytest.mark.long) for place in REMOTE),
        *(pytest.param(place, "*CrashTest*", marks=pytest.mark.long) for place in REMOTE),
    ],
    indirect=["lake"],
)
def test_the_suites_of_local_disk_pass(lake, suite):
    command = [ROOT / "build/release/bin/cowl_tests", "--gtest_brief=1", f"--gtest_filter={suite}"]
    variables = {**os.environ, "COWL_TEST_ROOT": lake}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
    assert "[  PASSED  ] 0" not in result.stdout


@stored_on(*REMOTE)
@pytest.mark.parametrize("writes", [6, pytest.param(40, marks=pytest.mark.long)])
@pytest.mark.sample(1)
def test_each_write_is_one_commit_whatever_happens_to_its_requests(cowl, proxy, writes):
    chance = random.Random(writes)
    faults = [None] * 16 + ["503", "cut", "lose", "truncate"]
    proxy.rule = lambda *_: chance.choice(faults)
    for number in range(writes):
        cowl.write(
            rows(10 + number, number), *KEYED, "--type=mor", "-o", "compaction.delta_commits=3"
        )
    assert cowl.rows("count(*), min(v)") == [[9 + writes, writes - 1]]
    proxy.rule = None
    timeline = cowl.verb("timeline")
    assert [entry["operation"] for entry in timeline].count("UPSERT") == writes
    assert {entry["action"] for entry in timeline} == {"deltacommit", "commit"}
    assert cowl.verb("check") == []


@stored_on(*REMOTE)
def test_a_write_whose_every_change_loses_its_first_reply_lands_once(cowl, proxy):
    cowl.write(rows(3, 0), *KEYED)
    seen = set()

    def lose_first(method, path, _):
        is_first = method != "GET" and (method, path) not in seen
        seen.add((method, path))
        return "lose" if is_first else None

    proxy.rule = lose_first
    cowl.write(rows(7, 1).slice(3), "--op=insert")
    proxy.rule = None
    assert cowl.rows("count(*)") == [[7]]
    assert len(cowl.instants()) == 2
    assert cowl.verb("check") == []


@stored_on("s3")
def test_a_commit_is_not_sent_again_once_its_lock_is_anothers(cowl, proxy, upload):
    cowl.write(rows(3, 0), *KEYED)
    commits = []

    def lose_the_lock(method, path, _):
        if method != "PUT" or not path.endswith(".commit"):
            return None
        commits.append(path)
        lock = '{"expired": true, "validUntil": 0, "owner": "another"}'
        upload(f"{cowl.table}/.hoodie/.locks/table_lock.json", lock)
        return "503"

    proxy.rule = lose_the_lock
    assert "check the timeline" in cowl.write(rows(3, 1), status=1)
    assert len(commits) == 1
    assert cowl.rows("count(*), max(v)") == [[3, 0]]


@stored_on("s3")
def test_a_jobs_small_commit_makes_as_many_requests_with_many_partitions(cowl, proxy, kafka, job):
    def requests_of_a_commit(partitions, has_metadata_table=True):
        cowl.table = f"s3://{BUCKET}/{unique('t')}"
        topic = Topic(kafka)
        columns = "id BIGINT, p BIGINT, v BIGINT"
        options = {"connector": "hudi", "path": cowl.table, "table.type": "MERGE_ON_READ"}
        options["hoodie.metadata.enable"] = str(has_metadata_table).lower()
        # A compaction runs beside commits, and would be counted with any of them.
        options |= {"compaction.delta_commits": 99, "hoodie.metadata.compact.max.delta.commits": 99}
        script = QUICKLY + topic.table(columns)
        script += f"CREATE TABLE t ({columns}, PRIMARY KEY (id)) PARTITIONED BY (p) "
        running = job("sql", "-c", f"{script} WITH ({with_options(options)}); INSERT INTO t FROM k")
        topic.send(*rows(200, 0, partitions).to_pylist())
        counts = []
        for number in range(8):
            eventually(lambda: running.metric("rows_total"), 200 + number)
            counts.append(len(proxy.requests))
            topic.send({"id": 0, "p": 0, "v": number})
        running.stop()
        return sorted(b - a for a, b in itertools.pairwise(counts))[3]

    assert requests_of_a_commit(2, has_metadata_table=False) <= 55
    few, many = requests_of_a_commit(2), requests_of_a_commit(100)
    assert many <= few + 5 <= 70


@stored_on("s3")
def test_credentials_that_expire_are_read_again(cowl, proxy, minio, monkeypatch, kafka, job):
    def save(variables):
        names = ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"]
        lines = [f"aws_{name.lower()} = {variables[f'AWS_{name}']}" for name in names]
        (cowl.folder / "credentials").write_text("\n".join(["[default]", *lines]))
        return variables["AWS_ACCESS_KEY_ID"]

    old = save(minio.temporary_credentials())
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(cowl.folder / "credentials"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    topic = Topic(kafka)
    running = job("sql", "-c", QUICKLY + topic.appending(cowl)).ready()
    topic.send(*ids(1))
    eventually(lambda: running.metric("rows_total"), 1)
    save(minio.temporary_credentials())
    proxy.rule = lambda _, __, headers: "expired" if old in headers["Authorization"] else None
    topic.send(*ids(2))
    eventually(lambda: running.metric("rows_total"), 2)
    running.stop()
    assert stored_ids(cowl) == [1, 2]


@pytest.mark.long
@stored_on("s3")
def test_a_job_outlasts_its_store(cowl, proxy, kafka, job):
    topic = Topic(kafka)
    running = job("sql", "-c", QUICKLY + topic.appending(cowl)).ready()

    def lose_from_the_commit_on(method, path, _):
        if method == "PUT" and path.endswith(".commit"):
            proxy.rule = lambda *_: "cut"
            return "lose"

    proxy.rule = lose_from_the_commit_on
    topic.send(*ids(1))
    eventually(lambda: running.metric("up"), 0, seconds=900)
    proxy.rule = None
    topic.send(*ids(2))
    eventually(lambda: stored_ids(cowl), [1, 2])
    running.stop()


@stored_on("s3")
def test_a_store_without_conditional_writes_needs_a_single_writer(cowl, proxy, minio):
    proxy.rule = lambda *_: "strip"
    assert "lacks conditional writes" in cowl.write(rows(3, 0), *KEYED, status=1)
    prefix = cowl.table.split("/", 3)[3]
    assert b"<Key>" not in minio.request("GET", f"/{BUCKET}?list-type=2&prefix={prefix}")
    for value in (1, 2):
        cowl.write(rows(3, value), *KEYED, "-o", "hoodie.write.concurrency.mode=single_writer")
    assert cowl.rows("v") == [[2]] * 3


@stored_on("s3")
def test_a_lock_that_java_holds_is_waited_for(cowl, minio):
    cowl.write(rows(3, 0), *KEYED)
    path = f"/{cowl.table[5:]}/.hoodie/.locks/table_lock.json"
    lock = {"expired": False, "validUntil": 2**45, "owner": "a-java-writer"}
    minio.request("PUT", path, json.dumps(lock).encode())
    impatient = {"hoodie.write.lock.wait_time_ms": 100}
    assert "of another host has held" in cowl.write(rows(3, 1), *flags(impatient), status=75)
    minio.request("PUT", path, json.dumps({**lock, "validUntil": 1}).encode())
    cowl.write(rows(3, 2))
    assert json.loads(minio.request("GET", path)).keys() == lock.keys()


@stored_on("s3")
def test_a_wrong_credential_bucket_or_endpoint_is_named(cowl, minio):
    [closed] = free_ports(1)
    for variables, status, message in [
        ({"AWS_ACCESS_KEY_ID": "nobody"}, 1, "does not know the access key"),
        ({"AWS_SECRET_ACCESS_KEY": "hunter3"}, 1, "the secret key is wrong"),
        ({"AWS_ACCESS_KEY_ID": ""}, 1, "no credentials were found"),
        ({"AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed}"}, 75, f"{closed} does not answer"),
    ]:
        log = cowl.write(rows(1, 0), status=status, env={**os.environ, **variables})
        assert message in log and "hunter" not in log
    cowl.table = "s3://absent/t"
    assert "there is no bucket absent" in cowl.write(rows(1, 0), status=1)
    cowl.table = "gs://lake/t"
    assert "gs:// locations are not supported" in cowl.write(rows(1, 0), status=1)


@stored_on("s3")
def test_hadoops_keys_reach_s3_and_are_kept_nowhere(cowl, minio, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "nobody")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    keys = {"endpoint": minio.endpoint, "path.style.access": "true"}
    keys |= {"access.key": minio.access_key, "secret.key": minio.secret_key}
    cowl.table = cowl.table.replace("s3:", "s3a:")
    options = {f"hadoop.fs.s3a.{key}": value for key, value in keys.items()}
    options |= {"connector": "hudi", "path": cowl.table}
    script = f"CREATE TABLE t (id INT PRIMARY KEY) WITH ({with_options(options)});"
    shown = cowl.sql(
        script + "INSERT INTO t VALUES (1); SHOW CREATE TABLE t; FROM t", "--catalog=c"
    )
    assert shown[1] == [1]
    settings = "".join(f"SET spark.hadoop.fs.s3a.{key}={value};" for key, value in keys.items())
    shown += cowl.sql(settings + "INSERT INTO t VALUES (2); SET; FROM t ORDER BY 1", "--catalog=c")
    assert shown[-2:] == [[1], [2]]
    properties = minio.request("GET", f"/{cowl.table[6:]}/.hoodie/hoodie.properties").decode()
    stored = (cowl.folder / "c/default.db/t.json").read_text()
    assert minio.secret_key not in str(shown) + properties + stored
    cowl.write("id\n3\n", *flags({f"fs.s3a.{key}": value for key, value in keys.items()}))


@stored_on(*REMOTE)
def test_scripts_and_input_files_are_read_from_the_lake(cowl, lake, upload):
    upload(f"{lake}/in/day=1/a.csv", "id\n1\n")
    upload(f"{lake}/in/day=2/b.csv", "id\n2\n")
    upload(f"{lake}/count.sql", f"SELECT id FROM hudi_scan('{cowl.table}') ORDER BY 1")
    cowl.run("write", cowl.table, f"{lake}/in", "--key=id")
    cowl.run("write", cowl.table, f"{lake}/in/*=1/*.csv", "--op=delete")
    assert cowl.run("sql", "--format=csv", "-f", f"{lake}/count.sql").stdout == "id\n2\n"
    assert "no such file" in cowl.run("write", cowl.table, f"{lake}/in/c.csv", status=1).stderr


@stored_on("hdfs")
def test_every_spelling_of_an_hdfs_path_is_one_table(cowl, hdfs, monkeypatch):
    path = cowl.table.removeprefix("hdfs://olap")
    rpc, http = (f"127.0.0.1:{ports[hdfs.active]}" for ports in (hdfs.rpc_ports, hdfs.http_ports))
    spellings = [path, f"hdfs://{path}", f"hdfs://{rpc}{path}", f"webhdfs://{http}{path}"]
    for number, name in enumerate(spellings):
        cowl.run("write", name, cowl.file(ids(number)), "--key=id")
    cowl.run("write", f"file://{cowl.folder}/local", cowl.file(ids(9)))
    assert (cowl.folder / "local/.hoodie").is_dir()
    assert stored_ids(cowl) == [0, 1, 2, 3]

    monkeypatch.delenv("HADOOP_CONF_DIR")
    given = ["write", f"hdfs://{rpc}{path}", cowl.file(ids(4)), "-o"]
    cowl.run(*given, f"dfs.namenode.http-address={http}")
    [closed] = free_ports(1)
    log = cowl.run(*given, f"dfs.namenode.http-address=127.0.0.1:{closed}", status=75).stderr
    assert str(closed) in log and "check the host" in log


def test_a_catalogs_local_tables_stay_local_beside_hdfs(cowl, hdfs, monkeypatch):
    script = "CREATE TABLE a (id INT) USING hudi; CREATE TABLE b (id INT) USING hudi LOCATION 'b';"
    cowl.sql(script, "--catalog=c")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs.conf_dir))
    script = "INSERT INTO a VALUES (1); INSERT INTO b FROM (SELECT id FROM a); SELECT id FROM b"
    assert cowl.sql(script, "--catalog=c") == [[1]]
    assert list((cowl.folder / "b").glob("*.parquet"))


@pytest.mark.long
def test_hdfs_under_kerberos_and_tls(cowl, kdc):
    with closing(Hdfs(kdc, tls=True)) as hdfs:
        cowl.table = "hdfs://olap/t"
        trusting = ["-o", f"ssl.client.truststore.location={hdfs.certificate}"]
        variables = {**os.environ, **kdc.variables("alice"), "HADOOP_CONF_DIR": str(hdfs.conf_dir)}
        assert "is not trusted" in cowl.write(rows(3, 0), status=1, env=variables)
        stranger = {**variables, "KRB5_CLIENT_KTNAME": f"FILE:{cowl.folder}/none"}
        assert "Kerberos login" in cowl.write(rows(3, 0), *trusting, status=1, env=stranger)
        for value in (1, 2):
            assert "delegation" not in cowl.write(rows(3, value), *KEYED, *trusting, env=variables)
            hdfs.fail_over()
        query = ["sql", "--format=csv", "-c", f"SELECT sum(v) s FROM hudi_scan('{cowl.table}')"]
        found = cowl.run(*query, env={**variables, "SSL_CERT_FILE": str(hdfs.certificate)})
        assert found.stdout == "s\n6\n"
