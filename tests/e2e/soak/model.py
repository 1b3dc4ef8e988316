"""Random operations on real sandboxes, beside a model of what each must then hold."""

import contextlib
import http.client
import secrets
from dataclasses import dataclass, replace

from support import wait_until

SANDBOXES_MAX, CHECKPOINTS_MAX = 4, 3
NOTES = "/dev/shm/note", "/note"  # one in memory, and one on the disk


@dataclass(frozen=True)
class Expected:
    state: str
    notes: tuple[str, str]


class Model:
    def __init__(self, stack, draw):
        self.http, self.draw = stack.http, draw
        self.sandboxes = {}
        self.checkpoints = {}  # each one's sandbox and notes
        self.history = []

    def insist(self, method, path, body=None, *, also=()):
        """Repeats a call until it is acknowledged, as a client would while services die."""
        headers = {"Idempotency-Key": secrets.token_hex(8)}

        def acknowledged():
            with contextlib.suppress(OSError, http.client.HTTPException):
                answer = self.http.request(method, path, body, headers=headers, expect=None)
                self.history.append(f"{method} {path}: {answer.status} {answer.body[:200]}")
                if answer.status < 300 or answer.status in also:
                    return answer
                assert answer.status in (409, 503, 504), self.history[-1]
            return None

        return wait_until(acknowledged, f"{method} {path}", timeout=300).json

    def shell(self, id, line):
        result = self.insist("POST", f"/v1/sandboxes/{id}/commands", {"shell": line})
        assert result["exit_code"] == 0, result
        self.sandboxes[id] = replace(self.sandboxes[id], state="running")
        return result["stdout"]

    def create(self):
        id = self.insist("POST", "/v1/sandboxes")["id"]
        self.sandboxes[id] = Expected("running", ("", ""))
        self.write(id)

    def write(self, id):
        notes = tuple(f"{self.draw.getrandbits(64):x}" for _ in NOTES)
        self.shell(id, "; ".join(f"echo {n} >{path}" for n, path in zip(notes, NOTES, strict=True)))
        self.sandboxes[id] = Expected("running", notes)

    def read(self, id):
        assert self.insist("GET", f"/v1/sandboxes/{id}")["state"] == self.sandboxes[id].state
        found = self.shell(id, f"cat /proc/sys/kernel/hostname {' '.join(NOTES)}").split()
        assert found == [id, *self.sandboxes[id].notes]

    def change(self, id, verb, state):
        assert self.insist("POST", f"/v1/sandboxes/{id}:{verb}")["state"] == state
        self.sandboxes[id] = replace(self.sandboxes[id], state=state)

    def pause(self, id):
        if self.sandboxes[id].state != "suspended":
            self.change(id, "pause", "paused")

    def suspend(self, id):
        self.change(id, "suspend", "suspended")

    def wake(self, id):
        self.change(id, "wake", "running")

    def fork(self, id):
        (child,) = self.insist("POST", f"/v1/sandboxes/{id}:fork")["sandboxes"]
        self.sandboxes[child["id"]] = replace(self.sandboxes[id], state="running")

    def checkpoint(self, id):
        if len(self.checkpoints) == CHECKPOINTS_MAX:
            self.forget(next(iter(self.checkpoints)))
        made = self.insist("POST", f"/v1/sandboxes/{id}:checkpoint")["id"]
        self.checkpoints[made] = id, self.sandboxes[id].notes

    def forget(self, checkpoint):
        self.insist("DELETE", f"/v1/checkpoints/{checkpoint}", also=[404])
        del self.checkpoints[checkpoint]

    def rollback(self, checkpoint):
        id, notes = self.checkpoints[checkpoint]
        self.insist("POST", f"/v1/sandboxes/{id}:rollback", {"checkpoint_id": checkpoint})
        self.sandboxes[id] = Expected("running", notes)

    def create_from(self, checkpoint):
        id = self.insist("POST", "/v1/sandboxes", {"checkpoint_id": checkpoint})["id"]
        self.sandboxes[id] = Expected("running", self.checkpoints[checkpoint][1])

    def delete(self, id):
        self.read(id)
        for checkpoint in [key for key, (owner, _) in self.checkpoints.items() if owner == id]:
            self.forget(checkpoint)
        self.insist("DELETE", f"/v1/sandboxes/{id}", also=[404])
        del self.sandboxes[id]

    def step(self):
        if not self.sandboxes:
            return self.create()
        has_room = len(self.sandboxes) < SANDBOXES_MAX
        id = self.draw.choice(list(self.sandboxes))
        verbs = [self.write, self.read, self.pause, self.suspend, self.wake, self.checkpoint]
        choices = [(verb, id) for verb in (*verbs, self.read, self.delete)]
        choices += [(self.create,), (self.fork, id)] if has_room else []
        if self.checkpoints:
            checkpoint = self.draw.choice(list(self.checkpoints))
            choices += [(self.rollback, checkpoint)] + [(self.create_from, checkpoint)] * has_room
        verb, *arguments = self.draw.choice(choices)
        return verb(*arguments)

    def check_and_clear(self):
        """The api must list exactly what the model has, and each must hold what it should."""
        listed = self.insist("GET", "/v1/sandboxes")["sandboxes"]
        assert {one["id"] for one in listed} == self.sandboxes.keys()
        listed = self.insist("GET", "/v1/checkpoints")["checkpoints"]
        assert {one["id"] for one in listed} == self.checkpoints.keys()
        for id in list(self.sandboxes):
            self.delete(id)
