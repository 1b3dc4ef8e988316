"""`run`, `exec`, `logs`, `ps` and `kill`: the CLI standing in for a command."""

import fcntl
import os
import random
import select
import signal
import termios
import uuid

import pytest

from cli.relay import Relay
from support import wait_until

PATIENCE = 120


def start(stack, *words, script, **options):
    """Returns the CLI's process, once its script has printed "ready"."""
    process = stack.spawn(*words, "--", "sh", "-c", script, bufsize=0, **options)
    assert process.stdout.readline() == b"ready\n"
    return process


def finish(process, input=None):
    out, err = process.communicate(input, timeout=PATIENCE)
    return process.returncode, out, err


class Marked:
    """Flags for `berth run`, by which its sandbox can be found."""

    def __init__(self, stack):
        self.stack = stack
        self.flags = ("--label", f"test={uuid.uuid4()}")

    def exists(self):
        return bool(self.stack.berth("ls", "--json", *self.flags).json)


@pytest.fixture
def marked(stack):
    return Marked(stack)


def test_run_passes_everything_on_and_deletes(stack, marked):
    script = 'cat; echo "$A $PWD $(id -un)" >&2; exit 7'
    flags = (*marked.flags, "--env", "A=1", "--cwd", "/tmp", "--user", "user")
    result = stack.berth("run", *flags, "--", "sh", "-c", script, input=b"\0\xff", check=False)
    assert (result.code, result.stdout, result.stderr) == (7, b"\0\xff", b"1 /tmp user\n")
    assert not marked.exists()


def test_run_deletes_after_ctrl_c(stack, marked):
    process = start(stack, "run", *marked.flags, script="echo ready; exec sleep 900")
    assert marked.exists()
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 130
    assert not marked.exists()


def test_run_deletes_after_its_pipe_closes(stack, marked):
    with start(stack, "run", *marked.flags, script="yes ready") as process:
        process.stdout.close()
        assert process.wait(PATIENCE) == 141
        assert process.stderr.read() == b""
    assert not marked.exists()


def test_run_deletes_even_if_it_is_killed(stack, marked):
    process = start(stack, "run", *marked.flags, script="echo ready; exec sleep 900")
    process.kill()
    finish(process)
    wait_until(lambda: not marked.exists(), "the sandbox to be deleted")


def test_run_deletes_though_the_reply_to_its_create_is_lost(stack, marked):
    with Relay(stack.url, cut_after=1, spare=b"respond-async") as relay:
        env = {"BERTH_URL": relay.url, "BERTH_RETRY_TIME": "100ms"}
        result = stack.berth("run", *marked.flags, "true", env=env, check=False)
        assert (result.code, "lost the API" in result.err) == (125, True)
        wait_until(lambda: not marked.exists(), "the sandbox to be deleted")


def test_large_binary_input_comes_back_exactly(stack, shared_sandbox):
    keys = "SELECT count(*) FROM berth_api.idempotency_keys"
    before = int(stack.psql(keys)[0][0])
    data = random.Random(1).randbytes(3 << 20) + bytes([1]) * (1 << 20)
    assert shared_sandbox.exec("cat", input=data).stdout == data
    assert int(stack.psql(keys)[0][0]) <= before + 1  # the command's, and none for its input


def test_input_streams_and_need_not_end(stack, shared_sandbox):
    script = "echo ready; read a; echo $a; read b; exit $b"
    with start(stack, "exec", shared_sandbox, script=script) as process:
        process.stdin.write(b"one\n")
        assert process.stdout.readline() == b"one\n"
        process.stdin.write(b"3\n")
        assert process.wait(PATIENCE) == 3


def test_input_that_is_not_wanted_is_no_failure(shared_sandbox):
    result = shared_sandbox.exec("head", "-c", "2", input=b"ab" * (1 << 20))
    assert (result.stdout, result.stderr) == (b"ab", b"")


def test_words_after_the_command_are_its_own(stack, shared_sandbox):
    result = stack.berth(
        "exec", "-e", "A=1", shared_sandbox, "printf", "%s|", "--help", b"\xff", ""
    )
    assert result.stdout == b"--help|\xff||"


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["absent-program"], 127, "absent-program"),
        (["sh", "-c", "kill -TERM $$"], 143, ""),
        (["--timeout", "200ms", "sleep", "900"], 137, "timed out"),
        (["--cwd", "/absent", "true"], 125, "/absent"),
    ],
)
def test_exit_statuses(stack, shared_sandbox, words, code, message):
    result = stack.berth("exec", shared_sandbox, *words, check=False)
    assert result.code == code
    assert message in result.err


def test_a_signal_reaches_the_command(stack, shared_sandbox):
    script = "trap 'echo caught; exit 9' TERM; echo ready; sleep 900 & wait"
    process = start(stack, "exec", shared_sandbox, script=script)
    process.terminate()
    assert finish(process)[:2] == (9, b"caught\n")


def test_insisting_kills_a_command_that_ignores_ctrl_c(stack, shared_sandbox):
    process = start(stack, "exec", shared_sandbox, script="trap '' INT; echo ready; sleep 901")

    def press():
        process.send_signal(signal.SIGINT)
        return process.poll() is not None

    wait_until(press, "the CLI to end")
    assert finish(process)[0] in (130, 137)
    assert "901" not in shared_sandbox.sh("cat /proc/[0-9]*/cmdline 2>/dev/null; true")


def test_a_signal_ends_it_though_nobody_reads(stack, shared_sandbox):
    with start(stack, "exec", shared_sandbox, script="exec yes ready") as process:
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 1 << 16)
        with open(f"/proc/{process.pid}/fd/1", "wb") as pipe:
            wait_until(lambda: not select.select([], [pipe], [], 0)[1], "the pipe to fill")
        process.terminate()
        assert process.wait(PATIENCE) == 143


def test_lost_connections_lose_and_repeat_nothing(shared_sandbox, stack):
    data = random.Random(2).randbytes(2 << 20)
    with Relay(stack.url, cut_after=700_000) as relay:
        result = shared_sandbox.exec("cat", input=data, env={"BERTH_URL": relay.url})
    assert relay.cuts >= 4
    assert result.stdout == data


def test_a_command_outlasts_restarts_and_a_suspend(stack, shared_sandbox):
    process = start(stack, "exec", shared_sandbox, script="echo ready; cat; exit 5")
    for service in ("api", "vm"):
        stack.kill(service, wait=False)
        process.stdin.write(b"one\n")
        assert process.stdout.readline() == b"one\n"
    stack.wait_ready()
    stack.berth("suspend", shared_sandbox)
    stack.berth("wake", shared_sandbox)
    assert finish(process, b"two\n") == (5, b"two\n", b"")


def read_until(terminal, expected):
    seen = b""
    while expected not in seen:
        assert select.select([terminal], [], [], PATIENCE)[0], f"no {expected} in {seen}"
        seen += os.read(terminal, 4096)


def test_a_terminal_is_raw_resized_and_restored(stack, shared_sandbox):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (31, 101))
    before = termios.tcgetattr(theirs)
    script = "trap 'stty size' WINCH; trap 'exit 4' INT; stty size; while :; do sleep 0.1; done"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = stack.spawn("exec", "--tty", shared_sandbox, "bash", "-c", script, **streams)
    try:
        read_until(ours, b"31 101\r\n")
        assert not termios.tcgetattr(theirs)[3] & (termios.ICANON | termios.ECHO | termios.ISIG)
        termios.tcsetwinsize(ours, (40, 120))
        process.send_signal(signal.SIGWINCH)
        read_until(ours, b"40 120\r\n")
        os.write(ours, b"\x03")
        assert process.wait(PATIENCE) == 4
        assert termios.tcgetattr(theirs) == before
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_a_silent_terminal_on_input_holds_nothing_up(stack, shared_sandbox):
    ours, theirs = os.openpty()
    with open(ours, "wb"), open(theirs, "rb") as terminal:
        process = stack.spawn("exec", shared_sandbox, "echo", "done", stdin=terminal)
        assert finish(process) == (0, b"done\n", b"")


def test_detach_logs_ps_and_kill(stack, shared_sandbox):
    script = "echo out; echo err >&2; sleep 900 #\x1b[2J"
    pid = shared_sandbox.exec("sh", "-c", script, flags=["--detach"]).out
    wait_until(lambda: stack.berth("logs", shared_sandbox, pid).err == "err", "its output")
    follower = stack.spawn("logs", shared_sandbox, pid, "--follow")

    table = stack.berth("ps", shared_sandbox).out
    row = next(line for line in table.splitlines() if line.startswith(f"{pid} "))
    assert row.split()[1] == "running"
    assert row.endswith("sleep 900 #\\x1b[2J")

    assert stack.berth("kill", shared_sandbox, pid).out == ""
    assert finish(follower) == (0, b"out\n", b"err\n")
    processes = {each["pid"]: each for each in stack.berth("ps", shared_sandbox, "--json").json}
    assert processes[int(pid)]["exit"]["code"] == 137


def test_kill_sends_the_signal_asked_for(stack, shared_sandbox):
    pid = shared_sandbox.exec("sleep", "900", flags=["-d"]).out
    stack.berth("kill", "--signal", "hup", shared_sandbox, pid)
    last = stack.berth("logs", "--json", "-f", shared_sandbox, pid).out.splitlines()[-1]
    assert '"signal":1,' in last
