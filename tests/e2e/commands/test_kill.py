"""Signals, timeouts and descendants."""

from support import wait_until

# One child leaves the process group, and one its parent too.
FAMILY = "sleep {0} & setsid sleep {0} & (setsid sleep {0} &); wait"


def test_kill_reaches_every_descendant(box, processes):
    pid = processes.detach(FAMILY.format(901))
    wait_until(lambda: processes.count("sleep 901") == 3)
    box.client.berth("kill", box, pid)
    assert processes.count("sleep 901") == 0
    assert processes.get(pid)["exit"] == {
        "code": 137,
        "signal": 9,
        "timed_out": False,
        "out_of_memory": False,
    }
    box.client.berth("kill", box, pid)


def test_a_timeout_kills_them_too_and_is_recorded(processes):
    endless = processes.detach("exec sleep 900", timeout_ms=0)
    limited = processes.detach(FAMILY.format(902), timeout_ms=2000)
    assert processes.wait_exit(limited)["timed_out"]
    wait_until(lambda: processes.count("sleep 902") == 0)
    with processes.events(endless) as events:
        assert next(events).json["start"]["state"] == "running"
    processes.act(endless, "kill")


def test_a_signal_reaches_the_process_group(box, processes):
    script = "trap : TERM; sleep 903; echo child $?; exit 7"
    pid = processes.detach(script)
    wait_until(lambda: processes.count("sleep 903") == 1)
    assert "NOPE" in processes.act(pid, "signal", signal="NOPE", expect=400).error["message"]
    box.client.berth("kill", box, pid, "--signal", "sigterm")
    assert processes.wait_exit(pid)["code"] == 7
    assert processes.logs(pid) == b"child 143\n"


def test_a_command_that_leaves_a_child_returns(box, processes):
    result = processes.run("mkfifo /tmp/go; (cat /tmp/go; exec sleep 904) & echo early")
    assert result["stdout"] == "early\n"

    box.sh("echo late > /tmp/go")
    processes.wait_output(result["pid"], b"early\nlate\n")
    wait_until(lambda: processes.count("sleep 904") == 1)
    processes.act(result["pid"], "kill")
    assert processes.count("sleep 904") == 0


def test_a_child_that_never_stops_writing_does_not_hold_its_command(processes):
    result = processes.run("yes & read -r _ < <(yes); exit 4")
    assert result["exit_code"] == 4
    processes.act(result["pid"], "kill")


def test_orphans_are_reaped(box):
    orphan = box.sh("(sleep 0.1 & echo $!)")
    wait_until(lambda: box.exec("test", "-e", f"/proc/{orphan}", check=False).code == 1)


def test_leaving_does_not_end_a_command(box, processes):
    with processes.http.events(
        f"{box.path}/commands", {"shell": "cat", "open_stdin": True}
    ) as events:
        pid = next(events).json["start"]["pid"]
    processes.act(pid, "stdin", data="still here", close=True)
    assert box.client.berth("logs", box, pid, "--follow").out == "still here"
