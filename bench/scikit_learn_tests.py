"""Run the installed scikit-learn's own neighbours tests with nearvote's names in place of its own.

python bench/scikit_learn_tests.py [pytest options]

It lists the failures by test and cause, and exits 1 if fewer than 90% pass.
"""

import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn.neighbors

import nearvote.neighbors

TARGET = 0.9


class Tally:
    """A tally is a pytest plugin that counts outcomes, and failures by test and cause."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.failures: Counter[tuple[str, str]] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.outcomes[report.outcome] += 1
        if report.failed:
            cause = report.longrepr.reprcrash.message.splitlines()[0]
            self.failures[report.location[2].partition("[")[0], cause[:120]] += 1


def main(options: list[str]) -> int:
    for name in nearvote.neighbors.__all__:
        setattr(sklearn.neighbors, name, getattr(nearvote.neighbors, name))
    package = Path(sklearn.__file__).parent
    tests = package / "neighbors/tests/test_neighbors.py"
    tally = Tally()
    quiet = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    pytest.main([str(tests), f"--rootdir={package}", *quiet, *options], plugins=[tally])

    for (test, cause), count in tally.failures.most_common():
        print(f"{count:4}  {test}: {cause}")
    passed, failed = tally.outcomes["passed"], tally.outcomes["failed"]
    share = passed / max(passed + failed, 1)
    print(f"scikit-learn {sklearn.__version__}: {passed} of {passed + failed} pass ({share:.1%}).")
    return int(share < TARGET)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
