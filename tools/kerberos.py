"""A real Kerberos KDC on loopback, for the tests."""

from __future__ import annotations

import socket
import subprocess
import tempfile
import uuid
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import quote

from tools.environments import build_environment
from tools.loopback import await_start, free_ports

# One file serves the KDC and its clients. Nothing is looked up in DNS.
SETTINGS = """
[libdefaults]
  default_realm = {realm}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_uri_lookup = false
  dns_canonicalize_hostname = false
  rdns = false
  qualify_shortname = ""
  udp_preference_limit = 1
[realms]
  {realm} = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = ""
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
  }}
[logging]
  default = STDERR
"""


class Kdc(AbstractContextManager["Kdc"]):
    """Principals are named with or without the realm, and made when they are first asked for."""

    realm = "COWL.TEST"

    def __init__(self) -> None:
        self.prefix = build_environment()
        self.scratch = tempfile.TemporaryDirectory(prefix="cowl-kdc-")
        self.folder = Path(self.scratch.name)
        [self.port] = free_ports(1)
        self.config, self.log = self.folder / "krb5.conf", self.folder / "server.log"
        self.config.write_text(SETTINGS.format(realm=self.realm, **vars(self)))
        self.administer("kdb5_util", "create", "-s", "-P", "hunter2-of-the-kdc")
        self.process = self.launch("krb5kdc", "-n")
        try:
            address = ("127.0.0.1", self.port)
            await_start(
                self.process, self.log, lambda: socket.create_connection(address).close(), OSError
            )
        except BaseException:
            self.close()
            raise

    def launch(self, program: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
        variables = {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": str(self.config)}
        path = next(self.prefix.glob(f"*bin/{program}"))
        with self.log.open("a") as log:
            return subprocess.Popen([path, *arguments], env=variables, stdout=log, stderr=log)

    def administer(self, program: str, *arguments: str | Path) -> None:
        if self.launch(program, *arguments).wait() != 0:
            raise RuntimeError(f"{program} failed:\n{self.log.read_text()[-4000:]}")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.scratch.cleanup()

    def __exit__(self, *_: object) -> None:
        self.close()

    def keytab(self, principal: str) -> Path:
        name = principal.removesuffix(f"@{self.realm}")
        path = self.folder / f"{quote(name, safe='').replace('%', '+')}.keytab"
        if not path.exists():
            self.administer("kadmin.local", "-p", "admin", "addprinc", "-randkey", name)
            self.administer("kadmin.local", "-p", "admin", "ktadd", "-k", path, name)
        return path

    def variables(self, principal: str) -> dict[str, str]:
        """For a client that logs in by keytab, with a new and empty ticket cache."""
        return {
            "KRB5_CONFIG": str(self.config),
            "KRB5_CLIENT_KTNAME": f"FILE:{self.keytab(principal)}",
            "KRB5CCNAME": f"FILE:{self.folder}/tickets-{uuid.uuid4().hex}",
        }
