"""Forks a sandbox to try three fixes for one bug at once, each in a copy of its own.

eval "$(sudo berth env)"
python try_three_fixes.py
"""

from concurrent.futures import ThreadPoolExecutor

from e2b import CommandExitException, Sandbox

MODULE = """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
"""
CHECK = """\
from stats import median
assert median([3, 1, 2]) == 2, "wrong for an odd count"
assert median([4, 1, 3, 2]) == 2.5, "wrong for an even count"
"""
FIXES = [
    "ordered[middle - 1]",
    "(ordered[middle - 1] + ordered[middle]) / 2",
    "(ordered[~middle] + ordered[middle]) / 2",
]


def check(sandbox: Sandbox) -> str:
    try:
        sandbox.commands.run("python3 -B check.py", timeout=300)
    except CommandExitException as failure:
        return str(failure.stderr.splitlines()[-1])
    return "passes"


def attempt(copy: Sandbox | Exception, fix: str) -> str:
    if isinstance(copy, Exception):
        raise copy
    with copy:
        copy.files.write("stats.py", MODULE.replace("ordered[middle]", fix))
        return f"{fix}: {check(copy)}"


with Sandbox.create(timeout=900) as sandbox, ThreadPoolExecutor() as pool:
    sandbox.files.write("stats.py", MODULE)
    sandbox.files.write("check.py", CHECK)
    copies = sandbox.fork(count=len(FIXES), timeout=900)
    print(*pool.map(attempt, copies, FIXES), sep="\n")
    print("the original:", check(sandbox))
