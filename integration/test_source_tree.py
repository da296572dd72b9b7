"""The rules of `docs/architecture.md` for what may import what."""

import graphlib
import re
import subprocess
import tomllib
from collections import defaultdict

import pytest

from harness.server import ROOT

pytestmark = pytest.mark.any_server

# The root package imports the core's folders under their own names, so the two form one tree.
SOURCES = [ROOT / "src", ROOT / "crates/core/src"]
FAMILIES = {"bloom", "cuckoo", "topk", "cms", "tdigest"}
MAY_IMPORT = {
    "base": set(),
    "hash": set(),
    "cpu": {"base", "hash"},
    "rules": {"base", "cpu"},
    "storage": {"base", "hash"},
    "parts": {"base", "hash", "cpu", "storage"},
    **dict.fromkeys(FAMILIES, {"base", "hash", "cpu", "storage", "parts", "rules"}),
    "protocol": FAMILIES | {"storage", "base", "cpu", "rules"},
    "server": FAMILIES | {"protocol", "storage", "base", "cpu", "rules"},
    "api": FAMILIES | {"storage", "base", "rules"},
    "fuzzing": FAMILIES | {"api", "protocol", "storage", "base", "rules"},
}


def code_of(path):
    """Without comments and unit tests."""
    return re.sub(r"//.*", "", re.split(r"#\[cfg\(.*test.*\n *mod tests \{", path.read_text())[0])


MODULES = {
    path.relative_to(src).with_suffix("").parts[: -1 if path.stem == "mod" else None]: code_of(path)
    for src in SOURCES
    for path in src.rglob("*.rs")
    if path.parent != src and not path.stem.endswith("tests")
}


def imports(module):
    """The full paths that its code names through `crate` or `super`."""
    for start, rest, group in re.findall(
        r"\b(crate|super(?:::super)*)((?:::\w+)*)(?:::\{(.*?)\})?(?<!\(crate)(?<!\(super)",
        MODULES[module],
        re.DOTALL,
    ):
        base = () if start == "crate" else module[: -start.count("super")]
        for name in re.findall(r"[\w:]+", group) or [""]:
            if path := tuple(filter(None, f"{rest}::{name}".split("::"))):
                yield defined_at(base + path)


def defined_at(path):
    """Follows a name that a `mod.rs` takes from one of its files."""
    for depth in range(len(path) - 1, 0, -1):
        pattern = rf"\b(\w+)::(?:\{{[^}}]*)?\b{path[depth]}\b"
        for child in re.findall(pattern, MODULES.get(path[:depth], "")):
            if (*path[:depth], child) in MODULES:
                return (*path[:depth], child, *path[depth:])
    return path


def test_each_folder_imports_only_those_below_it():
    assert {module[0] for module in MODULES} == MAY_IMPORT.keys()
    found = defaultdict(set)
    for module in MODULES:
        # A capital marks a public type, as the crate's root exports it.
        found[module[0]] |= {path[0] if path[0].islower() else "api" for path in imports(module)}
    assert found["bloom"] >= {"base", "storage"}
    assert {
        name: used - MAY_IMPORT[name] - {name} for name, used in found.items()
    } == dict.fromkeys(found, set())


def test_no_two_neighbours_import_each_other():
    """Among the files and folders of any one folder, by any number of steps."""
    edges = defaultdict(set)
    for module in MODULES:
        for path in imports(module):
            depth = next(
                (at for at, (a, b) in enumerate(zip(module, path, strict=False)) if a != b), None
            )
            if depth is not None and path[: depth + 1] in MODULES:
                edges[module[: depth + 1]].add(path[: depth + 1])
    assert ("bloom", "blocked") in edges[("bloom", "window")]
    graphlib.TopologicalSorter(edges).prepare()


def test_the_binding_names_no_family():
    for module in (module for module in MODULES if module[:2] == ("server", "host")):
        named = [
            it for it in imports(module) if it[0] in FAMILIES or it[:2] == ("server", "commands")
        ]
        assert named == [], module


def test_structures_name_no_command():
    command = re.compile(r'"((BF|CF|TOPK|CMS|TDIGEST)\.[A-Z]+|RESTORE|DEL)\b')
    naming = {module[0] for module, code in MODULES.items() if command.search(code)}
    assert naming == {"server", "fuzzing"}


def test_unsafe_code_is_fenced():
    unsafe = {module[:2] for module, code in MODULES.items() if re.search(r"\bunsafe", code)}
    assert unsafe == {("server", "host"), ("cpu", "avx2"), ("cpu", "neon"), ("base", "mapping")}


def test_only_the_root_package_has_features_but_for_the_core_s_serde():
    """Rust lets only a type's own crate implement `Serialize` for it."""
    features = {
        (manifest.parent.name, name)
        for manifest in ROOT.glob("crates/*/Cargo.toml")
        for name in tomllib.loads(manifest.read_text()).get("features", [])
    }
    assert features == {("core", "serde")}


def test_the_module_changes_nothing_in_the_tool():
    """Plain `cargo build` has both features, and must give the same tool as `make`."""
    # Naming the root library would link it, and so its global allocator.
    assert not re.search(r"\brustbloom\b", code_of(ROOT / "src/main.rs"))

    def features_by_crate(*options):
        tree = ["cargo", "tree", "--locked", "--edges", "normal,no-proc-macro", "--prefix", "none"]
        text = subprocess.check_output([*tree, "-f", "{p}|{f}", *options], cwd=ROOT, text=True)
        rows = (line.removesuffix(" (*)").split("|") for line in text.splitlines() if line)
        return {crate: set(features.split(",")) - {""} for crate, features in rows}

    alone, together = features_by_crate("-p", "rustbloom-cli"), features_by_crate()
    gained = {(crate.split()[0], it) for crate in alone for it in together[crate] - alone[crate]}
    # This one only derives traits such as `Debug`, which the tool cannot use: it builds without them.
    assert gained == {("libc", "extra_traits")}


def test_links_between_the_docs_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}

    links = [
        (page, path, anchor)
        for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text())
    ]
    assert len(links) > 100
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, path, anchor)
