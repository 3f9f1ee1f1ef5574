"""An HTTP proxy on loopback that breaks chosen requests to MinIO or WebHDFS."""

from __future__ import annotations

import re
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from email.message import Message
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from tools.minio import authorization

Rule = Callable[[str, str, Message], str | None]

CONDITIONS = ("if-match", "if-none-match")
REFUSALS = {
    "moved": (301, "PermanentRedirect", "Use the endpoint of the bucket's region."),
    "503": (503, "SlowDown", "Reduce your request rate."),
    "expired": (400, "ExpiredToken", "The token has expired."),
    "incomplete": (400, "IncompleteBody", "The body is shorter than its Content-Length."),
    "no digest": (400, "InvalidRequest", "Content-MD5 is required with Object Lock."),
    "412": (412, "PreconditionFailed", "A condition did not hold."),
}
FAULTS = (None, "cut", "lose", "truncate", "strip", "chunk", *REFUSALS)
LOOPBACK = re.compile(r"http://(?:127\.0\.0\.1|localhost):(\d+)")


class FaultyProxy(AbstractContextManager["FaultyProxy"]):
    """Stands in front of the server on `port`, and of those that it redirects to.

    `rule` is given each request's method, path with query, and headers, once its body has
    arrived. It runs on the connection's thread, may block, and returns None or a fault:

    - One of REFUSALS: answer so, as S3 would, without forwarding.
    - "chunk": send the reply's body with no Content-Length.
    - "cut": close without forwarding.
    - "lose": forward, then close with no reply.
    - "truncate": send half of the reply's body, then close.
    - "strip": forward without If-Match and If-None-Match, as a store that ignores them.
    """

    def __init__(self, port: int) -> None:
        self.rule: Rule | None = None
        self.requests: list[tuple[str, str]] = []
        self.listeners: dict[int, Listener] = {}
        self.connections: set[socket.socket] = set()
        self.lock = threading.Lock()
        self.port = self.port_for(port)
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def port_for(self, upstream: int) -> int:
        with self.lock:
            if upstream not in self.listeners:
                self.listeners[upstream] = Listener(self, upstream)
            return self.listeners[upstream].port

    def reroute(self, text: str) -> str:
        def replace(match: re.Match[str]) -> str:
            port = int(match[1])
            is_ours = any(port == listener.port for listener in list(self.listeners.values()))
            return f"http://127.0.0.1:{port if is_ours else self.port_for(port)}"

        return LOOPBACK.sub(replace, text, count=1)

    def close(self) -> None:
        for listener in list(self.listeners.values()):
            listener.shutdown()
            listener.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_: object) -> None:
        self.close()


class Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, proxy: FaultyProxy, upstream: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.proxy, self.upstream, self.port = proxy, upstream, self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Listener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.proxy.connections.add(self.connection)
        try:
            # When either side goes away, the other sees a closed connection.
            with suppress(OSError, EOFError, HTTPException):
                super().handle()
        finally:
            self.server.proxy.connections.discard(self.connection)

    def relay(self) -> None:
        proxy, body = self.server.proxy, self.read_body()
        proxy.requests.append((self.command, self.path))
        rule = proxy.rule
        fault = rule(self.command, self.path, self.headers) if rule else None
        if fault not in FAULTS:
            raise ValueError(f"{fault!r} is not one of {FAULTS}")
        if fault in ("cut", "lose", "truncate"):
            self.close_connection = True
        if fault == "cut":
            return
        if fault == "strip":
            self.strip_conditions()
        if fault in REFUSALS:
            status, code, message = REFUSALS[fault]
            content = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
            headers = [("Content-Type", "application/xml")]
            headers += [("x-amz-bucket-region", "eu-west-2")] if fault == "moved" else []
        else:
            status, headers, content = self.forward(body)
        if fault == "lose":
            return
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, proxy.reroute(value) if name.lower() == "location" else value)
        if fault == "chunk" and content:
            self.send_header("Transfer-Encoding", "chunked")
            content = b"%x\r\n%b\r\n0\r\n\r\n" % (len(content), content)
        elif self.command != "HEAD" and status not in (204, 304):
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if fault == "truncate" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def read_body(self) -> bytes:
        """As it was framed: a signature may cover Transfer-Encoding."""
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.read_exactly(int(self.headers.get("Content-Length", 0)))
        parts = [self.read_line()]
        while size := int(parts[-1].partition(b";")[0], 16):
            parts += [self.read_exactly(size + 2), self.read_line()]
        while parts[-1].strip():
            parts.append(self.read_line())
        return b"".join(parts)

    def read_exactly(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise EOFError
        return data

    def read_line(self) -> bytes:
        if not (line := self.rfile.readline()).endswith(b"\n"):
            raise EOFError
        return line

    def strip_conditions(self) -> None:
        for name in CONDITIONS:
            del self.headers[name]
        # The AWS SDKs sign the conditions, so what is left needs a new signature.
        match = re.search(r"SignedHeaders=([^,]+)", self.headers.get("Authorization", ""))
        names = set(match[1].split(";") if match else [])
        if names.intersection(CONDITIONS):
            del self.headers["x-amz-security-token"]
            signed = {name: self.headers[name] for name in names if name in self.headers}
            signature = authorization(self.command, self.path, signed)
            self.headers.replace_header("Authorization", signature)

    def forward(self, body: bytes) -> tuple[int, list[tuple[str, str]], bytes]:
        with closing(HTTPConnection("127.0.0.1", self.server.upstream, timeout=300)) as upstream:
            upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
            for name, value in self.headers.items():
                if name.lower() != "expect":
                    upstream.putheader(name, value)
            upstream.endheaders()
            # A redirect or a refusal may come, and the connection close, before the body is read.
            with suppress(ConnectionError):
                upstream.send(body)
            reply = upstream.getresponse()
            content = reply.read()
        if "noredirect=true" in self.path and content.startswith(b'{"Location"'):
            content = self.server.proxy.reroute(content.decode()).encode()
        dropped = ["connection", "keep-alive", "transfer-encoding"]
        dropped += [] if self.command == "HEAD" else ["content-length"]
        headers = [header for header in reply.getheaders() if header[0].lower() not in dropped]
        return reply.status, headers, content
