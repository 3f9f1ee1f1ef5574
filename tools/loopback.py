"""What a server on 127.0.0.1 needs."""

from __future__ import annotations

import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from tools.environments import build_environment


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def await_start(
    process: subprocess.Popen[bytes],
    log: Path,
    probe: Callable[[], object],
    *early: type[Exception],
) -> None:
    """Until `probe` neither returns False nor raises one of the errors of a server not yet up."""
    deadline = time.monotonic() + 180
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(*early):
            if probe() is not False:
                return
        time.sleep(0.05)
    process.kill()
    raise RuntimeError(f"the server did not start:\n{log.read_text()[-4000:]}")


def make_certificate(folder: Path) -> tuple[Path, Path]:
    """One that signs itself, and its key."""
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1 -keyout key.pem"
    request += " -addext subjectAltName=IP:127.0.0.1 -out certificate.pem"
    openssl = str(build_environment() / "bin/openssl")
    subprocess.run([openssl, *request.split()], cwd=folder, check=True, capture_output=True)
    return folder / "certificate.pem", folder / "key.pem"
