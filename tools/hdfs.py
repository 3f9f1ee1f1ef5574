"""A real HDFS on loopback, with two name nodes and a data node, for the tests."""

from __future__ import annotations

import json
import os
import select
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from xml.sax.saxutils import escape

from tools.environments import (
    QUICK_JVM,
    build_environment,
    java_environment,
    launcher_classes,
    maven_jars,
)
from tools.kerberos import Kdc
from tools.loopback import free_ports, make_certificate

ARTIFACTS = [f"org.apache.hadoop:hadoop-{part}:3.5.0" for part in ("common", "hdfs", "hdfs-client")]
SERVICE = "olap"

LOGGING = """
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


def hdfs_jars() -> Path:
    return maven_jars("hdfs", ARTIFACTS)


def write_site(path: Path, settings: Mapping[str, object]) -> None:
    line = "  <property>\n    <name>{}</name>\n    <value>{}</value>\n  </property>\n"
    lines = "".join(line.format(name, escape(str(value))) for name, value in settings.items())
    path.write_text(f'<?xml version="1.0"?>\n<configuration>\n{lines}</configuration>\n')


class Launcher:
    """A JVM that runs a class of `tools/launchers`, with `folder` first on its class path."""

    def __init__(
        self, name: str, class_path: Sequence[str | Path], folder: Path, kdc: Kdc | None
    ) -> None:
        self.name, self.log = name, folder / "server.log"
        (folder / "log4j.properties").write_text(LOGGING)
        flags = ["-Xmx512m", *QUICK_JVM]
        flags += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={folder}"]
        # Hive interns the strings of lists and URIs by reflection.
        flags += [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("util", "net")]
        flags += ["-Duser.timezone=UTC"]
        flags += [f"-Djava.security.krb5.conf={kdc.config}"] if kdc else []
        flags += ["-cp", ":".join(map(str, [folder, *class_path]))]
        variables = {"PATH": os.defpath, "LC_ALL": "C.UTF-8", "AWS_EC2_METADATA_DISABLED": "true"}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [java_environment() / "bin/java", *flags, name],
                cwd=folder,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
            )
        try:
            self.reply()
        except BaseException:
            self.stop()
            raise

    def reply(self) -> Any:
        assert self.process.stdout
        ready, _, _ = select.select([self.process.stdout], [], [], 600)
        if not ready or not (line := self.process.stdout.readline()):
            lines = self.log.read_text().splitlines()
            log = "\n".join(line for line in lines if not line.startswith("\t"))
            raise RuntimeError(f"{self.name} does not answer:\n{log[-4000:]}")
        return json.loads(line)

    def ask(self, *words: str) -> Any:
        with suppress(BrokenPipeError):
            print(*words, sep="\t", file=self.process.stdin, flush=True)
        return self.reply()

    def stop(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()


class Hdfs(AbstractContextManager["Hdfs"]):
    """`conf_dir` is a client's HADOOP_CONF_DIR, for `hdfs://olap`.

    With `tls`, `http_ports` take only HTTPS, under `certificate`. Permissions are not checked.
    """

    def __init__(self, kdc: Kdc | None = None, tls: bool = False) -> None:
        jars = f"{hdfs_jars()}/*"
        classes = launcher_classes(jars, "Hdfs", "Commands")
        self.scratch = tempfile.TemporaryDirectory(prefix="cowl-hdfs-")
        self.folder = Path(self.scratch.name)
        self.conf_dir = self.folder / "conf"
        for name in ("conf", "edits", "webapps/hdfs", "webapps/datanode", "webapps/static"):
            (self.folder / name).mkdir(parents=True)
        ports = free_ports(5)
        self.rpc_ports, self.http_ports, self.data_node_port = ports[:2], ports[2:4], ports[4]
        self.scheme = "https" if tls else "http"
        self.active = 0
        core = {"fs.defaultFS": f"hdfs://{SERVICE}"}
        client, server = self.client_settings(), self.server_settings()
        if kdc:
            core["hadoop.security.authentication"] = "kerberos"
            # A metastore acts on behalf of its clients.
            core |= {"hadoop.proxyuser.hive.hosts": "127.0.0.1", "hadoop.proxyuser.hive.users": "*"}
            client["dfs.namenode.kerberos.principal"] = f"hdfs/127.0.0.1@{kdc.realm}"
            client["dfs.datanode.kerberos.principal"] = f"hdfs/127.0.0.1@{kdc.realm}"
            client["dfs.web.authentication.kerberos.principal"] = f"HTTP/127.0.0.1@{kdc.realm}"
            server |= self.kerberos_settings(kdc)
        if tls:
            client["dfs.http.policy"] = "HTTPS_ONLY"
            self.certificate = self.make_key_store()
        write_site(self.conf_dir / "core-site.xml", core)
        write_site(self.conf_dir / "hdfs-site.xml", client)
        write_site(self.folder / "server-site.xml", server)
        self.launcher = Launcher("Hdfs", [self.conf_dir, classes, jars], self.folder, kdc)

    def client_settings(self) -> dict[str, object]:
        provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        settings: dict[str, object] = {
            "dfs.nameservices": SERVICE,
            f"dfs.ha.namenodes.{SERVICE}": "nn0,nn1",
            f"dfs.client.failover.proxy.provider.{SERVICE}": provider,
            "dfs.replication": 1,
            # By default, every other small file takes 400 ms more to close.
            "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 5,
            "dfs.client.block.write.locateFollowingBlock.retries": 12,
        }
        for kind, ports in [("rpc", self.rpc_ports), (self.scheme, self.http_ports)]:
            for index, port in enumerate(ports):
                settings[f"dfs.namenode.{kind}-address.{SERVICE}.nn{index}"] = f"127.0.0.1:{port}"
        return settings

    def server_settings(self) -> dict[str, object]:
        (self.folder / "cookie-secret").write_text("hunter2-of-hdfs")
        return {
            "hadoop.tmp.dir": self.folder,
            "hadoop.http.authentication.signature.secret.file": self.folder / "cookie-secret",
            "dfs.namenode.shared.edits.dir": (self.folder / "edits").as_uri(),
            # A file's close otherwise sleeps for 400 ms whenever its block's report comes late.
            "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 2,
            "dfs.client.block.write.locateFollowingBlock.retries": 14,
            "dfs.ha.standby.checkpoints": "false",
            "dfs.heartbeat.interval": 1,
            "dfs.permissions.enabled": "false",
            "dfs.datanode.hostname": "127.0.0.1",
            "dfs.datanode.address": "127.0.0.1:0",
            "dfs.datanode.ipc.address": "127.0.0.1:0",
            "dfs.datanode.http.address": "127.0.0.1:0",
            f"dfs.datanode.{self.scheme}.address": f"127.0.0.1:{self.data_node_port}",
        }

    def kerberos_settings(self, kdc: Kdc) -> dict[str, object]:
        return {
            "dfs.block.access.token.enable": "true",
            "ignore.secure.ports.for.testing": "true",
            "dfs.namenode.keytab.file": kdc.keytab("hdfs/127.0.0.1"),
            "dfs.datanode.keytab.file": kdc.keytab("hdfs/127.0.0.1"),
            "dfs.web.authentication.kerberos.keytab": kdc.keytab("HTTP/127.0.0.1"),
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": f"HTTP/127.0.0.1@{kdc.realm}",
            "hadoop.http.authentication.kerberos.keytab": kdc.keytab("HTTP/127.0.0.1"),
        }

    def make_key_store(self) -> Path:
        certificate, key = make_certificate(self.folder)
        store, password = self.folder / "store.p12", "hunter2-of-hdfs"
        export: list[str | Path] = [build_environment() / "bin/openssl", "pkcs12", "-export"]
        export += ["-in", certificate, "-inkey", key, "-out", store, "-passout", f"pass:{password}"]
        subprocess.run(export, check=True, capture_output=True)
        fields = {"location": store, "type": "pkcs12", "password": password}
        settings = {f"ssl.server.keystore.{name}": value for name, value in fields.items()}
        write_site(self.folder / "ssl-server.xml", settings)
        return certificate

    def fail_over(self) -> None:
        """Swaps the name nodes' roles. The former active one stays up, as the standby."""
        self.launcher.ask(str(1 - self.active))
        self.active = 1 - self.active

    def save(self, path: str, content: bytes) -> None:
        """Without Kerberos or TLS."""
        address = f"127.0.0.1:{self.http_ports[self.active]}"
        target = f"/webhdfs/v1{quote(path)}?op=CREATE&overwrite=true&user.name=cowl"
        for body in (b"", content):
            with closing(HTTPConnection(address, timeout=120)) as connection:
                connection.request("PUT", target, body)
                reply = connection.getresponse()
            if reply.status >= 400:
                raise RuntimeError(f"HDFS answered {reply.status} to {target}")
            _, address, place, query, _ = urlsplit(reply.getheader("Location", ""))
            target = f"{place}?{query}"

    def close(self) -> None:
        self.launcher.stop()
        self.scratch.cleanup()

    def __exit__(self, *_: object) -> None:
        self.close()
