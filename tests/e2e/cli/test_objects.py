"""What the verbs for sandboxes and tenancy print."""

import random
import re
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

from cli.relay import Relay
from support import wait_until

ID = "[a-z0-9]+\n"


def test_create_show_ls_set_and_rm(stack, sandboxes):
    label = f"test={uuid.uuid4()}\N{RIGHT-TO-LEFT OVERRIDE}"
    created = stack.berth("create", "--label", label, "--idle", "90m", "--lifetime", "1h")
    sandbox = sandboxes.adopt(created.out)
    assert re.fullmatch(ID, created.stdout.decode())

    shown = stack.berth("--json", "show", sandbox).json
    assert (shown["id"], shown["state"], shown["idle_seconds"]) == (sandbox.id, "running", 5400)
    assert re.search(r"^idle +1h30m$", stack.berth("show", sandbox).out, re.MULTILINE)
    assert [each["id"] for each in stack.berth("ls", "--json", "--label", label).json] == [
        sandbox.id
    ]
    titles, row = stack.berth("ls", "--label", label).out.splitlines()
    assert row.index("running") == titles.index("STATE")
    assert row.endswith("\\xe2\\x80\\xae")

    changed = stack.berth("set", sandbox, "--idle", "0", "--json").json
    assert (changed["idle_seconds"], changed["expires_at"]) == (0, shown["expires_at"])

    removal = stack.berth("rm", "absent", sandbox, check=False)
    assert (removal.code, removal.out) == (1, "")
    assert "absent" in removal.err
    assert stack.berth("ls", "--json", "--label", label).json == []


def test_checkpoint_fork_and_events(stack, sandboxes, sandbox):
    checkpoint = stack.berth("checkpoint", sandbox).out
    assert [each["id"] for each in stack.berth("checkpoint", "ls", sandbox, "--json").json] == [
        checkpoint
    ]
    assert stack.berth("rollback", sandbox, checkpoint).out == ""
    stack.berth("checkpoint", "rm", checkpoint)
    assert checkpoint not in stack.berth("checkpoint", "ls").out

    children = [sandboxes.adopt(id) for id in stack.berth("fork", sandbox, "-n", 2).out.split("\n")]
    assert [child.show()["parent_id"] for child in children] == [sandbox.id] * 2

    follower = stack.spawn("events", "--follow", sandbox)
    follower.stdout.peek()
    assert stack.berth("pause", sandbox, "--json").json["state"] == "paused"
    assert stack.berth("events", sandbox, "--json").json[-1]["state"] == "paused"
    sandbox.delete()
    lines = follower.stdout.read().decode().splitlines()
    assert [line.split()[1] for line in lines[-2:]] == ["paused", "deleted"]
    follower.communicate(timeout=120)
    assert follower.returncode == 0


def test_policy_changes_only_what_is_named(stack, sandboxes):
    sandbox = sandboxes.create("--deny", "a.test", "--bandwidth", "1M")
    stack.berth("policy", sandbox, "--add", "--deny", "b.test")
    policy = stack.berth("policy", sandbox, "--json").json
    assert (policy["deny"], policy["max_bytes_per_second"]) == (["a.test", "b.test"], 1 << 20)
    assert stack.berth("policy", sandbox, "--clear", "--json").json["deny"] == []


def test_a_new_size_says_that_it_boots_and_can_be_interrupted(stack):
    flags = ("--label", f"test={uuid.uuid4()}")
    # An odd size, which no other test uses, and seldom the same one twice on a home that is kept.
    memory = f"{random.randrange(257, 512, 2)}M"
    process = stack.spawn("run", "--memory", memory, *flags, "sleep", "900", bufsize=0)
    assert b"boot" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=600)
    assert process.returncode == 130
    wait_until(lambda: not stack.berth("ls", "--json", *flags).json, "the sandbox to be deleted")


def test_asking_for_progress_does_not_restart_a_change_that_has_just_failed(stack, sandbox):
    pauses = (
        f"SELECT state FROM berth_api.operations WHERE kind = 'pause' AND sandbox_id = '{sandbox}'"
    )

    def fail_before_the_question(connection):
        if connection == 1:
            held.wait()
            held.release()
            wait_until(lambda: stack.psql(pauses) == [["failed"]], "the pause to fail")

    with (
        stack.fault("api.pause.journalled", "hold") as held,
        stack.fault("api.pause.committing"),
        Relay(stack.url, before=fail_before_the_question) as relay,
    ):
        result = stack.berth("pause", sandbox, env={"BERTH_URL": relay.url}, check=False)
    assert (result.code, "injected fault" in result.err) == (1, True)
    assert (stack.psql(pauses), sandbox.state) == ([["failed"]], "running")


def test_orgs_projects_and_keys(stack):
    org, project = f"o-{uuid.uuid4()}", f"p-{uuid.uuid4()}"
    assert re.fullmatch(ID, stack.berth("org", "create", org, "--deny", "a.test").stdout.decode())
    stack.berth("org", "set", org, "--allow", "*.test")
    ceiling = stack.berth("org", "show", org, "--json").json["ceiling"]
    assert (ceiling["allow"], ceiling["deny"]) == (["*.test"], ["a.test"])
    stack.berth("org", "rm", org)
    assert org not in stack.berth("org", "ls").out

    stack.berth("project", "create", "old-" + project)
    stack.berth("project", "set", "old-" + project, "--name", project)
    assert project in [each["name"] for each in stack.berth("project", "ls", "--json").json]
    as_member = {"BERTH_API_KEY": stack.berth("key", "create", "--project", project).out}
    assert stack.berth("ls", "--json", env=as_member).json == []
    assert stack.berth("ls", "--json", env={"BERTH_PROJECT": project}).json == []

    [key] = stack.berth("key", "ls", "--project", project, "--json").json
    stack.berth("key", "rm", key["id"])
    assert stack.berth("ls", env=as_member, check=False).code == 1
    stack.berth("project", "rm", project)


def test_a_list_follows_every_page(stack):
    project = f"p-{uuid.uuid4()}"
    stack.berth("project", "create", project)
    http = stack.http
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(http.post, ["/v1/keys"] * 1001, [{"project": project}] * 1001)
        made = [reply.json["id"] for reply in replies]
    listed = stack.berth("key", "ls", "--project", project, "--json").json
    stack.berth("project", "rm", project)
    assert sorted(key["id"] for key in listed) == sorted(made)


def test_nodes_and_templates(stack):
    assert [node["ready"] for node in stack.berth("node", "ls", "--json").json] == [True]
    assert re.search(r"^base +\w+ +1 +512M +10G", stack.berth("template", "ls").out, re.MULTILINE)
