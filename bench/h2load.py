"""Reading what h2load reports."""

import re

from figure import number


def requests_a_second(report: str, count: int) -> float:
    """Each of the `count` requests must have succeeded."""
    assert number(r"(\d+) 2xx", report) == count, report
    scale = 1000 if re.search(r"finished in [\d.]+ms", report) else 1
    return count * scale / number(r"finished in ([\d.]+)", report)
