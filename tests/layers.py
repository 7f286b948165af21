#!/usr/bin/env python3
"""Checks every include against the table of layers in docs/architecture.md.

An include may name its own folder or one in a lower layer, which also rules out every cycle.
The argument is the tree to check; it defaults to the current folder.
"""
import os
import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
ROW = re.compile(r"^\| (\d+) \| (.*?) \|", re.MULTILINE)


def read_layers(root):
    table = (root / "docs/architecture.md").read_text()
    return {root / folder: int(layer) for layer, folders in ROW.findall(table)
            for folder in re.findall("`(.*?)`", folders)}


def folder_of(root, source, name):
    """Where the compiler finds it: beside the source, then by the Makefile's -iquote paths."""
    paths = [Path(os.path.normpath(base / name)) for base in (source.parent, root, root / "src")]
    return next((path.parent for path in paths if path.exists()), None)


def faults(root):
    layers = read_layers(root)
    for source in sorted(path for top in ("bpf", "btf", "loader", "src")
                         for path in (root / top).rglob("*.[chS]")):
        shown, own = source.relative_to(root), layers.get(source.parent)
        if own is None:
            yield f"{shown}: its folder has no layer in docs/architecture.md"
            continue
        for number, line in enumerate(source.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            folder = include and folder_of(root, source, include[1])
            if include and folder != source.parent and layers.get(folder, own) >= own:
                yield f"{shown}:{number}: {include[1]} is not in a layer below {own}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(*sys.argv[1:]).resolve())) or None)
