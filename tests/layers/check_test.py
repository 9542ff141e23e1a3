#!/usr/bin/env python3
"""Shows, on small trees, that check.py refuses each thing that it claims to."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOUND = {
    "meson.build": """subdir('include')
subdir('lib/base')

# Protocol and forwarding code.
subdir('lib/wire')
subdir('lib/nic')

subdir('drivers/ethdev')
subdir('apps')
subdir('tests')
""",
    "apps/meson.build": "subdir('common')\nsubdir('gen')\n",
    "apps/common/flags.h": '#include "drivers/ethdev/port.h"\n',
    "apps/gen/main.h": '#include "apps/common/flags.h"\n#include <api.h>\n',
    "drivers/ethdev/port.h": '#include <rte_mbuf.h>\n#include "lib/base/clock.h"\n',
    "include/api.h": "",
    "lib/base/clock.h": "auto Now() { return std::chrono::steady_clock::now(); }\n",
    "lib/base/timer.h": '#include "lib/base/clock.h"\n',
    "lib/nic/nic.h": '#include "lib/wire/frame.h"\nint n = node.random();  // Not getrandom.\n',
    "lib/wire/frame.h": "",
    "tests/mock.h": "",
}


def check(changes: dict[str, str]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as root:
        for name, text in (SOUND | changes).items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_name("meson.build").touch()
            path.write_text(text)
        command = [sys.executable, Path(__file__).with_name("check.py"), root]
        return subprocess.run(command, capture_output=True, text=True, check=False)


class CheckTest(unittest.TestCase):
    def assert_refuses(self, name: str, text: str, complaint: str) -> None:
        with self.subTest(text):
            result = check({name: text})
            self.assertEqual(result.returncode, 1)
            self.assertIn(complaint, result.stderr)

    def test_accepts_a_sound_tree(self) -> None:
        result = check({})
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_refuses_an_upward_include(self) -> None:
        for name, spelling, header in [
            ("lib/wire/a.cc", '"lib/nic/nic.h"', "lib/nic/nic.h"),
            ("lib/wire/a.cc", "<lib/nic/nic.h>", "lib/nic/nic.h"),
            ("lib/wire/deep/a.cc", '"../../nic/nic.h"', "lib/nic/nic.h"),
            ("apps/common/a.cc", '"apps/gen/main.h"', "apps/gen/main.h"),
            ("apps/gen/a.cc", '"tests/mock.h"', "tests/mock.h"),
        ]:
            self.assert_refuses(name, f"/*\n*/\n#include {spelling}", f"{name}:3: includes {header}")

    def test_refuses_a_folder_that_has_no_place(self) -> None:
        self.assert_refuses("lib/new/a.cc", "", "lib/new/a.cc: meson.build does not list")

    def test_refuses_what_protocol_code_must_not_use(self) -> None:
        for text, complaint in [
            ("#include <rte_mbuf.h>", "a.cc:1: protocol code uses DPDK"),
            ("clock_gettime(CLOCK_MONOTONIC, &now);", "a.cc:1: protocol code uses a clock"),
            ("auto now = time(nullptr);", "a.cc:1: protocol code uses a clock"),
            ('#include "lib/base/timer.h"', "clock::now, through lib/nic/a.cc:1"),
            ("std::random_device seed;", "a.cc:1: protocol code uses ambient randomness"),
            ("int n = std::rand();", "a.cc:1: protocol code uses ambient randomness"),
        ]:
            self.assert_refuses("lib/nic/a.cc", text, complaint)

    def test_refuses_a_list_that_marks_no_protocol_code(self) -> None:
        unmarked = SOUND["meson.build"].replace("# Protocol", "# Other")
        self.assert_refuses("meson.build", unmarked, "no paragraph of folders")


if __name__ == "__main__":
    unittest.main()
