"""A proxy that lets a command through to the server, and then loses the reply."""

import socket
import threading
from typing import Literal

from harness.relay import Relay
from harness.server import Server

# "drop" closes the connection. "delay" keeps it open and silent until the client gives up.
Loss = Literal["drop", "delay"]


class LossyProxy(Relay):
    def __init__(self, server: Server) -> None:
        self.losses = 0
        self._planned: list[tuple[bytes, Loss]] = []
        self._lock = threading.Lock()
        super().__init__(server)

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
