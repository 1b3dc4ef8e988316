"""What the benchmarks do as a user would, through the public API."""

import json
import time
from typing import Any

from support import Stack, wait_until

# A real program, newly started.
COMMAND = ["/bin/echo", "hi"]


class Session:
    """One connection that is kept open, as an SDK's is. Use it in a `with` block."""

    def __init__(self, stack: Stack) -> None:
        self.connection = stack.http.connect()
        self.headers = {"Authorization": f"Bearer {stack.key}"}
        self.get("/v1/projects/default")

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def call(self, method: str, path: str, body: bytes | None) -> Any:
        self.connection.request(method, path, body, self.headers)
        response = self.connection.getresponse()
        text = response.read()
        assert response.status < 300, text
        return json.loads(text)

    def get(self, path: str) -> Any:
        return self.call("GET", path, None)

    def post(self, path: str, body: object) -> Any:
        return self.call("POST", path, json.dumps(body).encode())


def create(stack: Stack, **body: object) -> str:
    return str(stack.http.post("/v1/sandboxes", body).json["id"])


def delete(stack: Stack, sandbox: str) -> None:
    stack.http.delete(f"/v1/sandboxes/{sandbox}")


def first_output(stack: Stack, sandbox: str) -> float:
    """Runs COMMAND to its end, and returns perf_counter() as its output arrived."""
    with stack.http.events(f"/v1/sandboxes/{sandbox}/commands", {"argv": COMMAND}) as events:
        arrivals = [time.perf_counter() for event in events if event.event == "stdout"]
    return arrivals[0]


def create_to_first_output(stack: Stack, **body: object) -> float:
    started = time.perf_counter()
    sandbox = create(stack, **body)
    elapsed = first_output(stack, sandbox) - started
    delete(stack, sandbox)
    return elapsed * 1000


def settle() -> None:
    """Lets the kernel finish tearing down the last trial, so that the next does not pay for it."""
    time.sleep(0.25)


def await_full_pool(stack: Stack, size: int) -> None:
    wait_until(lambda: stack.http.get("/v1/nodes").json["nodes"][0]["warm"] >= size, "the pool")
