"""A private server with the module loaded."""

import contextlib
import fcntl
import functools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from harness.wire import Connection, Word

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = "librustbloom.dylib" if sys.platform == "darwin" else "librustbloom.so"
MODULE = Path(os.environ.get("MODULE") or ROOT / "target/release" / LIBRARY).resolve()
PEER = Path(os.environ["PEER"]).resolve() if os.environ.get("PEER") else None
WAIT_S = 60


class StartError(Exception):
    """The server exited instead of listening. The message is its log."""


def provide(*what: str) -> str:
    """Runs `scripts/provide`. Workers take turns, so that none uses what another is still installing."""
    script = ROOT / "scripts/provide"
    with script.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return subprocess.check_output([str(script), *what], text=True).strip()


@functools.cache
def program() -> str:
    """The server under test: `SERVER`, or else whichever is to hand."""
    return os.environ.get("SERVER") or provide("server")


@functools.cache
def _banner() -> str:
    return subprocess.check_output([program(), "--version"], text=True).strip()


def is_valkey() -> bool:
    return _banner().startswith("Valkey")


def server_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"v=(\d+)\.(\d+)", _banner())[0]))


def api_version() -> tuple[int, ...]:
    """The Redis version whose module API the server offers."""
    return min(server_version(), (7, 4)) if is_valkey() else server_version()


def wait_for(condition: Callable[[], Any], what: str) -> None:
    deadline = time.monotonic() + WAIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {WAIT_S} s for {what}")
        time.sleep(0.005)


def free_port() -> int:
    """A loopback port that is free, along with the one that a cluster's bus would take."""
    while True:
        # Below the range that the system hands to outgoing connections.
        port = 10_000 + int.from_bytes(os.urandom(2)) % 10_000
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 10_000)).close()
            return port


class Server:
    """Calling it runs a command that must succeed; `ask` lets errors through."""

    link: Connection

    def __init__(
        self,
        *args: Word,
        module: Path = MODULE,
        load: Sequence[Word] = (),
        tcp: bool = False,
        config: str | None = None,
        executable: str | None = None,
    ) -> None:
        """`config` is the text of a config file. `executable` overrides the server under test."""
        self.executable = executable or program()
        self.folder = Path(tempfile.mkdtemp(prefix="rustbloom-"))
        self.socket = self.folder / "socket"
        self.config = self.folder / "redis.conf"
        if config is not None:
            self.config.write_text(config + "\n")
        self.port = free_port() if tcp else 0
        self.args, self.module, self.load = list(args), module, list(load)
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __call__(self, *words: Word) -> Any:
        return self.link(*words)

    def ask(self, *words: Word) -> Any:
        return self.link.ask(*words)

    def connect(self, tcp: bool = False) -> Connection:
        return Connection(self.port if tcp else self.socket)

    def start(self, from_config: bool = False) -> Self:
        """`from_config` leaves out all arguments but the file, which `CONFIG REWRITE` has filled."""
        head = [self.executable, *([self.config] if self.config.exists() else [])]
        argv: list[Any] = [*head, "--port", self.port, "--bind", "127.0.0.1", "--save", ""]
        argv += ["--unixsocket", self.socket, "--dir", self.folder]
        # Under `everysec` a busy disk puts off the write too, and `restart` would lose it.
        argv += ["--repl-diskless-sync-delay", 0, "--appendfsync", "no"]
        if api_version() >= (7, 0):
            argv += ["--enable-debug-command", "local"]
        argv += [*self.args, "--loadmodule", self.module, *self.load]
        with (self.folder / "log").open("ab") as log:
            # In a group of its own, so that `kill` also ends a child that is saving.
            self.process = subprocess.Popen(
                list(map(str, head if from_config else argv)),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_for(self._is_ready, "the server to start")
        self.link = self.connect()
        return self

    def _is_ready(self) -> bool:
        if self.process is None or self.process.poll() is not None:
            raise StartError(self.log())
        with contextlib.suppress(OSError), contextlib.closing(self.connect()) as link:
            return bool(link.ask("PING") == "PONG")
        return False

    def kill(self) -> None:
        if self.process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None
        if hasattr(self, "link"):
            self.link.close()

    def restart(self, from_config: bool = False) -> Self:
        self.kill()
        return self.start(from_config)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def info(self, section: str = "everything") -> dict[str, str]:
        lines = self("INFO", section).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def wait_for_frees(self) -> None:
        """Valkey frees the old values of a flush, a reload or an overwrite on another thread."""
        wait_for(lambda: self.info("memory")["lazyfree_pending_objects"] == "0", "the frees")

    def used_memory(self) -> int:
        return int(self.info("memory")["used_memory"])

    def resident_bytes(self, field: str = "Anonymous") -> int:
        """A total of Linux's for the process. The default leaves out the code that it maps."""
        assert self.process is not None
        totals = Path(f"/proc/{self.process.pid}/smaps_rollup").read_text()
        return int(re.findall(rf"{field}: +(\d+)", totals)[0]) << 10

    def freed_by_deleting(self, key: str) -> int:
        # A reply buffer that had shrunk would grow between the two readings.
        self.ask("DEBUG", "REPLYBUFFER", "RESIZING", 0)
        # On a busy machine any command may be slow enough for an entry.
        self("CONFIG", "SET", "slowlog-log-slower-than", -1)
        # Our commands may outgrow the server's table of commands. Each lookup then moves a bucket,
        # and the last one frees the old table.
        self("COMMAND", "INFO", *["?"] * 1024)
        with contextlib.closing(self.connect()) as link:

            def freed(name: str) -> int:
                info: list[Word] = ["INFO", "memory"]
                replies = link.pipeline([info, ["DEL", name], info])[::2]
                before, after = (int(it.split(b"used_memory:")[1].split()[0]) for it in replies)
                return before - after

            # The first round lets the server allocate what it keeps for each command. The second
            # shows what it frees of the commands themselves.
            _, idle = freed("?" * len(key)), freed("?" * len(key))
            return freed(key) - idle

    def rewrite_aof(self) -> None:
        def is_idle() -> bool:
            info = self.info("persistence")
            return info["aof_rewrite_in_progress"] == info["aof_rewrite_scheduled"] == "0"

        wait_for(is_idle, "an earlier rewrite")
        self("BGREWRITEAOF")
        wait_for(is_idle, "the rewrite")
        if self.info("persistence")["aof_last_bgrewrite_status"] != "ok":
            raise RuntimeError(f"the rewrite failed:\n{self.log()}")

    def wait_for_save(self) -> None:
        """The server notices the end of a full sync's child only at its next timer tick."""
        wait_for(lambda: self.info("persistence")["rdb_bgsave_in_progress"] == "0", "the save")

    def follow(self, primary: "Server") -> Self:
        self("REPLICAOF", "127.0.0.1", primary.port)
        self.catch_up(primary)
        return self

    def catch_up(self, primary: "Server") -> None:
        target = int(primary.info("replication")["master_repl_offset"])

        def has_arrived() -> bool:
            info = self.info("replication")
            return info["master_link_status"] == "up" and int(info["slave_repl_offset"]) >= target

        wait_for(has_arrived, "the replica")
