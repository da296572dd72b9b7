"""The `rustbloom` command on large files."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from harness.server import ROOT
from meter import Ids, rows
from tables import Rows
from workloads import M

# A child's peak memory starts at its parent's, so a small process runs the command and reports it.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def write_urls(path: Path, ids: Ids) -> None:
    with path.open("wb") as file:
        for start in range(0, len(ids), M):
            file.write(rows(ids[start : start + M], b"", b"\n").tobytes())


def run(output: Path, *argv: str | Path) -> list[str]:
    """Seconds, and peak memory in MB."""
    environment = os.environ | {"PATH": f"{ROOT}/target/release:{os.environ['PATH']}"}
    with output.open("wb") as file:
        began = time.perf_counter()
        done = subprocess.run(
            ["python3", "-S", "-c", MEASURED, *argv],
            stdout=file,
            stderr=subprocess.PIPE,
            env=environment,
            check=True,
        )
    return [f"{time.perf_counter() - began:.1f}", f"{int(done.stderr) * 1024 / M:.0f}"]


def tool() -> Rows:
    yield ["Job", "Seconds", "Peak MB", "Result"]
    with tempfile.TemporaryDirectory() as folder:
        first, second, output = (Path(folder, name) for name in ("first", "second", "output"))
        write_urls(first, np.random.default_rng(1).permutation(10 * M))
        awk = Path(
            subprocess.check_output(["sh", "-c", "command -v awk"], text=True).strip()
        ).resolve()
        for name, argv in {
            "rustbloom dedupe": ["rustbloom", "dedupe"],
            f"{awk.name} '!s[$0]++'": ["awk", "!s[$0]++"],
        }.items():
            cost = run(output, *argv, first)
            yield [
                f"`{name}`, 10M distinct URLs",
                *cost,
                f"{10 * M - output.stat().st_size // 41} lost",
            ]

        write_urls(first, np.arange(100 * M))
        write_urls(second, np.arange(90 * M, 140 * M))
        cost = run(output, ROOT / "examples/common_lines.sh", first, second)
        printed = np.fromfile(output, "S41")
        common = int((printed < rows(np.array([100 * M]), b"", b"\n").tobytes()).sum())
        wrong = (len(printed) - common) / (40 * M)
        result = f"{10 * M - common} of 10M common lines missed; {wrong:.6f} of the others printed"
        yield ["`common_lines.sh`, 100M by 50M URLs at 0.0001", *cost, result]
