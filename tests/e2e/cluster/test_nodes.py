"""Joining, placement and draining."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.hosts import NODES, ROOM, VM_MONITOR
from support import Stack, wait_until
from support.http_client import Http
from support.witness import Witness

pytestmark = pytest.mark.timeout(1200)


def node_of(sandbox):
    return sandbox.show()["node_id"]


def nodes_that_the_vault_answers(cluster, sandbox):
    ((org, project),) = cluster.psql("SELECT org_id, id FROM berth_api.projects")
    owner = {"org_id": org, "project_id": project, "sandbox_id": sandbox.id}
    request = ("CredentialService/ResolveGrants", {"sandbox": owner, "secrets": ["token"]})
    results = {
        name: cluster.call(
            cluster.authority.folder / name / "network", "credential", 7073, *request
        )
        for name in NODES
    }
    assert all(result.code == 0 or "PermissionDenied" in result.err for result in results.values())
    return {name for name, result in results.items() if result.code == 0}


def test_each_node_is_listed_and_gets_a_warm_pool(cluster, sandboxes):
    listed = cluster.berth("node", "ls", "--json").json
    assert [(node["id"], node["state"]) for node in listed] == [("n1", "up"), ("n2", "up")]
    wait_until(lambda: [node["warm"] for node in cluster.listed().values()] == [1, 1], "the pools")
    assert set(cluster.nodes["n1"].services()) == {"vm", "network", "volume", "keeper"}
    assert set(cluster.controls[1].services()) == {"api", "template", "credential"}
    bases = "SELECT count(*) FROM berth_api.snapshots WHERE shared_name LIKE 'base %'"
    assert cluster.psql(f"{bases} AND digest IS NOT NULL") == [["1"]]


def test_a_node_is_not_ready_until_it_has_a_lease(cluster, sandboxes):
    node = cluster.nodes["n2"]
    monitor = Http(f"http://{VM_MONITOR}", None, node.netns)
    with cluster.cut_off("n2"):
        pid = node.kill("vm", wait=False)
        wait_until(lambda: node.pid("vm") != pid and node.services()["vm"]["healthy"], "a restart")
        monitor.get("/healthz", expect=200)
        monitor.get("/readyz", expect=503)
    wait_until(lambda: monitor.get("/readyz", expect=None).status == 200, "its lease")


def test_two_replicas_fill_both_nodes_and_overbook_neither(cluster, sandboxes):
    def create(turn):
        return cluster.controls[turn % 2].http.post("/v1/sandboxes", {}, expect=(201, 503))

    with ThreadPoolExecutor(2 * ROOM + 4) as pool:
        answers = list(pool.map(create, range(2 * ROOM + 4)))
    made = [sandboxes.adopt(answer.json["id"]) for answer in answers if answer.status == 201]
    assert Counter(map(node_of, made)) == dict.fromkeys(NODES, ROOM)
    assert all("no room" in answer.error["message"] for answer in answers if answer.status == 503)

    freed = node_of(made[0])
    made[0].delete()
    assert node_of(sandboxes.create()) == freed


def test_a_drain_moves_a_live_process_with_its_volume_and_its_secrets(cluster, sandboxes):
    cluster.berth("volume", "create", "data", "--size", "64M")
    header = ("--header", "Authorization: Bearer {}")
    cluster.berth("secret", "set", "token", "--host", "api.test", *header, input="value")
    sandbox = sandboxes.create("--volume", "data:/data", "--secret", "token")
    witness = Witness(sandbox)
    assert witness.ask(sandbox) == 1
    sandbox.sh("echo unsynced >/data/file")
    source = node_of(sandbox)
    assert nodes_that_the_vault_answers(cluster, sandbox) == {source}

    script = "echo before; until [ -e /stop ]; do sleep 0.2; done; echo after"
    with cluster.spawn("exec", sandbox, "--", "bash", "-c", script) as command:
        try:
            assert command.stdout.readline() == b"before\n"
            assert cluster.berth("node", "drain", source, "--json").json["moved"] == 1
            assert (sandbox.state, node_of(sandbox)) == ("running", cluster.other(source))
            assert cluster.listed()[source]["state"] == "drained"
            assert cluster.vms(source) == {}
            assert (witness.ask(sandbox), sandbox.sh("cat /data/file")) == (2, "unsynced")
            sandbox.sh("touch /stop")
            assert (command.communicate(timeout=120)[0], command.returncode) == (b"after\n", 0)
        finally:
            command.kill()
            cluster.berth("node", "undrain", source)

    assert nodes_that_the_vault_answers(cluster, sandbox) == {cluster.other(source)}
    cluster.berth("suspend", sandbox)
    assert nodes_that_the_vault_answers(cluster, sandbox) == set()


def test_a_node_drains_itself_as_it_stops_and_joins_again(cluster, sandboxes):
    sandbox = sandboxes.create()
    sandbox.sh("echo held >/dev/shm/note")
    source = node_of(sandbox)
    try:
        # It is silent only until it counts as dead, which may be before its host has cleaned up.
        with ThreadPoolExecutor(1) as pool:
            stopping = pool.submit(cluster.nodes[source].down)
            cluster.await_nodes("silent", source)
            stopping.result()
        assert (sandbox.state, node_of(sandbox)) == ("running", cluster.other(source))
        assert sandbox.sh("cat /dev/shm/note") == "held"
        cluster.berth("node", "rm", source)
        assert source not in cluster.listed()
    finally:
        cluster.nodes[source].up()
    cluster.await_nodes("up")


@pytest.mark.parametrize(
    ("certificate", "change", "words"),
    [
        ("n1/vm", {}, 'another machine is node "n1"'),
        ("n1/vm", {"vm_target": "unix:/run/other.sock"}, "vm_target must be HOST:PORT"),
        ("n1/vm", {"host": None}, "description is missing"),
        ("n1/network", {}, "PermissionDenied"),
    ],
)
def test_a_heartbeat_that_is_not_the_nodes_own_is_refused(cluster, certificate, change, words):
    targets = {f"{name}_target": f"{NODES['n2']}:7075" for name in ("vm", "network", "volume")}
    request = {"instance": "twin", "host": {"fingerprint": "f"}} | targets | change
    folder = cluster.authority.folder / certificate
    assert words in cluster.call(folder, "api", 7071, "MembershipService/Heartbeat", request).err
    assert cluster.psql("SELECT vm_target FROM berth_api.nodes WHERE id = 'n1'") == [
        [f"{NODES['n1']}:7075"]
    ]


def test_an_unknown_node_is_not_found(cluster):
    for verb in ("drain", "undrain", "rm"):
        assert 'there is no node "n9"' in cluster.berth("node", verb, "n9", check=False).err


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"BERTH_ROLE": "worker"}, "BERTH_ROLE"),
        ({"BERTH_ROLE": "node"}, "BERTH_NODE_ADDRESS"),
        ({"BERTH_ROLE": "control"}, "BERTH_CONTROL_ADDRESS"),
        ({"BERTH_CONTROL_ADDRESS": "127.0.0.1"}, "BERTH_STORE_URL"),
        ({"BERTH_ROLE": "control", "BERTH_CONTROL_ADDRESS": "127.0.0.1"}, "BERTH_TLS_DIR"),
    ],
)
def test_up_names_the_setting_that_a_role_lacks(settings, key):
    stack = Stack(settings)
    try:
        refusal = stack.up(check=False)
        assert refusal.code != 0
        assert key in refusal.err
    finally:
        stack.destroy()
