"""Commands of one item, in instructions, which have no noise."""

import numpy as np

from harness.wire import frame
from keys import instructions_of_both
from meter import PEER_NAME, commands
from tables import Rows, pair
from workloads import M

COUNT = 20_000
TURN = 1000

# Each command after the first runs on the key that the first one has filled.
FAMILIES = [
    (f"BF.RESERVE k 0.01 {M}", "BF.ADD BF.EXISTS"),
    (f"CF.RESERVE k {M}", "CF.ADD CF.EXISTS CF.COUNT CF.DEL"),
    (f"CF.RESERVE k {M}", "CF.ADDNX"),
    ("TOPK.RESERVE k 50 2000 7 0.925", "TOPK.ADD TOPK.QUERY"),
    ("CMS.INITBYDIM k 8000 7", "CMS.INCRBY CMS.QUERY"),
    ("TDIGEST.CREATE k", "TDIGEST.ADD TDIGEST.QUANTILE TDIGEST.CDF"),
]


def turns_of(name: str) -> list[bytes]:
    starts = range(0, COUNT, TURN)
    if not name.startswith("TDIGEST"):
        each = b"1" if name == "CMS.INCRBY" else b""
        return [commands([name, "k"], np.arange(it, it + TURN), 1, each) for it in starts]
    draws = np.random.default_rng(1)
    values = draws.random(COUNT) if name == "TDIGEST.QUANTILE" else draws.lognormal(3, 1, COUNT)
    frames = [frame([name, "k", value]) for value in values.round(3).tolist()]
    return [b"".join(frames[it : it + TURN]) for it in starts]


def single_instructions() -> Rows:
    yield ["Command", f"Instructions, ours / {PEER_NAME}", "Ratio"]
    for creation, names in FAMILIES:
        turns = [frame(creation.split())]
        before = instructions_of_both(turns, has_aof=False)
        for name in names.split():
            turns += turns_of(name)
            after = instructions_of_both(turns, has_aof=False)
            ours, peer = ((now - then) / COUNT for now, then in zip(after, before, strict=True))
            yield [f"`{name}`", pair(ours, peer), f"{ours / peer:.2f}"]
            before = after
