"""The `rustbloom` command on large files."""

import filecmp
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from harness.server import ROOT
from meter import Ids, rows, zipf
from tables import Rows
from workloads import M

# A child's peak memory starts at its parent's, so a small process runs the command and reports it.
MEASURED = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds = time.perf_counter() - began
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""

COMMON_BY_SORTING = "export LC_ALL=C; sort -S 1G first > first.sorted && sort -S 1G second | comm -12 first.sorted -"
OTHERS_BY_SORTING = COMMON_BY_SORTING.replace("-12", "-13")
COUNT_BY_SORTING = "export LC_ALL=C; sort -S 1G -u first second | wc -l"
TOP_BY_SORTING = "export LC_ALL=C; sort urls | uniq -c | sort -rn | head"
# What stands before and after the URL in each row.
TABLES = {
    "plain.csv": (b"2026-01-31T08:15:00Z,192.0.2.17,GET,", b",200,5123,curl/8.5\n"),
    "quoted.csv": (b'"2026-01-31T08:15:00Z","192.0.2.17","GET","', b'","200","5123","curl/8.5"\n'),
}
HEADER = b"time,client,method,url,status,bytes,agent\n"


def write_urls(path: Path, ids: Ids, around: tuple[bytes, bytes] = (b"", b"\n")) -> None:
    with path.open("ab") as file:
        for start in range(0, len(ids), M):
            file.write(rows(ids[start : start + M], *around).tobytes())


def write_inputs(folder: Path) -> None:
    """Every file is in random order."""
    shuffled = np.random.default_rng(1).permutation
    write_urls(folder / "listed", shuffled(M))
    for name, around in TABLES.items():
        (folder / name).write_bytes(HEADER)
        write_urls(folder / name, shuffled(10 * M), around)
    write_urls(folder / "first", shuffled(100 * M))
    second = 90 * M + shuffled(50 * M)
    write_urls(folder / "second", second)
    write_urls(folder / "common", second[second < 100 * M])
    write_urls(folder / "others", second[second >= 100 * M])


def run(folder: Path, *argv: str, times: int = 1, digits: int = 1) -> list[str]:
    """The fewest seconds, and the peak memory in MB. What it prints goes to the file `output`."""
    environment = os.environ | {"PATH": f"{ROOT}/target/release:{os.environ['PATH']}"}
    seconds = []
    for _ in range(times):
        with (folder / "output").open("wb") as file:
            done = subprocess.run(
                ["python3", "-S", "-c", MEASURED, *argv],
                stdout=file,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=environment,
                check=True,
            )
        taken, peak_kib = map(float, done.stderr.split()[-2:])
        seconds.append(taken)
    return [f"{min(seconds):.{digits}f}", f"{peak_kib * 1024 / M:.0f}"]


def lines_printed(folder: Path) -> int:
    return int(subprocess.check_output(["wc", "-l", folder / "output"]).split()[0])


def column(folder: Path) -> Rows:
    run(folder, "rustbloom", "build", "listed", "--error", "0.001", "-o", "listed.rbf")
    jobs = {"rustbloom filter --column": ["rustbloom", "filter", "listed.rbf", "--column"]}
    jobs |= {f"{name} select": [name, "select"] for name in ("xsv", "qsv") if shutil.which(name)}
    for table in TABLES:
        for name, argv in jobs.items():
            cost = run(folder, *argv, "url", table, times=3)
            yield [
                f"`{name}`, 10M {Path(table).stem} rows",
                *cost,
                f"{lines_printed(folder) - 1} printed",
            ]


def common(folder: Path) -> Rows:
    for options, expected, by_sorting in [
        ([], "common", COMMON_BY_SORTING),
        (["--invert"], "others", OTHERS_BY_SORTING),
    ]:
        cost = run(folder, "rustbloom", "common", *options, "first", "second")
        is_exact = filecmp.cmp(folder / "output", folder / expected, shallow=False)
        result = (
            f"{lines_printed(folder)} printed, {'exactly' if is_exact else 'NOT'} the right lines"
        )
        yield [f"`{' '.join(['rustbloom common', *options])}`, 100M by 50M URLs", *cost, result]
        cost = run(folder, "sh", "-c", by_sorting)
        yield ["`sort -S 1G` and `comm`, the same", *cost, f"{lines_printed(folder)} printed"]


def count(folder: Path) -> Rows:
    for name, argv in {
        "`rustbloom count`, 150M URLs": ["rustbloom", "count", "first", "second"],
        "`sort -S 1G -u` and `wc`, the same": ["sh", "-c", COUNT_BY_SORTING],
    }.items():
        cost = run(folder, *argv)
        yield [name, *cost, f"{(folder / 'output').read_text().strip()} distinct"]


def tool() -> Rows:
    yield ["Job", "Seconds", "Peak MB", "Result"]
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for job in (column, common, count):
            yield from job(Path(folder))


def tool_peers() -> Rows:
    """Needs `cargo install huniq poppy-filters`.

    They write each line apart, so output to a file would time the file system more than them.
    """
    yield [
        "10M URLs",
        "Beside",
        "Seconds, ours / theirs",
        "Times faster",
        "On one thread",
        "Peak MB",
        "Lines printed",
    ]
    with tempfile.TemporaryDirectory() as name:
        folder, shuffled = Path(name), np.random.default_rng(1).permutation
        write_urls(folder / "urls", shuffled(10 * M))
        write_urls(folder / "asked", 5 * M + shuffled(10 * M))
        for ours, peer, theirs in [
            ("dedupe urls", "huniq", "huniq < urls"),
            ("build urls -o urls.rbf", "poppy create", "poppy create urls.pop urls"),
            ("filter urls.rbf asked", "poppy check", "poppy check urls.pop asked"),
        ]:
            jobs = [f"rustbloom {ours}", theirs, f"rustbloom {ours} --threads 1"]
            rounds = [
                [run(folder, "sh", "-c", f"{job} > /dev/null", digits=3) for job in jobs]
                for _ in range(3)
            ]
            printed = []
            for job in jobs[:2]:
                run(folder, "sh", "-c", job)
                printed.append(str(lines_printed(folder)))
            best = [min(runs, key=lambda it: float(it[0])) for runs in zip(*rounds, strict=True)]
            every, other, one = (float(seconds) for seconds, _ in best)
            yield [
                f"`{ours.split()[0]}`",
                f"`{peer}`",
                f"{every:.2f} / {other:.2f}",
                f"{other / every:.1f}",
                f"{other / one:.1f}",
                f"{best[0][1]} / {best[1][1]}",
                " / ".join(printed),
            ]


def top() -> Rows:
    yield ["10M URLs", "Seconds, `top` / `sort`", "Times faster", "Peak MB", "Counts"]
    for kind, ids in {
        "Zipf(1) over 100,000": zipf(10 * M),
        "Zipf(1) over 10M": zipf(10 * M, 10 * M),
        "all distinct": np.random.default_rng(1).permutation(10 * M),
    }.items():
        with tempfile.TemporaryDirectory() as name:
            folder, costs, counts = Path(name), [], []
            write_urls(folder / "urls", ids)
            for argv in (["rustbloom", "top", "urls"], ["sh", "-c", TOP_BY_SORTING]):
                costs.append(run(folder, *argv, times=2, digits=2))
                counts.append((folder / "output").read_text().split()[::2])
            (ours, our_peak), (theirs, their_peak) = costs
            ratio, result = (
                f"{float(theirs) / float(ours):.1f}",
                "equal" if counts[0] == counts[1] else "differ",
            )
            yield [kind, f"{ours} / {theirs}", ratio, f"{our_peak} / {their_peak}", result]
