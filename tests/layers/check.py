#!/usr/bin/env python3
"""Checks the layering that the top meson.build states. Usage: check.py [ROOT]

A folder includes only from folders that come before it. Those in the paragraph on protocol and
forwarding code use no DPDK, clock or ambient randomness, even through a header of another folder.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PRODUCT = ("apps", "drivers", "include", "lib")
PROTOCOL_HEADING = "# Protocol and forwarding code"
FORBIDDEN = {
    "DPDK": re.compile(r"\brte_\w+"),
    "a clock": re.compile(
        r"\b\w+_clock::now|\babsl::(Now|GetCurrentTimeNanos)\b|\b_*rdtscp?\b|\b__builtin_ia32_rdtsc"
        r"|\b(clock_gettime|gettimeofday|timespec_get)\b|\bstd::(time|clock)\b"
        r"|\btime\((nullptr|NULL|0|&\w+)\)"
    ),
    "ambient randomness": re.compile(
        r"\b(random_device|getrandom|getentropy|arc4random\w*|RAND_\w*bytes|_rd(rand|seed)\w+)\b"
        r"|\babsl::\w*BitGen\b|\b[delmnj]rand48\b|(?<![\w.>])(rand|random)\(\)(?! *(const|\{))"
        r"|/dev/u?random"
    ),
}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)')
STRING_OR_COMMENT = re.compile(
    r"""('(?:\\.|[^\\'\n])'|"(?:\\.|[^\\"\n])*")|//[^\n]*|/\*.*?\*/""", re.DOTALL
)


def subdirs(text: str) -> list[str]:
    return re.findall(r"^\s*subdir\('([^']+)'\)", text, re.MULTILINE)


def layers_of(folder: Path) -> Iterator[Path]:
    """`folder`, and then the folders that its meson.build enters, in their order."""
    yield folder
    for name in subdirs((folder / "meson.build").read_text()):
        yield from layers_of(folder / name)


@cache
def code_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines of a file, without its comments."""
    code = STRING_OR_COMMENT.sub(lambda it: it[1] or "\n" * it[0].count("\n"), path.read_text())
    return list(enumerate(code.split("\n"), 1))


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.layers = list(layers_of(root))[1:]
        self.protocol = [
            root / name
            for paragraph in (root / "meson.build").read_text().split("\n\n")
            if paragraph.startswith(PROTOCOL_HEADING)
            for name in subdirs(paragraph)
        ]
        self.sources = sorted(
            path for top in PRODUCT for path in (root / top).rglob("*")
            if path.suffix in (".c", ".cc", ".h")
        )

    def name(self, path: Path) -> Path:
        return path.relative_to(self.root)

    def layer(self, path: Path) -> Path | None:
        return next((folder for folder in path.parents if folder in self.layers), None)

    def includes(self, path: Path) -> Iterator[tuple[int, Path]]:
        """The files of the project that `path` includes, with the lines that do so."""
        for number, line in code_lines(path):
            if include := INCLUDE.match(line):
                places = (path.parent, self.root, self.root / "include")
                found = [place / include[1] for place in places if (place / include[1]).is_file()]
                if found:
                    yield number, found[0].resolve()

    def upward_includes(self) -> Iterator[str]:
        for path in self.sources:
            own = self.layer(path)
            if own is None:
                yield f"{self.name(path)}: meson.build does not list its folder"
                continue
            for number, header in self.includes(path):
                other = self.layer(header)
                if other is None or self.layers.index(other) > self.layers.index(own):
                    yield (
                        f"{self.name(path)}:{number}: includes {self.name(header)}, "
                        f"which is not below {self.name(own)} in meson.build"
                    )

    def impurities(self) -> Iterator[str]:
        if not self.protocol:
            yield f"meson.build: no paragraph of folders starts with '{PROTOCOL_HEADING}'"
        # Each file that protocol code is made of, and the place that brings it in.
        reached = {path: "" for path in self.sources if self.layer(path) in self.protocol}
        pending = list(reached)
        for path in pending:
            for number, line in code_lines(path):
                for what, pattern in FORBIDDEN.items():
                    if use := pattern.search(line):
                        yield (
                            f"{self.name(path)}:{number}: protocol code uses {what}: "
                            f"{use[0]}{reached[path]}"
                        )
            for number, header in self.includes(path):
                if header not in reached:
                    reached[header] = reached[path] or f", through {self.name(path)}:{number}"
                    pending.append(header)


def main() -> None:
    tree = Tree(Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2]).resolve())
    faults = [*tree.upward_includes(), *tree.impurities()]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
