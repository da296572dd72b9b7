"""Measures through a real server and prints Markdown tables. `PEER` names another module."""

import argparse
import re
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from blocklists import addresses, lowercased_mail
from growth import GROWTH_TABLES
from harness.server import PEER, ROOT
from huge_pages import huge_pages, huge_pages_costs
from in_process import mapped_check, python_local
from keys import creation, full_keys, small_keys, sparse_adds
from meter import PEER_NAME
from resident import resident, side_by_side
from singles import single_instructions
from static import static_build, static_lookups
from tables import TABLES
from tool import tool, tool_peers, top
from windows import window_costs, window_stalls

PAGE = ROOT / "docs/performance.md"
ON_REQUEST = GROWTH_TABLES | {
    table.__name__.replace("_", "-"): table
    for table in [
        small_keys,
        full_keys,
        creation,
        single_instructions,
        sparse_adds,
        resident,
        side_by_side,
        huge_pages,
        huge_pages_costs,
        window_costs,
        window_stalls,
        static_build,
        static_lookups,
        addresses,
        lowercased_mail,
        tool,
        tool_peers,
        top,
        mapped_check,
        python_local,
    ]
}


def draw_batches(table: list[list[Any]]) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    sizes = list(dict.fromkeys(row[0] for row in table[1:]))
    for axes, size in zip(figure.subplots(1, len(sizes), sharey=True), sizes, strict=True):
        rows = [row for row in table[1:] if row[0] == size]
        for column, label, style in [
            (5, PEER_NAME, "s-C3"),
            (4, "rustbloom", "o-C0"),
            (6, "reply only", ":C7"),
        ]:
            points = [
                (str(row[1]), float(row[column].split("/")[1])) for row in rows if row[column]
            ]
            axes.plot(*zip(*points, strict=True), style, label=label)
        axes.set(title=f"{size} items", xlabel="items in a command", yscale="log")
        axes.grid(alpha=0.3, which="both", axis="y")
    figure.axes[0].set_ylabel("server CPU for each lookup, ns")
    figure.axes[0].legend()
    save(figure, "performance.svg")


def draw_growth(table: list[list[Any]]) -> None:
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes, items = figure.subplots(), [int(row[0].replace(",", "")) for row in table[1:]]
    for column, style in [(3, "-C3"), (2, "-C1"), (1, "-C0")]:
        axes.plot(items, [float(row[column]) for row in table[1:]], style, label=table[0][column])
    axes.set(xscale="log", xlabel="items", ylabel="bits an item", ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    save(figure, "growth.svg")


def save(figure: Figure, name: str) -> None:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(PAGE.with_name(name), metadata={"Date": None})


def main() -> None:
    tables = TABLES | ON_REQUEST
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="*", help=f"any of {', '.join(tables)}; by default those up to extras"
    )
    parser.add_argument("--write", action="store_true", help="put the results in the docs")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"no such table: {', '.join(unknown)}")
    if options.write and not PEER:
        parser.error("the docs compare with RedisBloom, so --write needs PEER")
    for name in options.tables or TABLES:
        print(f"\n## {name}\n")
        table: list[list[Any]] = []
        text = ""
        for row in tables[name]():
            line = f"| {' | '.join(map(str, row))} |\n" + (
                "" if table else "|---" * len(row) + "|\n"
            )
            print(line, end="", flush=True)
            table, text = [*table, row], text + line
        if options.write and name == "growth-chart":
            draw_growth(table)
        elif options.write:
            before, after = re.split(rf"(?<=<!-- {name} -->\n)(?:\|.*\n)*", PAGE.read_text())
            PAGE.write_text(before + text + after)
            if name == "batches":
                draw_batches(table)


if __name__ == "__main__":
    main()
