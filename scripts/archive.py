"""Writes FOLDER.tar.gz and its checksum, whichever `tar` the system has: archive.py FOLDER"""

import hashlib
import sys
import tarfile
from pathlib import Path


def shipped(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    return None if entry.name.endswith("__pycache__") else entry


def main(folder: Path) -> None:
    path = Path(f"{folder}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        archive.add(folder, folder.name, filter=shipped)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    Path(f"{path}.sha256").write_text(f"{digest}  {path.name}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
