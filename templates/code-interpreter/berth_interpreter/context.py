"""Contexts: each is a kernel with a name, which runs one cell at a time."""

import os
import threading
import uuid
from http import HTTPStatus

from berth_interpreter.kernel import Kernel, KernelDied, Reader
from berth_interpreter.outputs import Line, error_line

DEFAULT_CWD = "/home/user"
DEFAULT_ID = "default"
CONTEXTS_MAX = 64

# Goes once through all that a first table and a first picture need, and leaves no name behind.
WARM_UP = """exec('''
import matplotlib.pyplot, pandas
table = pandas.DataFrame({"x": [1.0, 2.0]})
display(table)
table.plot(title="warm")
''', {})"""


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Rehearsal:
    """A reader of the warm-up, whose failure must fail the template's build."""

    def write(self, line: Line) -> None:
        if line["type"] == "error":
            raise RuntimeError(line["traceback"])

    def has_left(self) -> bool:
        return False


class Context:
    def __init__(self, id: str, cwd: str) -> None:
        self.id, self.cwd = id, cwd
        self.turn = threading.Lock()
        self.kernel = Kernel(cwd)
        self.is_fresh = True
        self.is_closed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": "python", "cwd": self.cwd}

    def replace_kernel(self) -> None:
        self.kernel.close()
        self.kernel = Kernel(self.cwd if os.path.isdir(self.cwd) else "/")
        self.is_fresh = True

    def execute(self, code: str, variables: dict[str, str], reader: Reader) -> None:
        with self.turn:
            if self.is_closed:
                reader.write(error_line("ContextRemoved", "the context was removed"))
            elif not reader.has_left():
                metadata = {"variables": variables, "reseed": self.is_fresh}
                self.is_fresh = False
                try:
                    self.kernel.execute(code, reader, metadata, counts=True)
                except KernelDied as death:
                    reader.write(error_line("KernelDied", str(death)))
                    if not self.is_closed:
                        self.replace_kernel()

    def restart(self) -> None:
        doomed = self.kernel
        doomed.kill()  # or a cell that never ends would keep its turn
        with self.turn:
            if self.kernel is doomed and not self.is_closed:
                self.replace_kernel()

    def close(self) -> None:
        self.is_closed = True
        self.kernel.kill()
        with self.turn:
            self.kernel.close()


class Contexts:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.open: dict[str, Context] = {}
        self.find(DEFAULT_ID).kernel.execute(WARM_UP, Rehearsal(), {}, counts=False)

    def create(self, cwd: str | None, id: str | None = None) -> Context:
        cwd = os.path.join(DEFAULT_CWD, cwd) if cwd else DEFAULT_CWD
        if not os.path.isdir(cwd):
            raise Refusal(HTTPStatus.BAD_REQUEST, f"there is no folder {cwd!r}")
        with self.lock:
            if len(self.open) >= CONTEXTS_MAX:
                raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"there are {CONTEXTS_MAX} contexts")
            context = Context(id or str(uuid.uuid4()), cwd)
            self.open[context.id] = context
            return context

    def find(self, id: str) -> Context:
        """The default one is made anew if it has been removed."""
        with self.lock:
            if id in self.open:
                return self.open[id]
            if id == DEFAULT_ID:
                return self.create(None, id)
        raise Refusal(HTTPStatus.NOT_FOUND, f"Context {id} not found")

    def remove(self, id: str) -> None:
        with self.lock:
            context = self.open.pop(self.find(id).id)
        context.close()

    def describe(self) -> list[dict[str, str]]:
        with self.lock:
            return [context.describe() for context in self.open.values()]
