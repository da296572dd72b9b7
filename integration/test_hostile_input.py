"""Altered payloads, chunks and arguments leave the server up, and leak nothing."""

import random

import pytest

from harness.payload import sealed
from harness.wire import Error
from harness.workload import LAYOUTS, Workload, mangled
from support import (
    FAMILIES,
    FULL,
    SKETCHES,
    addition,
    chunks,
    creation,
    digests,
    load_chunks,
    populate,
    put_off_expiry,
    refused,
)

ROUNDS = 100_000 if FULL else 4000


def altered(data, draws):
    data = bytearray(data)
    for _ in range(draws.randint(1, 3)):
        at = draws.randrange(min(len(data), draws.choice([60, 200, len(data)])))
        match draws.randrange(6):
            case 0:
                del data[at + 1 :]
            case 1:
                data[at : at + 8] = draws.choice([b"\xff" * 8, b"\x81" + b"\x7f" * 8, bytes(8)])
            case 2:
                data[at] ^= 1 << draws.randrange(8)
            case _:
                data[at] = draws.choice([0, 1, 0x3F, 0x80, 0xFF, draws.randrange(256)])
    return bytes(data)


def test_altered_payloads_and_chunks(start, layout):
    quiet = ["--slowlog-log-slower-than", -1, "--rdbcompression", "no", "--logfile", "/dev/null"]
    server = start(*quiet, load=["layout", layout, "max-key-bytes", "4mb"])
    populate(server, 120)
    server("BF.INSERT", "window", "LAYOUT", "native", "WINDOW", 60, "ITEMS", *range(200))
    families = {**{family: family for family in FAMILIES}, "window": "bloom"}
    server("BF.INSERT", "valkey", "LAYOUT", "valkey", "CAPACITY", 9, "ITEMS", *range(40))
    server("CMS.INITBYDIM", "wide", 5, 2, "CELL_SIZE", 4 if layout == "redisbloom" else 8)
    families |= {"valkey": "bloom", "wide": "cms"}
    for family in SKETCHES:
        families[key := f"windowed-{family}"] = family
        server(*creation(family, key), "WINDOW", 60, "SLICES", 1, "LAYOUT", "native")
        server(*addition(family, key, range(120)))
    values = {key: server("DUMP", key)[:-10] for key in families}
    dumps = {"bloom": "BF", "cuckoo": "CF", "window": "BF", "valkey": "BF"}
    dumps = {key: (prefix, chunks(server, prefix, key)) for key, prefix in dumps.items()}
    draws = random.Random(4)

    def attack():
        key = draws.choice(list(families))
        if key in dumps and draws.random() < 0.4:
            prefix, pairs = dumps[key]
            victim = draws.choice([0, draws.randrange(len(pairs))])
            commands = [
                [
                    f"{prefix}.LOADCHUNK",
                    "k",
                    iterator,
                    altered(chunk, draws) if index == victim else chunk,
                ]
                for index, (iterator, chunk) in enumerate(pairs)
            ]
        else:
            # With another first byte it would be one of the server's own types.
            value = values[key][:1] + altered(values[key][1:], draws)
            commands = [["RESTORE", "k", 0, sealed(value)]]
        commands += [
            ["EXISTS", "k"],
            addition(families[key], "k", range(500, 520)),
            ["DUMP", "k"],
            ["DEL", "k"],
        ]
        first, *_, exists, _, dump, _ = server.link.pipeline(commands)
        assert exists == (not isinstance(first, Error))
        if exists:
            assert server.link.pipeline([["RESTORE", "k", 0, dump], ["DEL", "k"]]) == ["OK", 1]
        return exists

    # A warm-up, or the server's own statistics for each command would look like a leak.
    for _ in range(500):
        attack()
    server.link = server.connect()
    before = (server.used_memory(), server.used_memory())[1]
    usage = server.info("bf")
    loaded = sum(attack() for _ in range(ROUNDS))
    assert 0 < loaded < ROUNDS
    assert server.info("bf") == usage
    print(f"{loaded} of {ROUNDS} loaded; memory moved by {server.used_memory() - before} bytes")
    assert server.used_memory() - before < 100_000


@pytest.mark.parametrize("family", ["BF", "CF"])
def test_any_altered_byte_of_a_native_dump_is_noticed(server, family):
    server(f"{family}.INSERT", "source", "CAPACITY", 50, "ITEMS", *range(40))
    for iterator, chunk in chunks(server, family, "source"):
        before = digests(server)
        for at in range(len(chunk)):
            flipped = chunk[:at] + bytes([chunk[at] ^ 4]) + chunk[at + 1 :]
            for bad in (flipped, chunk[:at]):
                assert isinstance(server.ask(f"{family}.LOADCHUNK", "copy", iterator, bad), Error)
        assert refused(server.ask(f"{family}.LOADCHUNK", "copy", iterator, flipped), "checksum")
        assert digests(server) == before
        load_chunks(server, family, "copy", [(iterator, chunk)])
    assert server(f"{family}.MEXISTS", "copy", *range(40)) == [1] * 40


def test_a_value_from_a_newer_release_is_refused(laid_out):
    populate(laid_out)
    for family in FAMILIES:
        value = bytearray(laid_out("DUMP", family)[:-10])
        # A count-min sketch with the usual cells has the older of its two versions.
        value[9] += 2 if family == "cms" else 1
        assert isinstance(laid_out.ask("RESTORE", "k", 0, sealed(bytes(value))), Error)


def test_mangled_commands_are_answered_and_errors_change_nothing(start, layout):
    server = start(load=["layout", layout, "max-key-bytes", "50kb"])
    workload, draws = Workload(5, ours=True, layouts=LAYOUTS), random.Random(5)
    for step, command in enumerate(workload.commands(ROUNDS)):
        command = mangled(command, draws)
        before = digests(server) if step % 5 == 0 else None
        reply = server.ask(*command)
        if isinstance(reply, Error) and "went in" not in reply:
            assert "internal error" not in reply
            assert before in (None, digests(server)), command
        put_off_expiry(server, command[1:2])
