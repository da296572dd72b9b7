"""Prints the licences of the crates that the package is built from: licences.py TARGET"""

import json
import subprocess
import sys
from pathlib import Path


def cargo(*args: str) -> str:
    return subprocess.check_output(["cargo", *args, "--locked"], text=True)


def main(target: str) -> None:
    options = ["--edges", "normal,no-proc-macro", "--prefix", "none", "--target", target]
    tree = cargo("tree", "--package", "rustbloom", *options)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version", "1", "--filter-platform", target))
    for crate in metadata["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            print(f"===== {crate['name']} {crate['version']}: {crate['license']}\n")
            for path in sorted(Path(crate["manifest_path"]).parent.iterdir()):
                if path.is_file() and path.name.upper().startswith(("LICEN", "COPY", "NOTICE")):
                    print(path.read_text(errors="replace"))


if __name__ == "__main__":
    main(sys.argv[1])
