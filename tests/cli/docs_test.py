#!/usr/bin/env python3
"""The links of the docs resolve, and the files, commands and options that they show exist."""

import re
import unittest
from collections.abc import Iterator
from pathlib import Path

from commands import all_commands

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
SPAN = re.compile(r"`([^`]+)`")


def anchors(page: Path) -> set[str]:
    """As GitHub names them."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path, text: str) -> Iterator[tuple[str, Path, str]]:
    """Each local link, as it is written and as a file and an anchor."""
    for link in re.findall(r"\]\(([^)]+)\)", SPAN.sub("", BLOCK.sub("", text))):
        name, _, anchor = link.partition("#")
        if "://" not in link:
            yield link, (page.parent / name).resolve() if name else page, anchor


def broken_links(page: Path, text: str) -> list[str]:
    return [
        link
        for link, target, anchor in links(page, text)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def missing_sources(text: str) -> list[str]:
    """The paths from the top of the tree that lead nowhere. The multiarch one is installed."""
    paths = re.findall(r"(?<![\w/.-])(?:apps|drivers|lib|scripts|tests)/[\w/.-]*\w", text)
    return [path for path in paths if not (ROOT / path).exists() and "x86_64" not in path]


def command_lines(text: str) -> list[list[str]]:
    """The words after each `spraynic` that starts a command."""
    pieces = [span.replace("\n", " ") for span in SPAN.findall(BLOCK.sub("", text))]
    for language, block in BLOCK.findall(text):
        lines = block.replace("\\\n", " ").splitlines()
        pieces += lines if language else [line for line in lines if line.startswith("$ ")]
    start = r"(?:^|[$|&;:] |=\S+ |taskset -c \S+ ) *(?:\S+/bin/)?spraynic ([^|&;#]*)"
    return [line.split() for piece in pieces for line in re.findall(start, piece)]


def unknown_word(words: list[str]) -> str | None:
    """The first of the words after `spraynic` that is no subcommand or option, if any."""
    path, options = ("spraynic",), {"--": False, **all_commands()["spraynic",].options}
    if words[:1] == ["gen"] and "--" in words:
        words = ["gen", *words[words.index("--") + 1:]]  # Those before it are DPDK's.
    rest = iter(words)
    for word in rest:
        name, equals, _ = word.partition("=")
        if path[-1] == "run" and (word == "--" or not word.startswith("-")):
            return None
        if word.endswith(":") or re.fullmatch(r"[\[A-Z….\]]+", word):
            return None  # A message, or a placeholder.
        if word.startswith("-"):
            if name not in options:
                return word
            if options[name] and not equals:
                next(rest, None)
        elif all_commands()[path].subcommands:
            path += (word,)
            if path not in all_commands():
                return word
            options |= all_commands()[path].options
    return None


def unknown_words(text: str) -> list[str]:
    """Those of the commands, and of the options that start the rows of tables."""
    known = {option for command in all_commands().values() for option in command.options}
    rows = re.findall(r"^\| `(--[\w-]+)", text, re.MULTILINE)
    return [*filter(None, map(unknown_word, command_lines(text))), *sorted(set(rows) - known)]


class Docs(unittest.TestCase):
    def test_links_resolve(self) -> None:
        for page in PAGES:
            with self.subTest(page.name):
                self.assertEqual(broken_links(page, page.read_text()), [])

    def test_every_page_is_linked_from_the_readme(self) -> None:
        linked = {target for _, target, _ in links(PAGES[0], PAGES[0].read_text())}
        self.assertEqual([page.name for page in PAGES[1:] if page not in linked], [])

    def test_source_files_exist(self) -> None:
        for page in [*PAGES, *(ROOT / "docs/pictures").iterdir()]:
            with self.subTest(page.name):
                self.assertEqual(missing_sources(page.read_text()), [])

    def test_commands_and_options_exist(self) -> None:
        for page in PAGES:
            with self.subTest(page.name):
                self.assertEqual(unknown_words(page.read_text()), [])

    def test_faults_would_be_found(self) -> None:
        self.assertEqual(
            broken_links(PAGES[0], "[a](#limits) [b](#none) [c](docs/no.md) [d](docs/mrc.md#paths)"),
            ["#none", "docs/no.md"],
        )
        self.assertEqual(missing_sources("lib/wire, `lib/gone.cc`, /usr/lib/x."), ["lib/gone.cc"])
        text = (
            "`spraynic fabric make x`, `spraynic ctl --host 0 list --json`\n"
            "| `--gone N` | |\n"
            "```sh\nspraynic run --host 1 \\\n  --hots 2 -- ls --all\nspraynic run -- ls -Z\n"
            "echo | spraynic gen -l 0 -- --fast\n```\n"
        )
        self.assertEqual(unknown_words(text), ["make", "--hots", "--fast", "--gone"])


if __name__ == "__main__":
    unittest.main()
