"""Starting a command: what it is given, and how its end is reported."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from commands.processes import Processes
from support import wait_until


def test_a_new_sandbox_lists_no_commands(sandbox):
    assert sandbox.client.http.get(f"{sandbox.path}/processes").json["processes"] == []


def test_streams_and_status_are_passed_on(box):
    result = box.exec("sh", "-c", "echo out; echo err >&2; exit 3", check=False)
    assert (result.stdout, result.stderr, result.code) == (b"out\n", b"err\n", 3)


def test_arguments_reach_the_program_untouched(box):
    arguments = [b"a b", b"$HOME;`id`", b"", b"\xff\n"]
    assert box.exec("printf", "%s|", *arguments).stdout == b"|".join(arguments) + b"|"


def test_curl_runs_a_shell_line(stack, box):
    body = json.dumps({"shell": "cat; echo ${BASH_VERSION:+bash}", "stdin": "in "})
    result = stack.curl(f"{box.path}/commands", "--json", body).json
    assert (result["stdout"], result["exit_code"]) == ("in bash\n", 0)


def test_grpc_runs_a_command(stack, box):
    result = stack.grpc("api").ProcessService.Run(sandbox_id=box.id, shell=b"echo hi; kill $$")
    assert (result.stdout, result.exit_code, result.exit.signal) == (b"hi\n", 143, 15)


@pytest.mark.parametrize(
    ("program", "code", "text"),
    [
        ("no-such-program", 127, "no-such-program: command not found"),
        ("/no/such/program", 127, "/no/such/program: command not found"),
        ("/etc/passwd", 126, "/etc/passwd: Permission denied"),
    ],
)
def test_a_program_that_cannot_run_says_why(box, program, code, text):
    result = box.exec(program, check=False)
    assert (result.code, result.err) == (code, text)


def test_a_missing_working_directory_is_named(box):
    result = box.exec("true", flags=["--cwd", "/absent"], check=False)
    assert result.code == 125
    assert "/absent" in result.err


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ({}, "argv or shell"),
        ({"argv": ["true"], "shell": "true"}, "not both"),
        ({"argv": ["a\0b"]}, "NUL"),
        ({"shell": "true", "user": "nobody-here"}, "nobody-here"),
        ({"shell": "true", "env": {"A=B": "c"}}, "A=B"),
        ({"shell": "true", "terminal": {"rows": 70000}}, "rows"),
    ],
)
def test_a_bad_command_is_refused(processes, command, text):
    assert text in processes.post(expect=400, **command).error["message"]


def test_the_command_s_environment_beats_the_sandbox_s(sandboxes):
    sandbox = sandboxes.create("--env", "A=1", "--env", "B=1", "--env", "PATH=/opt/x:/usr/bin")
    sandbox.sh("mkdir /opt/x; echo 'echo $A $B $PATH' > /opt/x/show; chmod +x /opt/x/show")
    assert sandbox.exec("show", flags=["--env", "B=2"]).out == "1 2 /opt/x:/usr/bin"


def test_a_user_gets_its_home_groups_and_streams(box):
    script = "echo $(id -un) $(id -Gn) $HOME $PWD > /dev/stdout; sudo id -u"
    assert box.sh(script, flags=["--user", "user"]) == "user user sudo /home/user /home/user\n0"
    assert box.sh("id -u; id -g; pwd", flags=["--user", "4242:50"]).split() == ["4242", "50", "/"]
    assert box.sh("id -un; pwd", flags=["--cwd", "/tmp"]).split() == ["root", "/tmp"]


def test_a_command_inherits_nothing_of_the_agent_s(box):
    assert box.sh("ls /proc/$$/fd; true").split() == ["0", "1", "2"]
    assert box.exec("grep", "-cE", r"^Sig(Blk|Ign):\s0+$", "/proc/self/status").out == "2"
    assert box.sh("ls /sys/class/net").split() == ["eth0", "lo"]


def test_standard_input_is_byte_exact(box):
    data = os.urandom(3 << 20)
    assert box.exec("cat", input=data).stdout == data


def test_input_with_an_offset_is_safe_to_repeat(processes):
    pid = processes.detach("cat", stdin="ab", open_stdin=True)
    processes.act(pid, "stdin", data="cd", offset=2)
    processes.act(pid, "stdin", data="x", offset=9, expect=400)
    for _ in range(2):
        processes.act(pid, "stdin", data="cdef", offset=2, close=True)
    assert processes.wait_exit(pid)["code"] == 0
    assert processes.logs(pid) == b"abcdef"
    assert "ended" in processes.act(pid, "stdin", data="g", expect=409).error["message"]


def test_a_terminal_has_a_size_and_an_interrupt_key(processes):
    script = "while echo $(stty size); read -r; do :; done"
    pid = processes.detach(script, terminal={"rows": 30, "columns": 100}, user="user")
    processes.wait_output(pid, b"30 100\r\n")
    processes.act(pid, "resize", rows=5, columns=7)
    processes.act(pid, "stdin", data="\n")
    processes.wait_output(pid, b"5 7\r\n")
    processes.act(pid, "stdin", data="\x03")
    assert processes.wait_exit(pid)["code"] == 130


def test_the_end_of_input_reaches_a_terminal(box):
    assert box.sh("test -t 0 && wc -c", flags=["--tty"], input="abc").endswith("3")


def test_many_commands_run_at_once(processes):
    """None can end before all have started."""
    count = 24
    script = "echo >> /tmp/arrived; flock -s /tmp/gate echo $N"
    gate = processes.detach("flock /tmp/gate -c 'touch /tmp/arrived; echo shut; sleep 900'")
    processes.wait_output(gate, b"shut")
    with ThreadPoolExecutor(count) as pool:
        results = pool.map(lambda n: processes.run(script, env={"N": str(n)}), range(count))
        wait_until(lambda: processes.run("wc -l < /tmp/arrived")["stdout"] == f"{count}\n")
        processes.act(gate, "kill")
        assert [result["stdout"] for result in results] == [f"{n}\n" for n in range(count)]


def test_a_key_runs_a_command_once(box, processes):
    service = box.client.grpc("api").ProcessService
    command = {
        "sandbox_id": box.id,
        "shell": b"echo >> /tmp/once; echo $$",
        "idempotency_key": box.id,
    }
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: service.Run(command), range(4)))
    assert {result.stdout for result in results} == {b"%d\n" % results[0].pid}
    assert box.sh("wc -l < /tmp/once") == "1"

    headers = {"Idempotency-Key": f"{box.id}-http"}
    assert processes.run("echo $$", headers=headers) == processes.run("echo $$", headers=headers)
    processes.post(shell="echo another", headers=headers, expect=409)


def test_the_list_is_paged_by_rising_pid(sandbox):
    pids = [Processes(sandbox).run("true")["pid"] for _ in range(3)]
    http, path = sandbox.client.http, f"{sandbox.path}/processes"
    first = http.get(path, params={"page_size": 2}).json
    second = http.get(path, params={"page_token": first["next_page_token"]}).json
    assert [[p["pid"] for p in page["processes"]] for page in (first, second)] == [
        pids[:2],
        pids[2:],
    ]
    assert second["next_page_token"] == ""
    http.get(f"{path}/1", expect=404)


def test_a_given_path_outlasts_the_login_profile(processes):
    login = ["bash", "-lc", "echo $PATH"]
    assert processes.post(argv=login, env={"PATH": "/opt/x:/bin"}).json["stdout"] == "/opt/x:/bin\n"
    assert processes.post(argv=login).json["stdout"].startswith("/usr/local/sbin:")


def test_a_command_is_listed_with_its_label_folder_and_variables(processes):
    fields = {"label": "build", "cwd": "~/.", "user": "user", "env": {"A": "b\nc"}}
    shown = processes.get(processes.post(shell="true", **fields).json["pid"])
    assert (shown["label"], shown["cwd"], shown["env"]) == ("build", "/home/user/.", ["A=b\nc"])
    assert "label" in processes.post(shell="true", label="a\nb", expect=400).error["message"]


def test_a_command_can_await_the_output_of_its_children(processes):
    script = "(while kill -0 $$; do sleep 0.1; done 2>&-; echo late) & exit 3"
    result = processes.post(shell=script, await_output=True).json
    assert (result["stdout"], result["exit_code"]) == ("late\n", 3)
