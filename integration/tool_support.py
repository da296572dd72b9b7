"""What the tests of the `rustbloom` command share."""

import contextlib
import itertools
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from harness.cluster import form
from harness.relay import Relay
from harness.server import ROOT
from harness.wire import frame
from support import TOOL, tool, urls

SAMPLES = ROOT / "integration/samples"
# The description that release 0.2.0 put beside a single filter.
TRIMMING = (SAMPLES / "sets-v1/single.description").read_bytes()
# A rate at which the tests meet no false positive.
EXACT = ["--error", 1e-12]


def lines(items):
    return b"".join(item + b"\n" for item in items)


LINES = lines(urls(50_000))


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RUSTBLOOM_SERVER", raising=False)


def remote(server):
    return ["--server", f"unix://{server.socket}"]


def by_port(server, user=""):
    return ["--server", f"redis://{user}127.0.0.1:{server.port}"]


def certify(name):
    """Writes `leaf`, for this name, and its authority `ca` if need be. Gives a server's options."""
    leaf = (
        f"-CA ca.pem -CAkey ca.key -addext subjectAltName={name} -addext basicConstraints=CA:FALSE"
    )
    for stem, more in {"ca": "", "leaf": leaf}.items():
        if stem == "ca" and Path("ca.pem").exists():
            continue
        request = (
            f"req -x509 -newkey ed25519 -nodes -keyout {stem}.key -out {stem}.pem -subj /CN={stem}"
        )
        subprocess.run(["openssl", *f"{request} {more}".split()], check=True, capture_output=True)
    files = {"cert": "leaf.pem", "key": "leaf.key", "ca-cert": "ca.pem"}
    return [
        it for kind, file in files.items() for it in (f"--tls-{kind}-file", Path(file).resolve())
    ]


def failure(*args, **options):
    done = tool(*args, check=False, **options)
    assert done.returncode in (1, 2) and done.stdout == b""
    return done.stderr.decode()


def warned(*args, **options):
    """The output and the warnings of a command that succeeds."""
    done = tool(*args, check=False, **options)
    assert done.returncode == 0 and b"warning" in done.stderr, done.stderr
    return done.stdout, done.stderr.decode()


def table(output):
    return dict(re.split(r"  +", line) for line in output.decode().splitlines() if "  " in line)


@contextlib.contextmanager
def running(*args, **options):
    """The command, with unbuffered pipes."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([TOOL, *map(str, args)], bufsize=0, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def names(server=None):
    """All keys, or else all files."""
    return sorted(map(bytes.decode, server("KEYS", "*")) if server else os.listdir())


def cluster(start, count):
    """That many primaries, which share the slots evenly."""
    nodes = [start("--cluster-enabled", "yes", tcp=True) for _ in range(count)]
    form(nodes)
    return nodes


class Proxy(Relay):
    """Relays to a server, and shows each command to `hook` first, so that a test can act at an
    exact point. If the hook raises `ConnectionError`, the client is cut off."""

    def __init__(self, server, hook):
        self.hook = hook
        super().__init__(server)
        self.remote = ["--server", f"redis://127.0.0.1:{self.port}"]

    def _relay_requests(self, client):
        with client, client.makefile("rb") as stream, socket.socket(socket.AF_UNIX) as upstream:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream.connect(str(self.server.socket))
            self._spawn(self._relay_replies, upstream, client)
            try:
                while head := stream.readline():
                    count = int(head[1:])
                    words = [stream.read(int(stream.readline()[1:]) + 2)[:-2] for _ in range(count)]
                    self.hook(words)
                    upstream.sendall(frame(words))
            finally:
                upstream.shutdown(socket.SHUT_RDWR)

    def _relay_replies(self, upstream, client):
        while reply := upstream.recv(1 << 20):
            client.sendall(reply)


def at_nth(command, n, action):
    """A hook that runs `action` before the `n`th such command. Its `seen` counts them."""

    def hook(words):
        if words[0].decode() == command:
            hook.seen += 1
            if hook.seen == n:
                action(words)

    hook.seen = 0
    return hook


def replaced_twice(server, key, between, read):
    """Calls `read` with a proxy, once for each pair of its commands that are close together. Before
    the first of them, a set built with the flags `between` replaces a plain Bloom filter of 50
    URLs. Before the second, that filter comes back."""
    for name, flags in {"plain": [], "between": between}.items():
        tool("build", "-o", name, *flags, stdin=lines(urls(50)))

    def read_with(pushes):
        sent = itertools.count()

        def hook(_):
            if name := pushes.get(next(sent)):
                tool("push", name, key, *remote(server))

        tool("push", "plain", key, *remote(server))
        with Proxy(server, hook) as proxy:
            read(proxy)
        return next(sent)

    commands = read_with({})
    assert commands
    for first, gap in itertools.product(range(commands), [1, 2, 3]):
        read_with({first: "between", first + gap: "plain"})
