"""The kernel's environment variables, which it was started too early to inherit."""

import os
from pathlib import Path

ENVIRONMENT_FILE = Path("/run/berth/environment")


def read_sandbox_variables() -> dict[str, str]:
    try:
        entries = os.fsdecode(ENVIRONMENT_FILE.read_bytes()).split("\0")
    except OSError:
        return {}
    return {name: value for name, _, value in (each.partition("=") for each in entries) if name}


class Environment:
    """The sandbox's variables for good, and over them a cell's own while it runs."""

    def __init__(self) -> None:
        self.adopted: dict[str, str] = {}
        self.hidden: dict[str, str | None] = {}

    def enter_cell(self, own: dict[str, str]) -> None:
        self.leave_cell()  # an interruption may have skipped it
        # Only what has changed, so that a value which earlier code set stays.
        present = read_sandbox_variables()
        os.environ.update(present.items() - self.adopted.items())
        self.adopted = present
        self.hidden = {name: os.environ.get(name) for name in own}
        os.environ.update(own)

    def leave_cell(self) -> None:
        while self.hidden:
            name, value = self.hidden.popitem()
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
