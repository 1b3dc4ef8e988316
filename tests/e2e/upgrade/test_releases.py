"""What a release stored, and left running, under today's programs. It needs git's history."""

import shutil

import pytest

from egress.guest import BEARER, Guest, authorizations
from egress.world import World
from support import BIN, ROOT, Stack, run, wait_until

RELEASES = ["a66496dcaa30a1c351dd15b1de1872e3aebb9ef6"]
DAEMON = "(while sleep 0.2; do echo >>/dev/shm/beats; done) >/dev/null 2>&1 &"

pytestmark = [pytest.mark.long, pytest.mark.timeout(2400)]


class Installed(Stack):
    """Runs the programs under one prefix, which an upgrade replaces in place."""

    def __init__(self, folder, world):
        self.programs = folder / "installed"
        super().__init__(world.settings, home=folder / "home", netns=world.node)

    def install(self, stage):
        run("cp", "-a", "--remove-destination", f"{stage}/.", self.programs)

    def berth(self, *args, **options):
        return self.run(self.programs / "bin/berth", *args, **options)


def build(commit, folder):
    """Returns its stage."""
    folder.mkdir()
    run("tar", "-xC", folder, input=run("git", "-C", ROOT, "archive", commit).stdout)
    run(folder / "scripts/build", timeout=1800)
    return folder / "build/stage"


@pytest.fixture(params=RELEASES, ids=lambda commit: commit[:7])
def released(request, tmp_path):
    with World(tmp_path) as world:
        stack = Installed(tmp_path, world)
        stack.install(build(request.param, tmp_path / "source"))
        with stack:
            yield stack, world
    for name in ("source", "installed"):
        shutil.rmtree(tmp_path / name)


def start(stack, note, *flags):
    guest = Guest(
        stack, stack.berth("create", "--allow", "a.test", "--secret", "token", *flags).out
    )
    guest.sh(f"echo {note} | tee /dev/shm/note >/note; {DAEMON}")
    return guest


def assert_whole(guest, note, world):
    assert guest.sh("cat /dev/shm/note /note").split() == [note, note]
    beats = guest.sh("wc -l </dev/shm/beats")
    wait_until(lambda: guest.sh("wc -l </dev/shm/beats") != beats, "its process to go on")
    world.reset()
    assert guest.fetch("https://a.test")[0] == 200
    assert authorizations(world) == ["Bearer value"]


def test_all_that_it_had_goes_on(released):
    stack, world = released
    stack.berth("secret", "set", "token", "--host", "a.test", *BEARER, input="value")
    stack.berth("project", "set", "default", "--max-storage", "1T")
    stack.berth("volume", "create", "kept", "--size", "64M")
    running, sleeping = start(stack, "running"), start(stack, "sleeping", "--volume", "kept:/kept")
    assert_whole(running, "running", world)
    sleeping.sh("echo stored >/kept/note")
    checkpoint = stack.berth("checkpoint", running).out
    stack.berth("template", "save", "saved", running)
    stack.berth("suspend", sleeping)
    port = stack.http.put(f"{running.path}/ports/8000", {}).json
    usage = stack.http.get("/v1/projects/default").json["usage"]
    audit = stack.http.get("/v1/audit:verify").json
    before = {name: stack.pid(name) for name in ("api", "credential", "network", "keeper")}

    stack.install(BIN.parent)
    stack.up()
    assert [name for name, pid in before.items() if stack.pid(name) == pid] == ["keeper"]

    assert stack.http.get("/v1/projects/default").json["usage"] == usage
    assert stack.http.get(f"{running.path}/ports").json["ports"] == [port]
    assert_whole(running, "running", world)
    assert_whole(sleeping, "sleeping", world)
    assert sleeping.sh("cat /kept/note") == "stored"
    assert_whole(Guest(stack, stack.berth("fork", running).out), "running", world)
    running.sh("rm /note")
    stack.berth("rollback", running, checkpoint)
    assert_whole(running, "running", world)
    assert stack.berth("run", "--template", "saved", "--", "cat", "/note").out == "running"
    stack.berth("audit", "--verify", "--known-hash", audit["hash"])

    stack.down()
    stack.up()
    assert_whole(sleeping, "sleeping", world)
