"""The checks on the data of `recorded/stored`, whose README describes it and its manifest."""

import base64
import contextlib
import hashlib
import itertools
import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness.payload import Json, centroids, first_difference, module_value, outline
from harness.quantiles import ESTIMATES, Truth
from harness.server import Server
from harness.wire import Error, Word, unframe

Check = tuple[str, Callable[[], str | None]]  # a label, and a test that returns what is wrong


def as_json(reply: Json) -> Json:
    if isinstance(reply, list):
        return list(map(as_json, reply))
    if isinstance(reply, Error):
        return {"error": reply}
    return reply.decode("latin-1") if isinstance(reply, bytes) else reply


def ask(server: Server, *words: Word) -> Json:
    return as_json(server.ask(*words))


def expand(word: Json) -> list[list[str]]:
    """The arguments that a manifest word stands for, grouped by item."""
    if not isinstance(word, dict):
        return [[str(word)]]
    numbers = list(range(word["from"], word["to"]))
    if "mod" in word:
        numbers = [n * n * word["times"] % word["mod"] for n in numbers]
    prefix, suffix = word["prefix"], word.get("suffix", "")
    return [[f"{prefix}{n}{suffix}", *word.get("then", [])] for n in numbers]


def shorten(reply: Json) -> Json:
    """A reply as the manifest records it: errors without their text, long strings as a digest."""
    if isinstance(reply, list):
        return [shorten(part) for part in reply]
    if isinstance(reply, str) and len(reply) > 256:
        return "sha256:" + hashlib.sha256(reply.encode("latin-1")).hexdigest()
    return "(error)" if isinstance(reply, dict) else reply


def observe(server: Server, step: Json, form: str) -> Json:
    """Run a step and put the replies in the given form: reply, tally or hits."""
    *head, last = [expand(word) for word in step["run"]]
    start = [argument for groups in head for group in groups for argument in group]
    if step.get("each"):
        reply = shorten([ask(server, *start, *group) for group in last])
    else:
        reply = shorten(ask(server, *start, *itertools.chain(*last)))
    if form == "reply" or not isinstance(reply, list):
        return reply
    if form == "tally":
        return dict(Counter(json.dumps(part) for part in reply))
    return [index for index, part in enumerate(reply) if part != 0]


def same(got: Json, want: Json) -> bool:
    """Equality, but for the spelling of doubles, which depends on the server."""
    if isinstance(got, list) and isinstance(want, list):
        return len(got) == len(want) and all(map(same, got, want))
    if isinstance(got, str) and isinstance(want, str) and got != want:
        with contextlib.suppress(ValueError):
            return repr(float(got)) == repr(float(want))
    return bool(got == want)


def snap(got: Json, want: Json, bounds: Json) -> Json:
    """A reply with each number that lies within its bounds replaced by the recorded one."""
    if not bounds or type(got) is not type(want):
        return got
    if isinstance(got, list):
        return list(map(snap, got, want, bounds)) if len(got) == len(want) else got
    with contextlib.suppress(ValueError):
        if bounds[0] <= float(got) <= bounds[1]:
            return want
    return got


def compare(got: Json, want: Json) -> str | None:
    if same(got, want):
        return None
    if isinstance(got, list) and isinstance(want, list) and len(want) > 20:
        at = next(i for i in itertools.count() if not same(got[i : i + 1], want[i : i + 1]))
        return f"from element {at}: got {got[at:]!r:.300}, expected {want[at:]!r:.300}"
    return f"got {got!r:.400}, expected {want!r:.400}"


class Route:
    """The checks of one data set, loaded by one route."""

    def __init__(self, server: Server, folder: Path, data_set: Json, name: str) -> None:
        self.server, self.name = server, name
        self.file = folder / data_set["files"][name]
        self.values = json.loads((folder / data_set["values"]).read_text())
        self.keys = [key for key in data_set["keys"] if name in key["routes"]]
        self.stored = json.loads(self.file.read_text()) if self.file.suffix == ".json" else {}
        self.dumped: dict[str, bytes] = {}
        # By key, what each t-digest has seen.
        self.observed: dict[str, list[float]] = {}
        if "aof-commands" in data_set["files"]:
            database = "0"
            for command in unframe((folder / data_set["files"]["aof-commands"]).read_bytes()):
                words = [word.decode("latin-1") for word in command]
                database = words[1] if words[0].upper() == "SELECT" else database
                self.follow(database, words)

    def follow(self, database: str, words: list[str]) -> None:
        """Does to the observations what a command does to the digests."""
        name, seen = words[0].upper(), self.observed
        if name == "TDIGEST.ADD":
            seen.setdefault(f"{database}/{words[1]}", []).extend(map(float, words[2:]))
        elif name == "TDIGEST.RESET":
            seen[f"{database}/{words[1]}"] = []
        elif name == "TDIGEST.MERGE":
            inputs = words[3 : 3 + int(words[2])] + ([] if "OVERRIDE" in words else [words[1]])
            merged = [value for key in inputs for value in seen.get(f"{database}/{key}", [])]
            seen[f"{database}/{words[1]}"] = merged

    def checks(self) -> Iterator[Check]:
        yield "start", self.start
        for key in self.keys:
            if self.name in ("restore", "chunks", "blobs"):
                yield f"{key_id(key)!r} load", partial(self.load, key)
        for key in self.keys:
            yield f"{key_id(key)!r} value", partial(self.value, key, "loaded")
            yield f"{key_id(key)!r} expiry", partial(self.expiry, key)
            if self.name == "chunks":
                yield f"{key_id(key)!r} SCANDUMP", partial(self.scandump, key)
            yield from self.steps(key, "loaded")
        for key in self.keys:
            yield from self.steps(key, "continued")
            yield f"{key_id(key)!r} continued value", partial(self.value, key, "continued")
        if self.name in ("rdb", "aof-rewritten"):
            yield "write back and restart", self.restart
            for key in self.keys:
                yield f"{key_id(key)!r} value after restart", partial(self.value, key, "restarted")

    def steps(self, key: Json, stage: str) -> Iterator[Check]:
        for number, step in enumerate(key[stage]["steps"]):
            if not self.server.load and str(step["run"][1]).startswith("scratch:"):
                continue  # A new key, which would not get RedisBloom's layout.
            label = f"{key_id(key)!r} {stage} step {number} {step['run'][0]}"
            yield label, partial(self.step, key, stage, step)

    def start(self) -> None:
        if target := {".rdb": "dump.rdb", ".aof": "appendonly.aof"}.get(self.file.suffix):
            shutil.copyfile(self.file, self.server.folder / target)
        if self.file.is_dir():
            shutil.copytree(self.file, self.server.folder / "appendonlydir")
        self.server.start()

    def load(self, key: Json) -> str | None:
        stored, command = self.stored[key_id(key)], key["family"] + ".LOADCHUNK"
        if self.name == "restore":
            replies = [self.on(key, "RESTORE", 0, base64.b64decode(stored))]
        elif self.name == "blobs":
            replies = [self.on(key, "BF.LOAD", base64.b64decode(stored))]
        else:
            replies = [self.on(key, command, i, base64.b64decode(c)) for i, c in stored]
        if "expires_at_ms" in key:
            self.on(key, "PEXPIREAT", key["expires_at_ms"])
        return compare(replies, ["OK"] * len(replies))

    def value(self, key: Json, stage: str) -> str | None:
        payload = self.on(key, "DUMP")
        if not isinstance(payload, str) or payload[0] != "\x07":
            return f"no module value: DUMP gave {payload!r:.100}"
        if shows_defect(key):
            return None
        value = module_value(payload.encode("latin-1"))
        if stage == "restarted":
            before = self.dumped.get(key_id(key), value)
            return None if value == before else first_difference(value, before)
        self.dumped[key_id(key)] = value
        if key["family"] == "tdigest" and key_id(key) not in self.observed:
            # No commands were recorded, so the stored centroids are all that is known.
            self.observed[key_id(key)] = [mean for mean, n in centroids(value) for _ in range(n)]
        if key["family"] == "tdigest" and (stage == "continued" or self.name == "aof-commands"):
            return compare(outline(value), key[stage]["outline"])
        digest = key[stage]["sha256"]
        if hashlib.sha256(value).hexdigest() == digest:
            return None
        if digest not in self.values:
            return f"its digest is not {digest}"
        return first_difference(value, base64.b64decode(self.values[digest]))

    def expiry(self, key: Json) -> str | None:
        left = self.on(key, "PTTL")
        if "expires_at_ms" not in key:
            return compare(left, -1)
        error_ms = time.time() * 1000 + left - key["expires_at_ms"]
        return None if abs(error_ms) < 60_000 else f"PTTL is {left}"

    def scandump(self, key: Json) -> str | None:
        want = [[i, base64.b64decode(c).decode("latin-1")] for i, c in self.stored[key_id(key)]]
        iterators = [0] + [i for i, _ in want]
        got = [self.on(key, key["family"] + ".SCANDUMP", i) for i in iterators]
        return compare(got, [*want, [0, "" if key["family"] == "bf" else None]])

    def step(self, key: Json, stage: str, step: Json) -> str | None:
        form = next(form for form in ("reply", "tally", "hits") if form in step)
        ask(self.server, "SELECT", key["db"])
        got, bounds = observe(self.server, step, form), step.get("bounds")
        if shows_defect(key) and step["run"][0] != "TYPE":
            return None
        if self.name == "aof-commands":
            bounds = step.get("rebuilt_bounds", bounds)
        problem = compare(snap(got, step[form], bounds), step[form])
        if key["family"] != "tdigest":
            return problem
        words = [word for part in step["run"] for group in expand(part) for word in group]
        self.follow(str(key["db"]), words)
        if problem and words[0].removeprefix("TDIGEST.") in ESTIMATES:
            return self.estimate(key, stage, words, got, step[form])
        return problem

    def estimate(
        self, key: Json, stage: str, words: list[str], got: Json, want: Json
    ) -> str | None:
        """We compress in another way, so an estimate is held against the true values."""
        truth, command = Truth(self.observed[key_id(key)]), words[0].removeprefix("TDIGEST.")
        ours, recorded = (
            max(truth.errors(command, [*map(float, words[2:])], [*map(float, answers)]))
            for answers in ([it] if command == "TRIMMED_MEAN" else it for it in (got, want))
        )
        widest = 1 / (2 * key[stage]["outline"][0])
        if self.name == "aof-commands":
            allowed = max(recorded, 2 * widest)
        else:  # RedisBloom's centroids cannot be split again, and ours come on top.
            allowed = recorded + (widest if stage == "continued" else 0)
        return None if ours <= allowed else f"off by {ours} in rank, where {allowed} is allowed"

    def restart(self) -> None:
        if self.name == "rdb":
            self.server("SAVE")
        else:
            self.server.rewrite_aof()
        self.server.restart()

    def on(self, key: Json, command: str, *words: Word) -> Json:
        self.server("SELECT", key["db"])
        return ask(self.server, command, key["name"], *words)


def key_id(key: Json) -> str:
    return f"{key['db']}/{key['name']}"


def shows_defect(key: Json) -> bool:
    """Such a key must load, answer and be written back, but any answers and bytes will do."""
    return bool(key["about"].startswith("Defect"))
