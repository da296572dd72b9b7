"""Seeded random commands over a few keys of every family. Many fail, as they are meant to."""

import random
from collections.abc import Iterator

from harness.wire import Word

Command = list[Word]

FAMILIES = ("bf", "cf", "topk", "cms", "td")
LAYOUTS = ("native", "native1", "redisbloom", "valkey")
# To a filter that matches addresses, these are hashed entries, exact entries and no entries.
ITEM_FORMS = ("item{}", "Item{}.example", "http://item.example/{}", "2001:db8:{}::/48", "ítem/{}")


class Workload:
    """With `ours` off it keeps to what RedisBloom has, and to what it gets right.

    `scale` multiplies capacities and widths, and `tempo` the steps of the clock.
    """

    def __init__(
        self,
        seed: int,
        *,
        ours: bool,
        layouts: tuple[str, ...] = (),
        prefix: str = "",
        windows: tuple[int, ...] = (1, 60),
        scale: int = 1,
        tempo: int = 1,
    ) -> None:
        self.random, self.ours, self.layouts = random.Random(seed), ours, layouts
        self.prefix, self.windows = prefix, windows
        self.scale, self.tempo = scale, tempo
        self.keys = [f"{prefix}{family}{number}" for family in FAMILIES for number in range(4)]
        self.clock_ms = 4_000_000_000_000

    def pick(self, *choices: Word) -> Word:
        return self.random.choice(choices)

    def size(self, *choices: int) -> int:
        return self.scale * self.random.choice(choices)

    def maybe(self, *words: Word, chance: float = 0.3) -> Command:
        return list(words) if self.random.random() < chance else []

    def key(self, family: str) -> str:
        is_mistake = self.random.random() < 0.02
        return (
            self.random.choice(self.keys)
            if is_mistake
            else f"{self.prefix}{family}{self.random.randrange(4)}"
        )

    def items(self, most: int = 30) -> Command:
        count = self.random.randint(1, most)
        numbers = [int(3000 ** self.random.random()) for _ in range(count)]
        return [ITEM_FORMS[number % len(ITEM_FORMS)].format(number) for number in numbers]

    def pairs(self, *increments: Word) -> Command:
        return [word for item in self.items(8) for word in (item, self.pick(*increments))]

    def sources(self, family: str) -> Command:
        keys = [self.key(family) for _ in range(self.random.randint(1, 3))]
        return [len(keys), *keys]

    def own_options(self, *native: Command) -> Command:
        """Those that only a native filter takes come only where there are layouts to choose."""
        options = self.maybe("EX", 100_000) if self.ours else []
        if self.layouts:
            options += self.maybe("LAYOUT", self.pick(*self.layouts), chance=0.5)
            for option in (*native, ["SEED", self.pick(0, 0, 7)], [self.pick("LOWERCASE", "TRIM")]):
                options += self.maybe(*option, chance=0.2)
        return options

    def sketch_options(self, key: str) -> Command:
        """Half of the keys mostly get one window, so that merges find sources that are alike."""
        window: Command = ["WINDOW", self.windows[0], "LAYOUT", "native"]
        window += self.maybe("SLICES", self.pick(1, 60), chance=0.1)
        is_windowed = self.layouts and self.random.random() < (0.9 if key[-1] in "23" else 0.05)
        return (window if is_windowed else []) + (self.maybe("EX", 100_000) if self.ours else [])

    def sketch_commands(self, prefix: str, key: str) -> list[Command]:
        self.clock_ms += self.tempo * self.random.choice([-500, 0, 100, 400])
        commands: list[Command] = [
            [f"{prefix}.ADVANCE", key, self.clock_ms],
            [f"{prefix}.STATS", key],
        ]
        return [self.random.choice(commands)] * self.ours

    def blob(self) -> Command:
        if self.random.random() < 0.3:
            return ["WIDTH", 4, self.random.randbytes(self.random.choice([0, 40, 41, 400]))]
        line_end = self.random.choice(["\n", "\r\n\r\n"])
        return ["LINES", line_end.join(map(str, self.items(60)))]

    def bloom(self) -> list[Command]:
        key, rate, capacity = (
            self.key("bf"),
            self.pick(0.01, 0.01, 1e-6, 0.5),
            self.size(1, 20, 500, 500),
        )
        growth = self.maybe("NONSCALING") or self.maybe("EXPANSION", self.pick(0, 2, 3, 40_000))
        options = growth + self.own_options(
            ["WINDOW", self.pick(*self.windows)], ["MATCH", "address"]
        )
        self.clock_ms += self.tempo * self.random.choice([-500, 0, 100, 2000])
        timing = self.maybe("AT", self.clock_ms) + self.maybe("NOREFRESH") if self.ours else []
        commands: list[Command] = [
            ["BF.RESERVE", key, rate, capacity, *options],
            ["BF.ADD", key, *self.items(1)],
            ["BF.MADD", key, *self.items()],
            [
                "BF.INSERT",
                key,
                "CAPACITY",
                capacity,
                "ERROR",
                rate,
                *options,
                *timing,
                "ITEMS",
                *self.items(),
            ],
            ["BF.INSERT", key, "NOCREATE", *timing, "ITEMS", *self.items()],
            ["BF.MEXISTS", key, *self.items()],
            [self.pick("BF.INFO", "BF.DEBUG", "BF.CARD"), key],
        ]
        if self.ours:
            commands += [
                [
                    "BF.BULKADD",
                    key,
                    *self.blob(),
                    *timing,
                    *self.maybe("CAPACITY", capacity, *options),
                    *self.maybe("NOCREATE"),
                ],
                ["BF.MERGE", key, *self.sources("bf"), *self.maybe("INTERSECT")],
                [self.pick("BF.RESET", "BF.STATS", "BF.STATS"), key],
            ]
        if self.layouts:
            commands.append(self.maybe("BF.EXCEPT", key, *self.items()) or ["BF.EXCEPTIONS", key])
        return commands

    def cuckoo(self) -> list[Command]:
        key, capacity = self.key("cf"), self.size(8, 64, 1000)
        options = self.own_options(["ERROR", self.pick(0.001, 1e-9)])
        sizes = self.maybe("BUCKETSIZE", self.pick(1, 3, 4)) + self.maybe(
            "MAXITERATIONS", self.pick(1, 50)
        )
        sizes += self.maybe("EXPANSION", self.pick(0, 1, 2), chance=0.6)
        commands: list[Command] = [
            ["CF.RESERVE", key, capacity, *sizes, *options],
            [self.pick("CF.ADD", "CF.ADDNX"), key, *self.items(1)],
            [
                self.pick("CF.INSERT", "CF.INSERTNX"),
                key,
                *self.maybe("CAPACITY", capacity),
                *options,
                "ITEMS",
                *self.items(),
            ],
            ["CF.DEL", key, *self.items(1)],
            ["CF.DEL", key, *self.items(1)],
            ["CF.COUNT", key, *self.items(1)],
            ["CF.MEXISTS", key, *self.items()],
            [self.pick("CF.COMPACT", "CF.INFO", "CF.DEBUG"), key],
        ]
        if self.ours:
            commands += [
                ["CF.MDEL", key, *self.items()],
                [
                    "CF.BULKADD",
                    key,
                    *self.blob(),
                    *self.maybe("CAPACITY", capacity, *options),
                    *self.maybe("NOCREATE"),
                ],
                [self.pick("CF.RESET", "CF.STATS", "CF.STATS"), key],
            ]
        return commands

    def topk(self) -> list[Command]:
        # RedisBloom's own results are left to chance, except at these two decays.
        key, decay = self.key("topk"), self.pick(1, 1e-300, *([0.9, 0.999] if self.layouts else []))
        sizes: Command = [self.size(4, 50), self.pick(1, 7, 12), decay]
        increments: Command = [1, 2, 300, *([0, 100_000] if self.ours else [])]
        return [
            [
                "TOPK.RESERVE",
                key,
                self.pick(1, 5, 30),
                *(self.maybe(*sizes, chance=0.7) if self.layouts else sizes),
                *self.sketch_options(key),
            ],
            ["TOPK.ADD", key, *self.items()],
            ["TOPK.INCRBY", key, *self.pairs(*(increments if self.layouts else increments[:-1]))],
            [self.pick("TOPK.QUERY", "TOPK.COUNT"), key, *self.items()],
            ["TOPK.LIST", key, "WITHCOUNT"],
            [self.pick("TOPK.INFO", "TOPK.INFO", "TOPK.RESET" if self.ours else "TOPK.LIST"), key],
            *[["TOPK.MERGE", key, *self.sources("topk")]] * self.ours,
            *self.sketch_commands("TOPK", key),
        ]

    def cms(self) -> list[Command]:
        key, sources = self.key("cms"), self.sources("cms")
        cell_size = self.maybe("CELL_SIZE", self.pick(1, 8), chance=0.2) if self.layouts else []
        weights = self.maybe("WEIGHTS", *(self.pick(-1, 0, 1, 2) for _ in sources[1:]), chance=0.5)
        return [
            [
                "CMS.INITBYDIM",
                key,
                20 * self.scale,
                self.pick(7, 7, 17),
                *cell_size,
                *self.sketch_options(key),
            ],
            ["CMS.INITBYPROB", key, 0.1, 0.01, *self.sketch_options(key)],
            ["CMS.INCRBY", key, *self.pairs(*[0, 1, 9] * 30, 2**32, -1)],
            ["CMS.MERGE", key, *sources, *weights],
            ["CMS.QUERY", key, *self.items()],
            [self.pick("CMS.INFO", "CMS.INFO", "CMS.RESET" if self.ours else "CMS.INFO"), key],
            *self.sketch_commands("CMS", key),
        ]

    def tdigest(self) -> list[Command]:
        key, compression = self.key("td"), self.maybe("COMPRESSION", self.pick(50, 200))
        values: Command = [self.random.gauss(0, 100) for _ in range(self.random.randint(2, 80))]
        return [
            ["TDIGEST.CREATE", key, *compression, *self.sketch_options(key)],
            ["TDIGEST.ADD", key, *values, *self.maybe("inf", chance=0.05)],
            ["TDIGEST.ADD", key, *values],
            ["TDIGEST.MERGE", key, *self.sources("td"), *compression, *self.maybe("OVERRIDE")],
            ["TDIGEST.QUANTILE", key, 0, 0.5, 1],
            [self.pick("TDIGEST.MIN", "TDIGEST.MAX", "TDIGEST.RESET"), key],
            *self.sketch_commands("TDIGEST", key),
        ]

    def commands(self, count: int) -> Iterator[Command]:
        families = [
            self.bloom,
            self.bloom,
            self.cuckoo,
            self.cuckoo,
            self.topk,
            self.cms,
            self.tdigest,
        ]
        for _ in range(count):
            key = self.random.choice(self.keys)
            rare = self.maybe("DEL", key, chance=0.03) or self.maybe(
                "EXPIRE", key, 100_000, chance=0.01
            )
            yield rare or self.random.choice(self.random.choice(families)())


ODD_WORDS: Command = [
    *("", 0, -1, 2, 2**31, 2**63 - 1, -(2**63), 1e308, 5e-324),
    *("nan", "inf", "ITEMS", "a\r\nb", b"\0"),
]


def mangled(command: Command, draws: random.Random) -> Command:
    """With up to two words inserted, replaced or dropped, or cut short."""
    command = list(command)
    for _ in range(draws.randrange(3)):
        at = draws.randrange(1, min(len(command), 9) + 1)
        end = at + draws.choice([0, 1, 1, 99])
        command[at:end] = draws.choice([[], [draws.choice(ODD_WORDS)]])
    return command
