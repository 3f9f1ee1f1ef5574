"""The database workloads: a table's snapshot, and then a backlog of its updates."""

from __future__ import annotations

import json
import random
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from bench.engines import FLOOR, Cowl
from bench.flink import Flink
from bench.measure import Cost, Results, measure
from tools.databases import PASSWORD, Mysql, Postgres, Server
from tools.environments import conda_packages

TITLES = {"mysql": "MySQL", "postgres": "PostgreSQL"}
COLUMNS = """id BIGINT PRIMARY KEY NOT ENFORCED, customer INT, code STRING, status STRING,
    amount DECIMAL(12, 2), weight DOUBLE, created TIMESTAMP(3), note STRING"""
# The same text of each row in every dialect, and its digest's first digits as a number.
DIGEST = """left(md5(concat_ws('|', id, customer, code, status, amount, note,
    CAST(floor(weight * 1000000000) AS DECIMAL(18)), nullif(left(concat(created), 19), ''))), 12)"""
NUMBERS = {
    "mysql": f"CAST(conv({DIGEST}, 16, 10) AS UNSIGNED)",
    "postgres": f"('x' || {DIGEST})::BIT(48)::BIGINT",
    "cowl": f"('0x' || {DIGEST})::BIGINT",
}
ROWS_A_TRANSACTION = 100


class Orders:
    """A table, loaded; its changes end with a row whose id is -1."""

    def __init__(self, server: Server, kind: str, name: str, rows: int) -> None:
        self.server, self.kind, self.name, self.rows = server, kind, name, rows
        self.cursor = server.connect("shop").cursor()
        time = "DATETIME(3)" if kind == "mysql" else "TIMESTAMP(3)"
        self.run(f"""CREATE TABLE {name} (id BIGINT PRIMARY KEY, customer INT, code VARCHAR(36),
            status VARCHAR(16), amount DECIMAL(12, 2), weight DOUBLE PRECISION, created {time},
            note VARCHAR(100))""")
        if kind == "mysql":
            self.run(f"SET cte_max_recursion_depth = {rows}, sql_log_bin = 0")
            numbers = f"""(WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up
                WHERE n < {rows}) SELECT n FROM up) numbers"""
            created, chance = "TIMESTAMP'2024-01-01 00:00:00' + INTERVAL n SECOND", "rand(1)"
        else:
            self.run(f"ALTER TABLE {name} REPLICA IDENTITY FULL")  # Flink CDC needs it.
            numbers = f"generate_series(1::BIGINT, {rows}) n"
            created, chance = "TIMESTAMP'2024-01-01' + n * INTERVAL '1 second'", "random()"
        self.run(f"""INSERT INTO {name} SELECT n, n * 7919 % 100003, md5(concat(n)),
            concat('state-', n % 7), n * 31 % 1000003 / 100.0, {chance} * 100, {created},
            concat('deliver to door ', n % 997, ' of ', left(md5(concat(-n)), 12))
            FROM {numbers}""")
        self.run("SET sql_log_bin = 1" if kind == "mysql" else f"VACUUM ANALYZE {name}")

    def run(self, sql: str) -> Any:
        self.cursor.execute(sql)
        return self.cursor.fetchone() if self.cursor.description else None

    def change(self) -> dict[str, str]:
        """Updates half of the rows. Returns the options by which Flink reads from before that."""
        if self.kind == "mysql":
            file, offset, *_ = self.run("SHOW MASTER STATUS")
            place = "scan.startup.specific-offset."
            start = {
                "scan.startup.mode": "specific-offset",
                place + "file": file,
                place + "pos": str(offset),
            }
        else:
            self.run(f"SELECT pg_create_logical_replication_slot('{self.name}', 'pgoutput')")
            start = {"scan.startup.mode": "committed-offset", "slot.name": self.name}
        firsts = range(1, self.rows, ROWS_A_TRANSACTION)
        for first in random.Random(1).sample(firsts, len(firsts) // 2):
            self.run(f"""UPDATE {self.name} SET amount = amount + 1, status = 'shipped'
                WHERE id BETWEEN {first} AND {first + ROWS_A_TRANSACTION - 1}""")
        self.run(f"INSERT INTO {self.name} (id) VALUES (-1)")
        return start

    def source(self, extra: Mapping[str, str]) -> str:
        options = {
            "connector": f"{self.kind}-cdc",
            "hostname": "127.0.0.1",
            "port": self.server.port,
            "password": PASSWORD,
            "database-name": "shop",
            "table-name": self.name,
            **extra,
        }
        if self.kind == "mysql":
            options |= {"username": "reader", "jdbc.properties.useSSL": "false"}
        else:
            options |= {
                "username": "postgres",
                "schema-name": "public",
                "debezium.database.sslmode": "disable",
            }
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in options.items())
        return f"CREATE TABLE s ({COLUMNS}) WITH ({listed});"

    def flink(self, flink: Flink, start: Mapping[str, str] | None = None) -> Cost:
        """Without a start, the snapshot."""
        options = {
            "scan.incremental.snapshot.enabled": "true",
            "scan.incremental.snapshot.chunk.size": "100000",
        }
        if self.kind == "postgres":
            options |= {"decoding.plugin.name": "pgoutput", "slot.name": f"{self.name}_snapshot"}
        if start:
            return flink.run(self.source({**options, **start}) + "SELECT id FROM s WHERE id = -1")
        source = self.source({**options, "scan.startup.mode": "snapshot"})
        return flink.run(
            f"{source}CREATE TABLE t ({COLUMNS}) WITH ('connector' = "
            "'blackhole');INSERT INTO t SELECT * FROM s"
        )

    def client(self, program: str, *arguments: str) -> Cost:
        """The database's own, on one connection without TLS, discarding its output."""
        port = str(self.server.port)
        if self.kind == "mysql":
            prefix = conda_packages("mysql-client", ["mysql-client=8.0.33"])
            login = ["--no-defaults", "-P", port, "-ureader", "--ssl-mode=DISABLED", "-Dshop"]
        else:
            prefix, login = self.server.prefix, ["-p", port, "-Upostgres", "-dshop"]
        variables = [f"MYSQL_PWD={PASSWORD}", f"PGPASSWORD={PASSWORD}", "PGSSLMODE=disable"]
        command = ["env", *variables, str(prefix / "bin" / program), *login, "-h127.0.0.1"]
        return measure(["/bin/sh", "-c", 'exec "$@" >/dev/null', "sh", *command, *arguments])

    def floor_of_snapshot(self) -> Cost:
        if self.kind == "mysql":
            return self.client("mysql", "--quick", "-e", f"SELECT * FROM {self.name}")
        return self.client("psql", "-c", f"COPY {self.name} TO STDOUT (FORMAT binary)")

    def floor_of_changes(self) -> Cost:
        """For PostgreSQL, from a copy of the slot that `change` made."""
        self.run(f"SELECT pg_copy_logical_replication_slot('{self.name}', 'floor')")
        [end] = self.run("SELECT pg_current_wal_lsn()")
        options = "--start -Sfloor -f- -F0 -oproto_version=1 -opublication_names=dbz_publication"
        return self.client("pg_recvlogical", *options.split(), f"--endpos={end}")

    def cowl(self, lake: Path) -> Cost:
        """A mirror with its defaults, but without TLS, as its peer is."""
        user, plain = (
            ("reader", "useSSL=false") if self.kind == "mysql" else ("postgres", "sslmode=disable")
        )
        url = f"{TITLES[self.kind].lower()}://{user}:{PASSWORD}@127.0.0.1:{self.server.port}/shop?{plain}"
        cost = Cowl().run("mirror", "--drain", url, lake, "--tables", self.name)
        query = f"SELECT count(*), sum({NUMBERS['cowl']}) FROM hudi_scan('{lake / self.name}')"
        ours = list(json.loads(Cowl().run("sql", "--format=jsonl", "-c", query).output).values())
        theirs = self.run(f"SELECT count(*), sum({NUMBERS[self.kind]}) FROM {self.name}")
        if list(map(int, ours)) != list(map(int, theirs)):
            raise SystemExit(f"bench: the database has {theirs}, Cowl {ours}")
        return cost


def start_server(kind: str) -> Server:
    server = (
        Mysql("8.0.33", extra=["--innodb-buffer-pool-size=1G"]) if kind == "mysql" else Postgres()
    )
    server.connect().cursor().execute("CREATE DATABASE shop")
    admin = server.connect("shop").cursor()
    if kind == "mysql":
        admin.execute(f"CREATE USER reader IDENTIFIED WITH mysql_native_password BY '{PASSWORD}'")
        admin.execute("GRANT ALL ON *.* TO reader")
    else:
        admin.execute("CREATE PUBLICATION dbz_publication FOR ALL TABLES")
    return server


def run(kind: str, folder: Path, rows: int, alone: bool) -> Results:
    with ExitStack() as stack:
        server = stack.enter_context(closing(start_server(kind)))
        flink = None if alone else stack.enter_context(closing(Flink(kind, folder)))
        if flink:
            warm = Orders(server, kind, "warm", 400_000)
            warm.flink(flink)
            warm.flink(flink, warm.change())
        orders = Orders(server, kind, "orders", rows)
        snapshot = {Cowl.name: orders.cowl(folder / kind)}
        if flink:
            snapshot[flink.name] = orders.flink(flink)
            snapshot[FLOOR] = orders.floor_of_snapshot()
        start = orders.change()
        changes = {Cowl.name: orders.cowl(folder / kind)}
        if flink:
            floor = {FLOOR: orders.floor_of_changes()} if kind == "postgres" else {}
            changes |= {flink.name: orders.flink(flink, start), **floor}
    return {f"{TITLES[kind]} snapshot": snapshot, f"{TITLES[kind]} changes": changes}
