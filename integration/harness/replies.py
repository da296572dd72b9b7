"""The recorded cases of `recorded/replies`, whose README gives their notation."""

import contextlib
import json
import math
from typing import Any, TypeAlias

from harness.server import ROOT, Server
from harness.wire import Connection

Reply: TypeAlias = "str | list[Reply] | dict[str, list[Reply]]"
Case: TypeAlias = dict[str, Any]

DOUBLE_TOLERANCE = 1e-9


def load_cases(pattern: str = "replies/*.jsonl") -> list[Case]:
    files = sorted((ROOT / "integration/recorded").glob(pattern))
    return [
        json.loads(line) | {"file": f.stem} for f in files for line in f.read_bytes().splitlines()
    ]


def same_double(want: str, got: str) -> bool:
    try:
        a, b = float(want), float(got)
    except ValueError:
        return False
    return (math.isnan(a) and math.isnan(b)) or math.isclose(a, b, rel_tol=DOUBLE_TOLERANCE)


def matches(want: Reply, got: Reply, protocol: int, layout: str) -> bool:
    if isinstance(want, list):
        if not isinstance(got, list) or len(got) != len(want):
            return False
        return all(matches(w, g, protocol, layout) for w, g in zip(want, got, strict=True))
    if isinstance(want, dict):
        [(kind, items)] = want.items()
        if kind == "at_least":
            found = got.get("set") if isinstance(got, dict) else got
            return isinstance(found, list) and all(item in found for item in items)
        if kind == "any_order":
            found = got.get("set") if isinstance(got, dict) else got
            return isinstance(found, list) and sorted(found, key=str) == sorted(items, key=str)
        return isinstance(got, dict) and kind in got and matches(items, got[kind], protocol, layout)
    if not isinstance(got, str):
        return False
    if want[0] == "[":
        low, high = json.loads(want)
        return got[0] in ":,$" and low <= float(got[1:]) <= high
    if want[0] == "~":
        return got[0] == "-" and want[2:].lower() in got.lower()
    type_only = want[0] == "!" or (want[0] == "?" and layout == "native")
    want = want[1:] if want[0] in "!?" else want
    if want[0] == ",":
        wire_type = "," if protocol == 3 else "$"
        return got[0] == wire_type and (type_only or same_double(want[1:], got[1:]))
    return got[0] == want[0] if type_only else got == want


def config_prefix(link: Connection) -> str:
    """What this server puts before the names of RedisBloom's settings."""
    names: list[str] = [name.decode() for name in link("CONFIG", "GET", "*bf-error-rate")[::2]]
    return min(names, key=len, default="").removesuffix("bf-error-rate")


def mismatches(case: Case, server: Server, protocol: int, layout: str) -> list[str]:
    """Runs one case on an empty database."""
    problems = []
    with contextlib.closing(server.connect()) as link:
        steps = json.loads(json.dumps(case["steps"]).replace("<prefix>", config_prefix(link)))
        link("HELLO", protocol)
        link("FLUSHALL")
        for step in steps:
            want, got = step[f"resp{protocol}"], link.ask_typed(*step["command"])
            if not matches(want, got, protocol, layout):
                problems.append(f"{step['command']!r:.300}: {got!r}, expected {want!r}")
    return problems
