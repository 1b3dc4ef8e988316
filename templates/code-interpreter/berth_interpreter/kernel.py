"""One IPython kernel's process, and Jupyter's protocol to it."""

import contextlib
import math
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any, Protocol

import zmq
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session

from berth_interpreter.outputs import Line, line_for

# The debugger, which no call can reach, would take a third of a kernel's time to start.
LAUNCH = """
import sys
del sys.path[0]  # or a user's file could stand in for one of IPython's modules
sys.modules["debugpy"] = None
from ipykernel.kernelapp import launch_new_instance
del sys.modules["debugpy"]
launch_new_instance()
"""
OPTIONS = (
    "--IPKernelApp.extensions=berth_interpreter.extension",
    "--HistoryManager.enabled=False",
    "--InteractiveShell.colors=NoColor",
)
LOOK_MS = 500
INTERRUPT_AGAIN_SECONDS = 5


class KernelDied(Exception):
    pass


class Reader(Protocol):
    """Whoever waits for a cell's output."""

    def write(self, line: Line) -> None: ...

    def has_left(self) -> bool: ...


class Kernel:
    """Use it from one thread at a time, but for kill()."""

    def __init__(self, cwd: str) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="kernel-", dir="/run")
        key = secrets.token_hex().encode()
        sockets = f"{self.folder.name}/socket"
        path, ports = write_connection_file(
            f"{self.folder.name}/connection.json", ip=sockets, transport="ipc", key=key
        )
        self.process = subprocess.Popen(
            [sys.executable, "-c", LAUNCH, "-f", path, *OPTIONS],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.session = Session(key=key)
        self.requests = zmq.Context.instance().socket(zmq.DEALER)
        self.outputs = zmq.Context.instance().socket(zmq.SUB)
        self.outputs.subscribe(b"")
        self.outputs.set_hwm(0)  # at a limit, output would be dropped
        self.requests.connect(f"ipc://{sockets}-{ports['shell_port']}")
        self.outputs.connect(f"ipc://{sockets}-{ports['iopub_port']}")
        self.is_heard = False

    def check_alive(self) -> None:
        if (status := self.process.poll()) is not None:
            hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
            raise KernelDied(f"the kernel ended with status {status}{hint}; its variables are lost")

    def receive(self) -> dict[str, Any] | None:
        """The next output, or None after a moment with none."""
        while self.requests.poll(0):
            self.requests.recv_multipart()  # a reply says nothing that the outputs do not
        if self.outputs.poll(LOOK_MS):
            message: dict[str, Any] = self.session.recv(self.outputs)[1]
            return message
        self.check_alive()
        return None

    def await_start(self) -> None:
        """Output is lost until the subscription has reached the kernel."""
        while not self.is_heard:
            self.session.send(self.requests, "kernel_info_request", {})
            while not self.requests.poll(LOOK_MS):
                self.check_alive()
            self.is_heard = self.receive() is not None

    def execute(self, code: str, reader: Reader, metadata: dict[str, Any], counts: bool) -> None:
        """Returns once the cell has ended. It is interrupted if its reader leaves."""
        self.await_start()
        cell = {
            "code": code,
            "silent": False,
            "store_history": counts,
            "allow_stdin": False,
            "stop_on_error": False,
        }
        request = self.session.send(self.requests, "execute_request", cell, metadata=metadata)
        interrupt_at = math.inf  # a kernel ignores the signal until the cell has begun
        while True:
            message = self.receive()
            if message and message["parent_header"].get("msg_id") == request["msg_id"]:
                if message["content"].get("execution_state") == "idle":
                    return
                if message["msg_type"] == "execute_input":
                    interrupt_at = 0
                if line := line_for(message["msg_type"], message["content"]):
                    reader.write(line)
            if time.monotonic() >= interrupt_at and reader.has_left():
                self.signal(signal.SIGINT)
                interrupt_at = time.monotonic() + INTERRUPT_AGAIN_SECONDS

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.process.wait()
        self.requests.close(linger=0)
        self.outputs.close(linger=0)
        self.folder.cleanup()
