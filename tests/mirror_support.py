"""A database's mirror, and a comparison that does not go through `cowl diff`."""

import json
import re
import shutil
from collections import Counter
from contextlib import closing
from decimal import Decimal

from stream_support import eventually
from support import META

from tools.databases import PASSWORD, Mysql, Postgres


def comparable(row):
    """Numbers are equal whatever their zeros."""
    return tuple(
        Decimal(cell) if re.fullmatch(r"-?\d+(\.\d*)?", cell or "") else cell for cell in row
    )


class Mirror:
    def __init__(self, db, cowl, job):
        self.db, self.cowl, self.job = db, cowl, job
        scheme = "mysql" if db.is_mysql else "postgresql"
        self.url = f"{scheme}://{db.name}:{PASSWORD}@127.0.0.1:{db.server.port}/{db.name}"
        self.lake = cowl.folder / "lake"
        self.schema = db.name if db.is_mysql else "public"

    def command(self, words, *arguments, status=0):
        """Gives its rows, and keeps what it logged."""
        command = [*words.split(), self.url, self.lake, *arguments, "--format", "jsonl"]
        result = self.cowl.run(*command, status=status)
        self.log = result.stderr
        assert PASSWORD not in result.stdout + result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def drain(self, *arguments, status=0):
        self.command("mirror", "--drain", *arguments, status=status)
        return self.log

    def start(self, *arguments):
        return self.job("mirror", self.url, self.lake, "--interval=100ms", *arguments)

    def diff(self, *arguments, status=0):
        return [list(row.values()) for row in self.command("diff", *arguments, status=status)]

    def status(self):
        return {row["table"]: row for row in self.command("mirror status", status=None)}

    def phases(self):
        return {name: row["phase"] for name, row in self.status().items()}

    def config(self, text):
        """`DB` stands for what comes before a table's name."""
        return "--config", self.cowl.file(text.replace("DB.", f"{self.schema}."), "yaml")

    def rows(self, table, columns=f"* EXCLUDE ({META})"):
        return self.cowl.sql(f"SELECT {columns} FROM hudi_scan('{self.lake}/{table}') ORDER BY ALL")

    def records(self, table):
        """None if it cannot be read."""
        sql = f"SELECT * EXCLUDE ({META}) FROM hudi_scan('{self.lake}/{table}') ORDER BY id"
        result = self.cowl.run("sql", "--format", "jsonl", "-c", sql, status=None)
        return None if result.returncode else list(map(json.loads, result.stdout.splitlines()))

    def source_records(self, table):
        cursor = self.db.admin.cursor()
        cursor.execute(f"SELECT * FROM {table} ORDER BY id")
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def equals(self, *tables):
        for table in tables:
            assert self.records(table) == self.source_records(table), table

    def comes_to_equal(self, *tables):
        for table in tables:
            eventually(lambda table=table: self.records(table), self.source_records(table))

    def has_the_rows_of(self, *tables):
        """For tables of any key or none, by the text of the source's own columns."""
        quote, cast = ("`", "CHAR") if self.db.is_mysql else ('"', "TEXT")
        for table in tables:
            cursor = self.db.admin.cursor()
            cursor.execute(f"SELECT * FROM {table} LIMIT 0")
            names = [column[0] for column in cursor.description]
            asked = ", ".join(f"CAST({quote}{name}{quote} AS {cast})" for name in names)
            wanted = Counter(map(comparable, self.db.run(f"SELECT {asked} FROM {table}")))
            stored = self.rows(table, ", ".join(f"CAST(`{name}` AS STRING)" for name in names))
            assert Counter(map(comparable, stored)) == wanted, table

    def sql(self, sql, status=0):
        """Gives the rows and the log of a query by the lake's own names."""
        result = self.cowl.run(
            "sql", "--catalog", self.lake, "--format=jsonl", "-c", sql, status=status
        )
        rows = [list(json.loads(line).values()) for line in result.stdout.splitlines()]
        return rows, result.stderr

    def instants(self, table):
        return self.cowl.sql(f"SELECT instant FROM hudi_timeline('{self.lake}/{table}')")


def make_table(db, name, rows=3, columns="v VARCHAR(20)"):
    db.run(f"CREATE TABLE {name} (id INT PRIMARY KEY, {columns})")
    if rows:
        values = ", ".join(f"({n}, '{n}')" for n in range(1, rows + 1))
        db.run(f"INSERT INTO {name} (id, v) VALUES {values}")


def retype(db, table, column, to):
    if db.is_mysql:
        return f"ALTER TABLE {table} MODIFY {column} {to}"
    return f"ALTER TABLE {table} ALTER {column} TYPE {to} USING {column}::{to}"


def replica_of(db):
    """It has the table `a`."""
    if not db.is_mysql:
        replica = Postgres()
        replica.stop()
        shutil.rmtree(replica.folder / "data")
        source = f"host=127.0.0.1 port={db.server.port} user=postgres password={PASSWORD}"
        replica.prepare("pg_basebackup", "-RN", "-c", "fast", "-D", "data", "-d", source)
        replica.start()
        return replica
    replica = Mysql(db.server.version, gtids=True)
    with closing(replica.connect()) as session:
        db.run(f"CREATE DATABASE {db.name}", session=session)
    with closing(type(db)(replica, db.cowl, db.name)) as copy:
        copy.grant()
        make_table(copy, "a")
        copy.run(
            "RESET BINARY LOGS AND GTIDS",
            f"SET GLOBAL gtid_purged = '{db.log_end()[2]}'",
            f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_SSL = 1, "
            f"SOURCE_PORT = {db.server.port}, SOURCE_AUTO_POSITION = 1",
            f"START REPLICA USER = '{db.name}' PASSWORD = '{PASSWORD}'",
        )
    return replica
