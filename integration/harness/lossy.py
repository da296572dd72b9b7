"""A proxy that lets a command through to the server, and then loses the reply."""

import contextlib
import socket
import threading
from collections.abc import Callable
from typing import Any, Literal, Self

from harness.server import Server

# "drop" closes the connection. "delay" keeps it open and silent until the client gives up.
Loss = Literal["drop", "delay"]


class LossyProxy:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.losses = 0
        self._planned: list[tuple[bytes, Loss]] = []
        self._lock = threading.Lock()
        self._spawn(self._accept)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def lose_reply(self, text: str, loss: Loss) -> None:
        """To the next request that holds this text."""
        with self._lock:
            self._planned.append((text.encode(), loss))

    def _loss_for(self, request: bytes) -> Loss | None:
        with self._lock:
            for text, loss in self._planned:
                if text in request:
                    self._planned.remove((text, loss))
                    self.losses += 1
                    return loss
        return None

    def _spawn(self, work: Callable[..., None], *args: Any) -> None:
        def until_closed() -> None:
            with contextlib.suppress(OSError):
                work(*args)

        threading.Thread(target=until_closed, daemon=True).start()

    def _accept(self) -> None:
        while True:
            self._spawn(self._relay_requests, self.listener.accept()[0])

    def _relay_requests(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as upstream:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream.connect(str(self.server.socket))
            losses: list[Loss] = []
            self._spawn(self._relay_replies, upstream, client, losses)
            try:
                while request := client.recv(1 << 20):
                    if loss := self._loss_for(request):
                        losses.append(loss)
                    upstream.sendall(request)
            finally:
                upstream.shutdown(socket.SHUT_RDWR)

    def _relay_replies(
        self, upstream: socket.socket, client: socket.socket, losses: list[Loss]
    ) -> None:
        while (reply := upstream.recv(1 << 20)) and "drop" not in losses:
            if not losses:
                client.sendall(reply)
        client.shutdown(socket.SHUT_RDWR)
