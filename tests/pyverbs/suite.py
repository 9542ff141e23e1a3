"""Runs rdma-core's own tests, from Debian's python3-pyverbs, and prints the counts as JSON.

    spraynic run -- /usr/bin/python3 suite.py [PATTERN]

Tests whose names match the regular expression PATTERN are left out.
"""

import gzip
import importlib
import json
import pathlib
import re
import sys
import tempfile
import unittest

PACKAGED = pathlib.Path("/usr/share/doc/rdma-core/tests")


def unpack(package):
    package.mkdir()
    for path in PACKAGED.glob("*.py"):
        (package / path.name).write_bytes(path.read_bytes())
    for path in PACKAGED.glob("*.py.gz"):
        (package / path.stem).write_bytes(gzip.decompress(path.read_bytes()))


def cases(suite):
    for entry in suite:
        yield from cases(entry) if isinstance(entry, unittest.TestSuite) else [entry]


def load(directory):
    sys.path[:0] = [directory, f"{directory}/tests"]
    package = importlib.import_module("tests")
    package.parser.parse_args()
    return list(cases(unittest.defaultTestLoader.loadTestsFromModule(package)))


class Result(unittest.TextTestResult):
    passed = 0

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed += 1


def main():
    unwanted = sys.argv.pop() if len(sys.argv) > 1 else None
    with tempfile.TemporaryDirectory() as directory:
        unpack(pathlib.Path(directory) / "tests")
        found = load(directory)
        chosen = [case for case in found if not (unwanted and re.search(unwanted, case.id()))]
        left_out = len(found) - len(chosen)
        # The suite lets go of each test as it ends, and so of its RDMA objects.
        suite = unittest.TestSuite(chosen)
        del found, chosen
        result = unittest.TextTestRunner(verbosity=2, resultclass=Result).run(suite)
    counts = {
        "passed": result.passed,
        "failed": len(result.failures) + len(result.errors),
        "skipped": len(result.skipped),
        "left_out": left_out,
    }
    print(json.dumps(counts))
    return 0 if result.wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main())
