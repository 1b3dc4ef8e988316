"""Saved sandboxes, and a template's name, pool and owner."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandboxes.pool import full_pool, pooled
from support import Sandboxes, wait_until
from templates.builds import count_pooled


def count(stack, sql):
    return int(stack.psql(f"SELECT count(*) FROM {sql}")[0][0])


def test_a_saved_sandbox_is_a_template_until_it_is_removed(stack, sandboxes):
    source = sandboxes.create("--env", "A=1")
    source.sh("echo saved > /note")
    with ThreadPoolExecutor() as pool, stack.fault("api.image.stored", "hold") as hold:
        words = ("template", "save", "saved", source, "--pool", 1)
        saving = pool.submit(stack.berth, *words, timeout=900)
        hold.wait()
        source.sh("echo later > /note")
    version = saving.result().out
    stack.berth("suspend", source)
    assert source.sh("cat /note") == "later"
    source.delete()

    own = f"berth_api.snapshots s WHERE version_id = '{version}'"
    wait_until(lambda: count_pooled(stack, version) == 1, "the template's pool")
    ((base,),) = stack.psql(f"SELECT id FROM {own} AND id IN (SELECT base_id FROM berth_api.pools)")
    wait_until(lambda: stack.redis("LLEN", f"berth:pool:{base}") == ["1"], "its nomination")
    copy = sandboxes.create("--template", "saved")
    assert copy.show()["reason"] == "taken from the warm pool"
    assert copy.sh("echo $A $(cat /note) $(cat /etc/hostname)") == f"1 saved {copy}"
    stack.berth("template", "set", "saved:default", "--pool", 0)
    wait_until(lambda: count_pooled(stack, version) == 0, "the pool to empty")

    stack.http.post("/v1/projects", {"name": "outsider"})
    outsider = stack.http.with_key(stack.http.post("/v1/keys", {"project": "outsider"}).json["key"])
    assert [each["name"] for each in outsider.get("/v1/templates").json["templates"]] == ["base"]
    outsider.delete("/v1/templates/saved", expect=404)
    outsider.get(f"/v1/builds/{version}", expect=404)
    outsider.post("/v1/sandboxes", {"template": "saved"}, expect=404)
    outsider.post("/v1/builds", {"name": "stolen", "sandbox_id": copy.id}, expect=404)
    stack.http.delete("/v1/projects/outsider")

    assert copy.id in stack.http.delete("/v1/templates/saved", expect=409).error["message"]
    copy.delete()
    stack.berth("template", "rm", "saved")
    wait_until(lambda: count(stack, own) == 0, "the template's snapshots to go")


@pytest.mark.parametrize(
    ("recipe", "named"),
    [
        ({"name": "base", "image": "a"}, "cannot be changed"),
        ({"name": "../x", "image": "a"}, "cannot name"),
        ({"name": "a"}, "needs one of"),
        ({"name": "a", "image": "a", "dockerfile": "FROM a"}, "needs one of"),
        ({"name": "a", "dockerfile": "F\0R\0O\0M\0"}, "UTF-16"),
        ({"name": "a", "image": "a b"}, "reference"),
        ({"name": "a", "image": "a", "pool_size": 33}, "pool_size"),
        ({"name": "a", "image": "a", "cpus": 33}, "cpus"),
        ({"name": "a", "image": "a", "secrets": ["absent"]}, "absent"),
    ],
)
def test_a_bad_recipe_is_refused_at_once(stack, recipe, named):
    assert named in stack.http.post("/v1/builds", recipe, expect=400).error["message"]


@pytest.mark.parametrize("name", ["base", "base%3Adefault"])
def test_the_pool_of_base_cannot_be_set(stack, name):
    refusal = stack.http.patch(f"/v1/templates/{name}", {"pool_size": 1}, expect=400)
    assert "cannot be changed" in refusal.error["message"]


def test_the_start_command_is_already_up_in_a_new_sandbox(stack, sandboxes, sandbox):
    start = "sleep 1; echo $$ > /run/server; exec sleep 100000"
    flags = ["--start", start, "--ready", "test -s /run/server"]
    stack.berth("template", "save", "warm", sandbox, *flags, timeout=900)
    copy = sandboxes.create("--template", "warm")
    assert copy.sh("cat /proc/$(cat /run/server)/comm") == "sleep"


@pytest.fixture(scope="module")
def tagged(stack):
    """The version of "tagged:v1", which has a pool of one."""
    with Sandboxes(stack) as sandboxes:
        source = sandboxes.create()
        recipe = {"name": "tagged", "sandbox_id": source.id, "tags": ["v1"], "pool_size": 1}
        version = stack.http.post("/v1/builds", recipe).json["id"]
        path = f"/v1/builds/{version}"
        wait_until(lambda: stack.http.get(path).json["state"] != "running", "the build", 900)
    assert stack.http.get(path).json["state"] == "succeeded"
    wait_until(lambda: count_pooled(stack, version) == 1, "the tag's pool")
    yield version
    stack.berth("template", "rm", "tagged:v1")


def test_a_tagged_build_gives_its_tag_the_pool(stack, tagged):
    shown = stack.http.get("/v1/templates/tagged%3Av1").json
    assert (shown["version"], shown["pool_size"]) == (tagged, 1)


@contextlib.contextmanager
def room_for(stack, machines):
    """Leaves the node this much room beside its sandboxes."""
    ((capacity,),) = stack.psql("SELECT capacity_bytes FROM berth_api.nodes")
    stack.psql(f"UPDATE berth_api.nodes SET capacity_bytes = booked_bytes + {machines * 512 << 20}")
    try:
        yield
    finally:
        stack.psql(f"UPDATE berth_api.nodes SET capacity_bytes = {capacity}")


def await_rounds(stack, base):
    for _ in range(3):  # each round of refilling begins by writing this list
        wait_until(lambda: stack.redis("DEL", f"berth:pool:{base}") == ["1"], "a round")


def test_a_pool_stops_at_the_capacity_of_its_node(stack, tagged):
    bases = f"SELECT id FROM berth_api.snapshots WHERE version_id = '{tagged}'"
    sized = f"SELECT base_id FROM berth_api.pools WHERE size = 3 AND base_id IN ({bases})"
    with room_for(stack, len(full_pool(stack)) + 1):
        stack.berth("template", "set", "tagged:v1", "--pool", 3)
        ((base,),) = wait_until(lambda: stack.psql(sized), "the pool's new size")
        await_rounds(stack, base)
        assert count_pooled(stack, tagged) == 1
        stack.berth("template", "set", "tagged:v1", "--pool", 1)


def test_pools_give_way_to_sandboxes_and_the_default_one_last(stack, sandboxes, tagged):
    ((default,),) = stack.psql("SELECT base_id FROM berth_api.pools WHERE is_default")
    warmed = "berth_api.operations WHERE kind = 'warm'"
    with room_for(stack, len(full_pool(stack)) + 1):
        sandboxes.create()
        wait_until(lambda: count_pooled(stack, tagged) == 0, "the tag's pool to give way")
        full_pool(stack)

        sandboxes.create()
        before = count(stack, warmed)
        await_rounds(stack, default)
        assert (len(pooled(stack)), count(stack, warmed)) == (1, before)

        with room_for(stack, 0):
            wait_until(lambda: not pooled(stack), "the default pool to give way")
    wait_until(lambda: count_pooled(stack, tagged) == 1, "the tag's pool to fill again")
