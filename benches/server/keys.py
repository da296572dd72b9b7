"""Many small keys: what each takes in memory, and what making one and adding to it cost."""

import contextlib
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness.server import MODULE, PEER, Server, program
from harness.wire import Word, frame
from meter import PEER_LOAD, PEER_NAME, contenders, metered, pour
from tables import Rows, pair

KEYS = 100_000

# The command that adds items to the key, and the words after each item.
ADDS: dict[str, tuple[str, Sequence[Word]]] = {
    "BF": ("BF.MADD {}", ()),
    "CF": ("CF.INSERT {} ITEMS", ()),
    "TOPK": ("TOPK.ADD {}", ()),
    "CMS": ("CMS.INCRBY {}", (1,)),
    "TDIGEST": ("TDIGEST.ADD {}", ()),
}


class Key(NamedTuple):
    """`creation` is a command without its key, or only a family for a filter that its add creates."""

    creation: str
    items: int
    keys: int = KEYS

    def label(self) -> str:
        return f"`{self.creation}`" if "." in self.creation else f"Default `{self.creation}`"

    def create(self, key: int) -> bytes:
        command, *words = self.creation.split()
        return frame([command, f"key:{key}", *words]) if "." in command else b""

    def add(self, key: int, items: Iterable[int]) -> bytes:
        head, after = ADDS[self.creation.split(".")[0]]
        words = (word for item in items for word in (key * 1009 + item, *after))
        return frame([*head.format(f"key:{key}").split(), *words])

    def turns(self) -> Iterator[bytes]:
        """The commands that make all the keys, a few at a time."""
        step = max(1, 10_000 // self.items)
        for start in range(0, self.keys, step):
            keys = range(start, min(start + step, self.keys))
            yield b"".join(self.create(key) + self.add(key, range(self.items)) for key in keys)


SMALL_KEYS = [
    Key("BF", 100),
    Key("BF", 3),
    Key("BF.RESERVE 0.01 10000", 50),
    Key("BF.RESERVE 0.01 20", 19),
    Key("CF", 10),
    Key("CF.RESERVE 64", 56),
    Key("TOPK.RESERVE 10", 8),
    Key("CMS.INITBYDIM 3000 4", 25),
    Key("TDIGEST.CREATE", 25),
]
FULL_KEYS = [
    Key("BF", 300, 20_000),
    Key("BF", 3000, 5000),
    Key("CF", 500, 10_000),
    Key("CF", 3000, 5000),
    Key("TOPK.RESERVE 10", 1000, 5000),
    Key("TOPK.RESERVE 100 1000 5 0.9", 3000, 1000),
    Key("TOPK.RESERVE 1000 1000 5 0.9", 3000, 1000),
    Key("CMS.INITBYDIM 64 4", 200, 20_000),
    Key("TDIGEST.CREATE", 1000, 5000),
]


def keys_memory(server: Server) -> int:
    """`used_memory`, without what the connection and the first use of a command leave behind."""
    server("CONFIG", "RESETSTAT")
    server("SLOWLOG", "RESET")
    server.link.close()
    server.link = server.connect()
    server("PING")
    return server.used_memory()


def bytes_for_each_key(key: Key) -> list[float]:
    """As made and after a restart, for both modules. Then ours with the other module's file."""
    with contenders() as servers:
        empty = [keys_memory(it) for it in servers]

        def each(index: int) -> float:
            return (keys_memory(servers[index]) - empty[index]) / key.keys

        for data in key.turns():
            for server in servers:
                pour(server, data)
        sizes = [each(0), each(1)]
        for index, server in enumerate(servers):
            server("SAVE")
            server.restart()
            sizes.append(each(index))
        ours, peer = servers
        shutil.copy(peer.folder / "dump.rdb", ours.folder)
        ours.restart()
        return [*sizes, each(0)]


def memory_rows(keys: Sequence[Key]) -> Rows:
    yield ["Key", "Items", f"Bytes, ours / {PEER_NAME}", "After a restart", "Ours, from its file"]
    for key in keys:
        sizes = [f"{it:,.0f}" for it in bytes_for_each_key(key)]
        yield [
            key.label(),
            f"{key.items:,}",
            " / ".join(sizes[:2]),
            " / ".join(sizes[2:4]),
            sizes[4],
        ]


def small_keys() -> Rows:
    return memory_rows(SMALL_KEYS)


def full_keys() -> Rows:
    return memory_rows(FULL_KEYS)


def instructions(module: Path, load: Sequence[Word], has_aof: bool, turns: Iterable[bytes]) -> int:
    """What the whole server executes for these commands, by callgrind."""
    with Server("--appendonly", "yes" if has_aof else "no", module=module, load=load) as server:
        counts = server.folder / "counts"
        script = server.folder / "under-callgrind"
        # This leaves out the start, the end, and the timer, whose work grows with the time taken.
        options = f"--toggle-collect=readQueryFromClient --toggle-collect=beforeSleep --callgrind-out-file={counts}"
        script.write_text(f'#!/bin/sh\nexec valgrind --tool=callgrind {options} {program()} "$@"\n')
        script.chmod(0o755)
        server.executable = str(script)
        server.start()
        for data in turns:
            pour(server, data)
        with contextlib.suppress(OSError, EOFError):
            server("SHUTDOWN", "NOSAVE")
        assert server.process is not None
        server.process.wait()
        return int(re.findall(r"(?:summary|totals): (\d+)", counts.read_text())[0])


def instructions_of_both(turns: list[bytes], has_aof: bool) -> list[int]:
    """Ours, then RedisBloom's."""
    modules = [(MODULE, ()), (PEER or MODULE, PEER_LOAD)]
    # Counts do not depend on the time taken, so both servers may run at once.
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(instructions, *it, has_aof, turns) for it in modules]
    return [run.result() for run in runs]


def creation() -> Rows:
    yield ["Command", f"Instructions, ours / {PEER_NAME}", "Ratio", "With the AOF", "Ratio"]
    count = 20_000
    for command in [
        "BF.ADD {} item",
        "CF.ADD {} item",
        "BF.RESERVE {} 0.001 1000",
        "CF.RESERVE {} 1000",
        "TOPK.RESERVE {} 10",
        "CMS.INITBYDIM {} 3000 4",
        "TDIGEST.CREATE {}",
    ]:
        frames = [frame(command.format(f"key:{key}").split()) for key in range(count)]
        turns = [b"".join(frames[start : start + 1000]) for start in range(0, count, 1000)]
        row = [f"`{command.format('k')}`"]
        for has_aof in (False, True):
            ours, peer = (total / count for total in instructions_of_both(turns, has_aof))
            row += [pair(ours, peer), f"{ours / peer:.2f}"]
        yield row


def sparse_adds() -> Rows:
    """Few keys are filled at a time and then deleted, so that the plain arrays fit in the cache."""
    yield ["Key", "Items", "Whole server, sparse / plain", "Ratio"]
    for key in [
        Key("BF.RESERVE 0.01 10000", 150),
        Key("BF.RESERVE 0.01 10000 LAYOUT redisbloom", 50),
        Key("BF.RESERVE 0.01 10000 LAYOUT redisbloom", 150),
        Key("BF.RESERVE 0.01 10000 WINDOW 3600", 150),
        Key("CF.RESERVE 10000", 1000),
        Key("TOPK.RESERVE 10", 50),
        Key("TOPK.RESERVE 10 WINDOW 3600", 15),
        Key("CMS.INITBYDIM 3000 4", 150),
        Key("CMS.INITBYDIM 3000 4 WINDOW 3600", 25),
    ]:
        keys = range(3000 // key.items)
        creations = frame(["DEL", *(f"key:{it}" for it in keys)]) + b"".join(map(key.create, keys))
        adds = b"".join(key.add(it, [item]) for it in keys for item in range(key.items))
        command = ADDS[key.creation.split(".")[0]][0].split()[0]
        with Server() as sparse, Server(load=["sparse", "no"]) as plain:
            servers = [sparse.start(), plain.start()]
            rounds = []
            for _ in range(101):
                for server in servers:
                    pour(server, creations)
                with metered(servers, command, len(keys) * key.items) as costs:
                    for server in servers:
                        pour(server, adds)
                rounds.append([it.whole for it in costs])
        slow, fast = sorted(rounds, key=lambda it: it[0] / it[1])[len(rounds) // 2]
        yield [key.label(), f"{key.items:,}", pair(slow, fast), f"{slow / fast:.2f}"]
