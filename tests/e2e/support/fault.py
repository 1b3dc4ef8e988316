"""The tests' end of lib/fault."""

from support.wait import wait_until


class Fault:
    """An armed fault point. Leaving its `with` block disarms or releases it."""

    def __init__(self, folder, name, action):
        self.armed = folder / name
        self.held = folder / f"{name}.held"
        draft = folder / f"{name}.new"
        draft.write_text(action)
        draft.rename(self.armed)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()

    @property
    def reached(self):
        return not self.armed.exists()

    def wait(self):
        wait_until(lambda: self.reached, f"a service to reach {self.armed.name}")

    def release(self):
        self.armed.unlink(missing_ok=True)
        self.held.unlink(missing_ok=True)
