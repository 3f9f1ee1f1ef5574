"""Real MySQL, MariaDB and PostgreSQL servers on loopback, for the tests and the benchmarks."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg
import pymysql
from pymysql.constants import CLIENT

from tools.environments import CACHE, conda_packages, debian_packages
from tools.loopback import await_start, free_ports, make_certificate

PASSWORD = "hunter2-of-the-database"


def mysql_prefix(version: str) -> Path:
    package = "mysql" if version.startswith("5.") else "mysql-server"
    return conda_packages(f"mysql-{version}", [f"{package}={version}"])


def mariadb_prefix() -> Path:
    """conda-forge has no server."""
    packages = ["mariadb-server-core", "mariadb-server", "mariadb-client-core"]
    return debian_packages("mariadb", packages, r"lib(?:aio|uring|numa|pmem)\S*") / "usr"


def postgres_prefix(version: str) -> Path:
    # PostgreSQL refuses to run as root, whose home others cannot read.
    cache = Path("/var/cache/cowl") if os.geteuid() == 0 else CACHE
    return conda_packages(f"postgres-{version}", [f"postgresql={version}"], cache)


class Server:
    """Its settings are the defaults, but for logging changes, TLS and not waiting for the disk."""

    stop_signal = signal.SIGTERM

    def __init__(self, prefix: Path, user: str | None = None) -> None:
        self.prefix, self.user = prefix, user
        self.folder = Path(tempfile.mkdtemp(prefix="cowl-database-"))
        [self.port] = free_ports(1)
        self.certificate, self.key = make_certificate(self.folder)
        (self.folder / "password").write_text(PASSWORD)
        for path in [self.folder, *self.folder.iterdir()]:
            shutil.chown(path, user or os.geteuid())
        self.command: list[str] = []
        self.variables: dict[str, str] = {}

    def connect(self, database: str = "") -> Any:
        """As the administrator, committing each statement."""
        raise NotImplementedError

    def make_database(self, name: str) -> str:
        """Returns a user who may mirror it."""
        raise NotImplementedError

    def launch(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (self.folder / "server.log").open("a") as log:
            command = [str(self.prefix / "bin" / program), *arguments]
            return subprocess.Popen(
                command,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                user=self.user,
                env=os.environ | self.variables,
            )

    def failure(self) -> Exception:
        return RuntimeError(
            "the server did not start:\n" + (self.folder / "server.log").read_text()[-4000:]
        )

    def prepare(self, *command: str) -> None:
        if self.launch(*command).wait() != 0:
            raise self.failure()

    def start(self, *extra: str) -> None:
        """With more arguments, for this run only."""
        self.process = self.launch(*self.command, *extra)
        early = (psycopg.OperationalError, pymysql.OperationalError)
        log = self.folder / "server.log"
        await_start(self.process, log, lambda: self.connect().close(), *early)

    def stop(self) -> None:
        self.process.send_signal(self.stop_signal)
        self.process.wait(120)

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder)


class Mysql(Server):
    def __init__(self, version: str, gtids: bool = False, extra: Sequence[str] = ()) -> None:
        super().__init__(mysql_prefix(version))
        self.version, self.gtids = version, gtids
        base = ["mysqld", "--no-defaults", "--user=root", f"--datadir={self.folder}/data"]
        self.prepare(*base, "--initialize-insecure", *(one for one in extra if "lower" in one))
        flags = f"--bind-address=127.0.0.1 --port={self.port} --socket={self.folder}/socket"
        flags += f" --loose-mysqlx=OFF --server-id={self.port} --log-bin=binlog --skip-name-resolve"
        flags += f" --ssl-cert={self.certificate} --ssl-key={self.key}"
        flags += " --sync-binlog=0 --innodb-flush-log-at-trx-commit=2"
        flags += " --gtid-mode=ON --enforce-gtid-consistency=ON" if gtids else ""
        self.command = [*base, *flags.split(), *extra]
        self.start()

    def connect(self, database: str = "") -> Any:
        return pymysql.connect(
            unix_socket=f"{self.folder}/socket",
            user="root",
            database=database or None,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            ssl_disabled=True,
        )

    def make_database(self, name: str) -> str:
        with self.connect() as admin:
            for sql in (
                f"CREATE DATABASE {name}",
                f"CREATE USER cowl IDENTIFIED BY '{PASSWORD}'",
                "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cowl",
            ):
                admin.cursor().execute(sql)
        return "cowl"


class Mariadb(Mysql):
    def __init__(self, extra: Sequence[str] = ()) -> None:
        Server.__init__(self, mariadb_prefix())
        self.version, self.gtids = "10", True
        root = self.prefix.parent
        self.variables["LD_LIBRARY_PATH"] = ":".join(map(str, root.glob("**/lib/*-linux-gnu")))
        base = ["--no-defaults", f"--basedir={self.prefix}", f"--datadir={self.folder}/data"]
        self.prepare(
            "mariadb-install-db",
            *base,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
            "--skip-name-resolve",
        )
        flags = f"--bind-address=127.0.0.1 --port={self.port} --socket={self.folder}/socket"
        flags += (
            f" --server-id={self.port} --log-bin=binlog --binlog-format=ROW --skip-name-resolve"
        )
        flags += f" --ssl-cert={self.certificate} --ssl-key={self.key} --user=root"
        flags += " --innodb-flush-log-at-trx-commit=2 --character-set-server=utf8mb4"
        self.command = ["../sbin/mariadbd", *base, *flags.split(), *extra]
        self.start()


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(
        self, version: str = "18", cluster: Path | None = None, log_file_mb: int = 16
    ) -> None:
        """`cluster` is the data folder of a stopped server, to start from a copy of."""
        super().__init__(postgres_prefix(version), "nobody" if os.geteuid() == 0 else None)
        self.version = version
        if cluster:
            data = shutil.copytree(cluster, self.folder / "data")
            data.chmod(0o700)
            for path in [data, *data.rglob("*")]:
                shutil.chown(path, self.user or os.geteuid())
        else:
            initdb = "initdb -D data -U postgres -A scram-sha-256 --pwfile=password -E UTF8"
            self.prepare(
                *initdb.split(), "--no-locale", "--no-sync", f"--wal-segsize={log_file_mb}"
            )
        flags = (
            f"-D data -p {self.port} -h 127.0.0.1 -k {self.folder} --wal_level=logical --fsync=off"
        )
        flags += f" --ssl=on --ssl_cert_file={self.certificate} --ssl_key_file={self.key}"
        self.command = ["postgres", *flags.split()]
        self.start()

    def connect(self, database: str = "") -> Any:
        return psycopg.connect(
            host=str(self.folder),
            port=self.port,
            user="postgres",
            password=PASSWORD,
            dbname=database or "postgres",
            autocommit=True,
            prepare_threshold=None,
        )

    def make_database(self, name: str) -> str:
        with self.connect() as admin:
            admin.execute(f"CREATE DATABASE {name}")
        return "postgres"
