"""A TCP proxy on loopback that loses connections."""

import socket
import threading
from contextlib import suppress


class Cutter:
    """A proxy to a port, which drops the next `cuts` connections to carry `after` bytes."""

    def __init__(self, port: int, after: int) -> None:
        self.target, self.after, self.cuts = port, after, 1
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self.target))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source: socket.socket, target: socket.socket) -> None:
        carried = 0
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A large buffer would spend the cut on a client that asks for a stream and leaves at once.
        target.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
        with suppress(OSError):
            while data := source.recv(65536):
                carried += len(data)
                if carried > self.after and self.cuts > 0:
                    self.cuts -= 1
                    break
                target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
