"""Commands and terminals through the SDK."""

import asyncio
import secrets

import pytest

from support import wait_until

PATIENT = {"timeout": 300}


def count(box, command_line):
    return box.commands.run("ps -eo args").stdout.splitlines().count(command_line)


def read_until(handle, text):
    """A handle's output of any kind, up to the piece that completes `text`."""
    seen = ""
    for stdout, stderr, pty in handle:
        seen += stdout or stderr or pty.decode(errors="replace")
        if text in seen:
            return seen
    raise AssertionError(f"{text!r} is not in {seen!r}")


def test_a_command_gives_its_output_to_the_result_and_to_callbacks(shared_box):
    out, err = [], []
    result = shared_box.commands.run(
        "whoami; pwd; cat; echo oops >&2", on_stdout=out.append, on_stderr=err.append
    )
    assert (result.stdout, result.stderr, result.exit_code) == ("user\n/home/user\n", "oops\n", 0)
    assert not result.error
    assert ("".join(out), "".join(err)) == (result.stdout, result.stderr)


@pytest.mark.parametrize(
    ("script", "code", "error"),
    [("exit 3", 3, "exit status 3"), ("kill $$", -1, "signal: terminated")],
)
def test_a_failure_raises_with_the_code(e2b, shared_box, script, code, error):
    with pytest.raises(e2b.CommandExitException) as raised:
        shared_box.commands.run(f"echo before; {script}")
    assert (raised.value.exit_code, raised.value.error) == (code, error)
    assert raised.value.stdout == "before\n"


def test_user_and_folder(e2b, shared_box):
    run = shared_box.commands.run
    shared_box.files.make_dir("work")
    assert run("whoami; pwd", user="root").stdout == "root\n/root\n"
    assert [run("pwd", cwd=cwd).stdout for cwd in ("work", "~", "/tmp")] == [
        *("/home/user/work\n", "/home/user\n", "/tmp\n")
    ]
    with pytest.raises(e2b.InvalidArgumentException, match="/absent"):
        run("true", cwd="/absent")
    with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
        run("true", user="nobody-here")


def test_variables_outlast_the_login_profile_and_a_command_s_own_win(create):
    box = create(envs={"A": "1", "B": "it's\n2", "PATH": "/opt/x:/usr/bin"})
    assert box.commands.run('echo "$A $B $PATH"').stdout == "1 it's\n2 /opt/x:/usr/bin\n"
    assert box.commands.run("echo $A $PATH", envs={"A": "3", "PATH": "/bin"}).stdout == "3 /bin\n"


def test_no_character_is_cut_and_other_bytes_still_arrive(shared_box):
    script = r"printf '\342\202'; sleep 0.2; printf '\254'; yes € | head -100000 | tr -d '\n'"
    assert shared_box.commands.run(script, **PATIENT).stdout == "€" * 100_001
    assert shared_box.commands.run(r"printf 'a\377b\342'").stdout == "a\ufffdb\ufffd"


def test_a_command_lasts_while_its_children_hold_its_output(e2b, shared_box):
    script = "(while kill -0 $$; do sleep 0.1; done 2>&-; echo late) &"
    assert shared_box.commands.run(script).stdout == "late\n"
    held = shared_box.commands.run("sleep 904 & echo on", background=True, **PATIENT)
    wait_until(lambda: count(shared_box, "sleep 904"), "the child")
    assert held.kill()
    assert held.wait().stdout == "on\n"
    assert count(shared_box, "sleep 904") == 0


def test_input_list_and_reconnect(e2b, shared_box):
    commands = shared_box.commands
    first = commands.run("head -2", background=True, stdin=True, envs={"K": "a=b"}, **PATIENT)
    [listed] = [each for each in commands.list() if each.pid == first.pid]
    assert (listed.cmd, listed.args) == ("/bin/bash", ["-l", "-c", "head -2"])
    assert (listed.envs, listed.cwd) == ({"K": "a=b"}, "/home/user")
    commands.send_stdin(first.pid, "one\n")
    first.disconnect()
    second = commands.connect(first.pid, **PATIENT)
    commands.send_stdin(first.pid, "two\n")
    assert second.wait().stdout == "one\ntwo\n"

    assert first.pid not in [each.pid for each in commands.list()]
    assert not commands.kill(first.pid)
    with pytest.raises(e2b.NotFoundException):
        commands.send_stdin(first.pid, "three\n")
    with pytest.raises(e2b.NotFoundException):
        commands.connect(999_999)


def test_a_reconnect_gets_only_new_output(shared_box):
    first = shared_box.commands.run(
        "echo old; read; echo new", background=True, stdin=True, **PATIENT
    )
    read_until(first, "old")
    second = shared_box.commands.connect(first.pid, **PATIENT)
    shared_box.commands.send_stdin(first.pid, "\n")
    assert second.wait().stdout == "new\n"


@pytest.mark.newest_sdk
def test_input_can_be_large_streamed_and_closed(e2b, shared_box):
    counting = shared_box.commands.run("wc -c", background=True, stdin=True, **PATIENT)
    counting.send_stdin(b"\xff" * (2 << 20))
    shared_box.commands.stream_input(counting.pid, ["ab", b"c", b"d" * 100_000])
    counting.close_stdin()
    assert int(counting.wait().stdout) == (2 << 20) + 100_003
    with pytest.raises(e2b.NotFoundException):
        shared_box.commands.stream_input(counting.pid, ["more"])


def test_a_kill_and_a_timeout_end_the_children_too(e2b, stack, shared_box):
    commands = shared_box.commands
    killed = commands.run("sleep 901 & sleep 901 & wait", background=True, **PATIENT)
    wait_until(lambda: count(shared_box, "sleep 901") == 2, "the children")
    assert killed.kill()
    with pytest.raises(e2b.CommandExitException) as raised:
        killed.wait()
    assert raised.value.exit_code == -1
    assert count(shared_box, "sleep 901") == 0

    with pytest.raises(e2b.TimeoutException):
        commands.run("sleep 902 & sleep 902 & sleep 1; echo; wait", timeout=3)
    wait_until(lambda: count(shared_box, "sleep 902") == 0, "the timeout")


def test_a_command_whose_client_left_runs_until_its_timeout(e2b, stack, shared_box):
    commands = shared_box.commands
    handles = [commands.run("sleep 903", background=True, timeout=limit) for limit in (0, 10)]
    for handle in handles:
        handle.disconnect()
    lasting, brief = (handle.pid for handle in handles)
    record = f"/v1/sandboxes/{shared_box.sandbox_id}/processes/{brief}"
    assert wait_until(lambda: stack.http.get(record).json.get("exit"))["timed_out"]
    with pytest.raises(e2b.NotFoundException):
        commands.connect(brief)
    assert commands.connect(lasting).kill()


def test_a_terminal(e2b, shared_box):
    pty = shared_box.pty
    first = pty.create(e2b.PtySize(rows=30, cols=100), envs={"FOO": "bar"}, **PATIENT)
    pty.send_stdin(first.pid, b"echo $FOO $(stty size)\n")
    read_until(first, "bar 30 100")
    first.disconnect()
    second = pty.connect(first.pid, **PATIENT)
    pty.resize(first.pid, e2b.PtySize(rows=40, cols=120))
    pty.send_stdin(first.pid, b"stty size; exit\n")
    shown = []
    assert second.wait(on_pty=shown.append).exit_code == 0
    assert b"40 120" in b"".join(shown)
    assert not pty.kill(first.pid)
    assert pty.kill(pty.create(e2b.PtySize(rows=24, cols=80)).pid)


def test_async_commands_and_terminals(e2b, shared_box, run_async):
    async def scenario():
        box = await e2b.AsyncSandbox.connect(shared_box.sandbox_id)
        results = await asyncio.gather(*(box.commands.run(f"echo {n}") for n in range(4)))
        assert [result.stdout for result in results] == [f"{n}\n" for n in range(4)]

        reader = await box.commands.run("head -1", background=True, stdin=True, **PATIENT)
        await box.commands.send_stdin(reader.pid, "in\n")
        assert (await reader.wait()).stdout == "in\n"

        shown = []
        terminal = await box.pty.create(e2b.PtySize(rows=24, cols=80), shown.append, **PATIENT)
        await box.pty.send_stdin(terminal.pid, b"echo $((6 * 7)); exit\n")
        await terminal.wait()
        assert b"42" in b"".join(shown)

    run_async(scenario())


def test_git_helpers(shared_box):
    git, root = shared_box.git, f"/home/user/{secrets.token_hex(4)}"
    git.init(f"{root}/origin", initial_branch="main")
    shared_box.files.write(f"{root}/origin/a b.txt", "one")
    assert git.status(f"{root}/origin").has_untracked
    git.add(f"{root}/origin")
    git.commit(f"{root}/origin", "it's the first", author_name="A", author_email="a@example.com")
    git.clone(f"{root}/origin", f"{root}/copy")
    git.create_branch(f"{root}/copy", "topic")
    assert git.branches(f"{root}/copy").current_branch == "topic"
    assert shared_box.files.read(f"{root}/copy/a b.txt") == "one"


def test_a_pause_keeps_commands_and_a_kill_ends_their_streams(e2b, box):
    echo = box.commands.run("cat", background=True, stdin=True, timeout=0)  # and never read
    assert box.is_running()
    for round in range(2):
        box.pause()
        assert not box.is_running()
        for call, argument in (
            (box.commands.kill, 1),
            (box.commands.run, "id"),
            (box.files.read, "f"),
        ):
            with pytest.raises(e2b.TimeoutException, match="sandbox was not found"):
                call(argument)
        assert box.get_info().state == "paused"
        box = e2b.Sandbox.connect(box.sandbox_id)
        assert [each.pid for each in box.commands.list()] == [echo.pid]
        reader = box.commands.connect(echo.pid, **PATIENT)
        box.commands.send_stdin(echo.pid, "x" * 65536 + f"end {round}")
        read_until(reader, f"end {round}")

    waiting = box.commands.connect(echo.pid, **PATIENT)
    box.kill()
    with pytest.raises(e2b.TimeoutException, match="was killed or reached its end of life"):
        waiting.wait()
    assert not box.is_running()
    with pytest.raises(e2b.TimeoutException):
        box.files.exists("f")


@pytest.mark.newest_sdk
def test_a_pause_ends_a_stream_and_a_health_check_wakes_nothing(e2b, create):
    box = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    waiting = box.commands.run("sleep 900", background=True, timeout=0)
    box.pause()
    with pytest.raises(e2b.TimeoutException):
        waiting.wait()
    assert not box.is_running()
    assert box.get_info().state == "paused"
    assert [each.pid for each in box.commands.list()] == [waiting.pid]
    assert box.is_running()
