"""A RESP2 and RESP3 client that adds nothing of its own to what crosses the wire."""

import io
import socket
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

Word = bytes | str | int | float
TIMEOUT_S = 120


class Error(str):
    """An error reply, which is data here and not an exception."""


def frame(words: Sequence[Word]) -> bytes:
    """Text crosses as Latin-1, so that each character stands for one byte."""
    parts = [word if isinstance(word, bytes) else str(word).encode("latin-1") for word in words]
    return b"*%d\r\n" % len(parts) + b"".join([b"$%d\r\n%b\r\n" % (len(p), p) for p in parts])


def unframe(data: bytes) -> Iterator[list[bytes]]:
    """The commands of an AOF."""
    stream = io.BytesIO(data)
    while line := stream.readline():
        yield [stream.read(int(stream.readline()[1:]) + 2)[:-2] for _ in range(int(line[1:]))]


class Connection:
    def __init__(self, address: Path | int) -> None:
        """To a Unix socket, or a port on loopback."""
        self.socket = socket.socket(socket.AF_INET if isinstance(address, int) else socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT_S)
        self.stream = self.socket.makefile("rb")
        try:
            self.socket.connect(
                ("127.0.0.1", address) if isinstance(address, int) else str(address)
            )
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def ask(self, *words: Word) -> Any:
        """The reply to one command, which may be an `Error`."""
        return self.pipeline([words])[0]

    def __call__(self, *words: Word) -> Any:
        """The reply to one command that must succeed."""
        reply = self.ask(*words)
        if isinstance(reply, Error):
            raise RuntimeError(f"{words[0]!r}: {reply}")
        return reply

    def pipeline(self, commands: Iterable[Sequence[Word]]) -> list[Any]:
        frames = [frame(words) for words in commands]
        self.socket.sendall(b"".join(frames))
        return [self.read() for _ in frames]

    def ask_typed(self, *words: Word) -> Any:
        """The reply as text that begins with its wire type; maps and sets as one-entry dicts."""
        self.socket.sendall(frame(words))
        return self._read_typed()

    def read(self) -> Any:
        """Bulk strings come as bytes, simple strings as text, and maps as flat lists."""
        line = self._line()
        kind, text = line[:1], line[1:-2]
        if kind == b":":
            return int(text)
        if kind == b"-":
            return Error(text.decode())
        if kind == b"+":
            return text.decode()
        if kind == b"_" or text == b"-1":
            return None
        if kind in b"$=":
            return self.stream.read(int(text) + 2)[:-2]
        if kind in b"*~%>":
            return [self.read() for _ in range(int(text) * (2 if kind == b"%" else 1))]
        return text == b"t" if kind == b"#" else float(text)

    def _read_typed(self) -> Any:
        line = self._line().decode("latin-1")
        kind, text = line[0], line[1:-2]
        if kind in "$=":
            return (
                "_"
                if text == "-1"
                else kind + self.stream.read(int(text) + 2)[:-2].decode("latin-1")
            )
        if kind not in "*%~" or text == "-1":
            return kind + text
        elements = [self._read_typed() for _ in range(int(text) * (2 if kind == "%" else 1))]
        return elements if kind == "*" else {"map" if kind == "%" else "set": elements}

    def _line(self) -> bytes:
        line = self.stream.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError("the server closed the connection")
        return line
