"""Commands across pause, suspend, checkpoint and rollback."""

import os

import pytest

from commands.processes import Processes, read_stdout
from support import wait_until

STOPS = ["pause", "suspend"]


def stop_and_wake(sandbox, verb):
    sandbox.client.berth(verb, sandbox)
    sandbox.client.berth("wake", sandbox)


@pytest.mark.parametrize("verb", STOPS)
def test_killed_children_do_not_come_back(sandbox, verb):
    processes = Processes(sandbox)
    pid = processes.detach("sleep 901 & sleep 901 & wait")
    wait_until(lambda: processes.count("sleep 901") == 2)
    processes.act(pid, "kill")
    stop_and_wake(sandbox, verb)
    assert processes.count("sleep 901") == 0


@pytest.mark.parametrize(("verb", "rounds"), [("pause", 12), ("suspend", 3)])
def test_a_dead_reader_kept_across_stops_silences_no_one(stack, sandbox, verb, rounds):
    processes = Processes(sandbox)
    pid = processes.detach("cat", open_stdin=True)
    service = stack.grpc("api").ProcessService
    last_id = ""
    with processes.events(pid):
        for _ in range(rounds):
            stop_and_wake(sandbox, verb)
            reader = processes.attach(pid, last_event_id=last_id)
            data, echo = os.urandom(64 << 10), b""
            service.WriteStdin(sandbox_id=sandbox.id, pid=pid, data=data)
            while len(echo) < len(data):
                event = next(reader)
                echo, last_id = echo + event.stdout, event.id
            reader.cancel()
            assert echo == data


def test_a_server_is_listed_and_killable_after_an_idle_suspend(stack, sandboxes):
    sandbox = sandboxes.create()
    processes = Processes(sandbox)
    pid = processes.detach("exec python3 -u -m http.server 8123", timeout_ms=0)
    processes.wait_output(pid, b"Serving HTTP")
    stack.berth("set", sandbox, "--idle", "2s")
    wait_until(lambda: sandbox.state == "suspended")

    listed = stack.http.get(f"{sandbox.path}/processes").json["processes"]
    assert [(process["pid"], process["state"]) for process in listed] == [(pid, "running")]
    connect = ["bash", "-c", ": < /dev/tcp/127.0.0.1/8123"]
    sandbox.exec(*connect)
    processes.act(pid, "kill")
    assert "refused" in sandbox.exec(*connect, check=False).err


def test_a_checkpoint_breaks_no_call(stack, sandbox):
    processes = Processes(sandbox)
    pid = processes.detach("cat", open_stdin=True)
    reader = processes.attach(pid)
    stack.berth("checkpoint", sandbox)
    processes.act(pid, "stdin", data="after", close=True)
    assert [event.WhichOneof("event") for event in reader] == ["stdout", "exit"]


def test_a_reader_is_told_of_a_rollback(stack, sandbox):
    processes = Processes(sandbox)
    pid = processes.detach("cat", stdin="shared ", open_stdin=True)
    processes.wait_output(pid, b"shared")
    checkpoint = stack.berth("checkpoint", sandbox).out
    processes.act(pid, "stdin", data="undone")
    processes.wait_output(pid, b"undone")
    *_, last = processes.attach(pid, no_follow=True)

    stack.berth("rollback", sandbox, checkpoint)
    processes.act(pid, "stdin", data="another way", close=True)
    reader = processes.attach(pid, last_event_id=last.id)
    assert next(reader).gap.rewound
    assert read_stdout(reader, 11) == b"another way"
