"""What the tests' proxies share."""

import contextlib
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from harness.server import Server


class Relay(ABC):
    """Listens on a loopback port, and serves each client on a thread of its own."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self._spawn(self._accept)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    @abstractmethod
    def _relay_requests(self, client: socket.socket) -> None: ...

    def _spawn(self, work: Callable[..., None], *args: Any) -> None:
        def until_closed() -> None:
            with contextlib.suppress(OSError):
                work(*args)

        threading.Thread(target=until_closed, daemon=True).start()

    def _accept(self) -> None:
        while True:
            self._spawn(self._relay_requests, self.listener.accept()[0])
