"""The commands of the spraynic that SPRAYNIC_BIN names, by their --help."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache

OPTION = re.compile(r"^ {2,4}(-\S+)( (?!Needs:|Excludes:)\S)?", re.MULTILINE)


@dataclass
class Command:
    options: dict[str, bool]  # Whether each takes a value.
    subcommands: list[str]


@cache
def all_commands() -> dict[tuple[str, ...], Command]:
    """Each command under its words, such as ("spraynic", "fabric", "up")."""
    found, pending = {}, [("spraynic",)]
    for words in pending:
        text = subprocess.check_output([os.environ["SPRAYNIC_BIN"], *words[1:], "--help"], text=True)
        options = {
            name: bool(value) for names, value in OPTION.findall(text) for name in names.split(",")
        }
        subcommands = re.findall(r"^  (\S+)", text.partition("\nSubcommands:\n")[2], re.MULTILINE)
        found[words] = Command(options, subcommands)
        pending += [(*words, name) for name in subcommands]
    return found
