#!/usr/bin/env python3
"""The man pages and the completions in SPRAYNIC_MANUAL cover every command, and work."""

import os
import re
import subprocess
import unittest
from collections.abc import Collection
from pathlib import Path

from commands import all_commands

MANUAL = Path(os.environ["SPRAYNIC_MANUAL"])

# Prints a line of candidates for each argument, as if Tab were pressed at its end.
IN_BASH = r"""
source "$0"
for COMP_LINE; do
  COMP_POINT=${#COMP_LINE} COMPREPLY=()
  $(complete -p spraynic | sed -E 's/.* -F (\S+) .*/\1/')
  echo "${COMPREPLY[*]}"
done
"""

# Types each argument and Tab into an interactive zsh, and prints the line that results.
IN_ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath+=(${(q)0}); autoload compinit; compinit -uD; bindkey -e"
zpty -w shell 'show() { print "<$BUFFER>"done; BUFFER= }; zle -N show; bindkey ^T show; print re""ady'
zpty -r shell output '*ready*'
for line; do
  zpty -wn shell "$line"$'\t\C-T'
  zpty -r shell output '*>done*'
  print -r -- "${${output##*<}%%>done*}"
done
"""


def output_lines(*command: object) -> list[str]:
    environment = os.environ | {"LC_ALL": "C.UTF-8", "MANWIDTH": "80", "TERM": "vt100"}
    result = subprocess.run(
        command, capture_output=True, check=False, cwd=MANUAL, env=environment, text=True, timeout=60
    )
    if result.returncode != 0 or result.stderr:
        raise AssertionError(f"{command[0]} gave status {result.returncode}: {result.stderr}")
    return result.stdout.splitlines()


def man_page(name: str) -> str:
    """Its text on one line. A warning fails the test."""
    lines = output_lines("man", "--warnings=w", "--local-file", f"man1/{name}.1")
    return " ".join(" ".join(lines).split())


def bash_offers(lines: Collection[str]) -> dict[str, list[str]]:
    offers = output_lines("bash", "-uc", IN_BASH, MANUAL / "spraynic", *lines)
    return dict(zip(lines, map(str.split, offers), strict=True))


class Manual(unittest.TestCase):
    def test_man_pages_have_every_command_and_option(self) -> None:
        names = {words: "-".join(words[:2]) for words in all_commands()}
        pages = {name: man_page(name) for name in set(names.values())}
        self.assertIn(("spraynic", "ctl", "create", "ev"), names)
        for words, command in all_commands().items():
            with self.subTest(words):
                page = pages[names[words]]
                self.assertIn(" ".join(words) + " [", page)
                self.assertLessEqual(set(command.options), set(re.split(r",? ", page)))

    def test_man_pages_give_values_defaults_and_notes(self) -> None:
        self.assertRegex(man_page("spraynic-decode"), r"--uet-port \w+ [^.]+\. From 1 to 65535\. "
                         r"The default is 4793\. --uet-keys FILE Decrypt")
        self.assertRegex(man_page("spraynic-run"), r"--mrc-retry TIMEOUT,LINEAR,EXPONENTIAL "
                         r"MRC[^.]+\. Variable: SPRAYNIC_MRC_RETRY\.")
        self.assertRegex(man_page("spraynic-sim"), r"NOTES .* permutation Each host sends")

    def test_bash_completes_every_command_and_option(self) -> None:
        expected = {}
        for words, command in all_commands().items():
            expected[" ".join(words) + " -"] = list(command.options)
            if command.subcommands:
                expected[" ".join(words) + " "] = command.subcommands
        self.assertEqual(bash_offers(list(expected)), expected)

    def test_bash_completes_values_and_programs(self) -> None:
        expected = {
            "spraynic run --transport ": ["uet", "mrc", "roce"],
            "spraynic run --port memif:/tmp/a --timestamps=o": ["on", "off"],
            "spraynic run --host 3 -- ib_write_b": ["ib_write_bw"],
            "spraynic run -- ib_write_bw --": [],
            "spraynic ctl --fabric list cr": ["create"],
            "spraynic ctl show ": ["format", "ev", "cc"],
            "spraynic ctl show ev ": [],
            "spraynic keys create --mode s": ["server"],
            "spraynic decode ": [],
        }
        offers = bash_offers(list(expected))
        # A program is offered once for each directory of PATH that leads to it.
        self.assertEqual({line: list(dict.fromkeys(offers[line])) for line in offers}, expected)

    def test_zsh_completes(self) -> None:
        expected = {
            "spraynic fab": "ric ",
            "spraynic fabric create x --link": "-gbps=",
            "spraynic ctl --host 0 create f": "ormat ",
            "spraynic ctl show f": "ormat ",
            "spraynic sim --transport m": "rc ",
            "spraynic run --host 3 -- ib_write_b": "w ",
            "spraynic decode ma": "n1/",
        }
        typed = output_lines("zsh", "-fc", IN_ZSH, MANUAL, *expected)
        self.assertEqual(typed, [line + rest for line, rest in expected.items()])


if __name__ == "__main__":
    unittest.main()
