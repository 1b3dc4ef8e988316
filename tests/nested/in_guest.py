"""A pytest plugin for the nested run."""

import re
from pathlib import Path

import pytest

REQUESTS = Path("/berth/requests")


def pytest_runtest_logreport(report):
    """Explains each failure as it happens, since the run is slow to end."""
    if report.failed:
        print(
            f"\n{report.longreprtext}", *(text for _, text in report.sections), sep="\n", flush=True
        )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown():
    """Keeps what the driver has asked of Firecracker, before the logs go with their homes."""
    asked = set(REQUESTS.read_text().splitlines()) if REQUESTS.exists() else set()
    for pattern in ("berth-*/vm.log", "berth-*/logs/vm.log"):
        for log in Path("/var/tmp").glob(pattern):
            asked.update(re.findall(r'asking Firecracker: (.*)"}$', log.read_text(), re.MULTILINE))
    REQUESTS.write_text("".join(f"{line}\n" for line in sorted(asked)))
