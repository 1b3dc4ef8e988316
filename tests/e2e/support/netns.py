"""Network namespaces with no route out, for a stack and the servers that it talks to."""

import contextlib
import ctypes
import os
import secrets
from concurrent.futures import ThreadPoolExecutor

from support.command import run

CLONE_NEWNET = 0x40000000


class Namespace:
    """A new namespace with only its loopback device. Use it in a `with` block.

    With the `name` of one that is there already, it is that one.
    """

    def __init__(self, name=None):
        self.name = name or f"berth-test-{secrets.token_hex(4)}"
        self.path = f"/run/netns/{self.name}"
        # Not `ip netns exec`, which would hide a stack's mounts in a mount namespace.
        self.prefix = ["nsenter", f"--net={self.path}"]
        if not os.path.exists(self.path):
            run("ip", "netns", "add", self.name)
        self.run("ip", "link", "set", "lo", "up")

    @classmethod
    def at(cls, path):
        """One that exists, such as a sandbox's, to `run` and `call` in."""
        found = cls.__new__(cls)
        found.path, found.prefix = path, ["nsenter", f"--net={path}"]
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        run("ip", "netns", "delete", self.name)

    def run(self, *argv, **options):
        return run(*self.prefix, *argv, **options)

    def call(self, function, *args, **keywords):
        """Calls `function` on a thread inside. Sockets and threads that it makes stay inside."""

        def work():
            with self.entered():
                return function(*args, **keywords)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()

    def entered(self):
        return inside(self.path)


@contextlib.contextmanager
def inside(path):
    """Moves this thread into a namespace for a block, and so all that it starts meanwhile."""
    with open("/proc/thread-self/ns/net") as outside, open(path) as wanted:
        _join(wanted)
        try:
            yield
        finally:
            _join(outside)


def _join(handle):
    if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
