"""A database of a test's own, and a user with the least grants that docs/databases.md gives."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest
from stream_support import QUICKLY, eventually, sink, with_options

from tools.databases import PASSWORD

OLDER_AND_NEWER = [
    pytest.param(name, marks=pytest.mark.long) for name in ("mysql-5.7", "mysql-9", "postgres-13")
]
MYSQL = ["mysql-8.0", "mysql-8.4", *OLDER_AND_NEWER[:2]]
POSTGRES = ["postgres", OLDER_AND_NEWER[2]]


def on(*names):
    return pytest.mark.parametrize("db", names, indirect=True)


on_mysql, on_postgres = on(*MYSQL), on(*POSTGRES)
# For what does not depend on GTIDs, which 8.4 has here and 8.0 lacks.
on_all = on(pytest.param(MYSQL[0], marks=pytest.mark.long), *MYSQL[1:], *POSTGRES)
on_both = on("mysql-8.4", "postgres")
# The servers whose logs lack what foreign keys do.
on_cascading = on("mysql-8.0", "mysql-8.4", "mariadb")


class Shop:
    """Its table `s` is the source, and the Hudi table `t` the sink."""

    def __init__(self, server, cowl, name=None, is_new=None):
        is_new = not name if is_new is None else is_new
        self.server, self.cowl = server, cowl
        self.name = name or f"d{uuid.uuid4().hex[:10]}"
        self.admin = None
        if is_new:
            with closing(server.connect()) as admin:
                admin.cursor().execute(f"CREATE DATABASE {self.name}")
        self.reconnect()
        if is_new:
            self.grant()

    def reconnect(self):
        self.admin = self.server.connect(self.name)

    def restart(self, *extra):
        self.server.stop()
        self.server.start(*extra)
        self.reconnect()

    def run(self, *statements, session=None):
        """Gives the last one's rows."""
        cursor = (session or self.admin).cursor()
        for statement in statements:
            cursor.execute(statement)
        return [list(row) for row in cursor.fetchall()] if cursor.description else None

    def source(self, columns, options=None):
        options = {
            "connector": self.connector,
            "hostname": "127.0.0.1",
            "port": self.server.port,
            "username": self.name,
            "password": PASSWORD,
            "database-name": self.name,
            "table-name": "s",
            **(options or {}),
        }
        return f"CREATE TABLE s ({columns}) WITH ({with_options(options)});"

    def script(self, columns, options=None, sink_options=None, tail=""):
        """The sink has the same columns, of which `id` is the key."""
        columns += ", PRIMARY KEY (id) NOT ENFORCED"
        return (
            QUICKLY
            + self.source(columns, options)
            + sink(self.cowl, columns, sink_options, tail)
            + "INSERT INTO t SELECT * FROM s;"
        )

    def drain(self, script, *arguments, status=0):
        """Gives what it logged."""
        log = self.cowl.run("sql", "--drain", "-c", script, *arguments, status=status).stderr
        assert PASSWORD not in log
        return log

    def mirrored(self, script, columns="*"):
        """Drains, and gives the rows, having seen that they are the source's."""
        self.drain(script)
        rows = self.cowl.rows(*[columns][: columns != "*"])
        assert rows == sorted(self.run(f"SELECT {columns} FROM s"))
        return rows

    def close(self):
        self.admin.close()


class MysqlShop(Shop):
    connector = "mysql-cdc"
    is_mysql = True

    def grant(self):
        self.run(f"CREATE USER {self.name} IDENTIFIED BY '{PASSWORD}'")
        self.run(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {self.name}")
        self.run(
            f"GRANT SELECT{'' if self.server.gtids else ', LOCK TABLES'} ON "
            f"{self.name}.* TO {self.name}"
        )

    def log_end(self):
        """Its file, offset and GTIDs."""
        is_old = self.server.version < "8.2"
        [[file, offset, _, _, *gtids]] = self.run(
            "SHOW MASTER STATUS" if is_old else "SHOW BINARY LOG STATUS"
        )
        [gtids] = gtids or self.run("SELECT @@gtid_binlog_pos")[0]
        return file, offset, gtids.replace("\n", "")

    def unlogged(self, *statements):
        self.run("SET sql_log_bin = 0", *statements, "SET sql_log_bin = 1")

    def purge(self):
        self.run("FLUSH BINARY LOGS")
        # MariaDB keeps a file until its tables are checkpointed.
        purge = f"PURGE BINARY LOGS TO '{self.log_end()[0]}'"
        eventually(lambda: len(self.run(purge, "SHOW BINARY LOGS")), 1)


class PostgresShop(Shop):
    """The user owns the tables, and so can publish them."""

    connector = "postgres-cdc"
    is_mysql = False

    def grant(self):
        self.run(f"CREATE ROLE {self.name} LOGIN REPLICATION PASSWORD '{PASSWORD}'")
        self.run(f"GRANT CREATE ON DATABASE {self.name} TO {self.name}")
        self.run(
            f"CREATE ROLE {self.name}_owner ROLE {self.name}",
            f"GRANT ALL ON SCHEMA public TO {self.name}_owner",
        )
        self.reconnect()

    def reconnect(self):
        super().reconnect()
        self.run(
            "SELECT set_config('role', rolname, false) FROM pg_roles WHERE "
            f"rolname = '{self.name}_owner'"
        )

    def as_superuser(self, *statements):
        with closing(self.server.connect(self.name)) as session:
            return self.run(*statements, session=session)

    def slots(self, columns="slot_name"):
        return self.as_superuser(
            f"SELECT {columns} FROM pg_replication_slots WHERE database = "
            f"'{self.name}' ORDER BY slot_name"
        )

    def close(self):
        for [name] in self.slots():
            with suppress(Exception):
                self.as_superuser(
                    "SELECT pg_terminate_backend(active_pid), pg_sleep(0.1) FROM "
                    f"pg_replication_slots WHERE active AND slot_name = '{name}'",
                    f"SELECT pg_drop_replication_slot('{name}')",
                )
        super().close()


@contextmanager
def traffic(db, statements, pause=0.003):
    """Runs what `statements` gives, again and again."""
    stopping = threading.Event()

    def work():
        with closing(type(db)(db.server, db.cowl, db.name).admin) as session:
            while not stopping.wait(pause):
                db.run(*statements(), session=session)

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work)
        try:
            yield
        finally:
            stopping.set()
        worker.result()
