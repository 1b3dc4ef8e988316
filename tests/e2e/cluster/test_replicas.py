"""Two of api, template and credential behind one balancer."""

import contextlib
import io
import secrets
import signal
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest

from support import wait_until

pytestmark = pytest.mark.timeout(1200)


def with_retries(cluster, method, path, body=None):
    """As a client should: with one key, again after a broken connection or a 503."""
    headers = {"Idempotency-Key": secrets.token_hex(8)}

    def attempt():
        with contextlib.suppress(OSError, HTTPException):
            answer = cluster.http.request(method, path, body, headers=headers, expect=None)
            assert answer.status < 300 or answer.status == 503, answer.body
            return answer.status < 300 and answer
        return None

    return wait_until(attempt, f"{method} {path}").json


def restart(host, service):
    pid = host.kill(service, signal.SIGTERM, wait=False)
    wait_until(lambda: host.pid(service) != pid and host.services()[service]["healthy"], service)


def test_a_rolling_restart_fails_no_retried_call_and_kills_no_sandbox(cluster, sandboxes):
    bystander = sandboxes.create()
    done = threading.Event()

    def work():
        while not done.is_set():
            path = f"/v1/sandboxes/{with_retries(cluster, 'POST', '/v1/sandboxes', {})['id']}"
            count = {"shell": "echo >>/runs; wc -l </runs"}
            assert with_retries(cluster, "POST", f"{path}/commands", count)["stdout"] == "1\n"
            with_retries(cluster, "DELETE", path)

    script = "until [ -e /stop ]; do echo $((++n)); sleep 0.5; done"
    with (
        cluster.spawn("exec", bystander, "--", "bash", "-c", script) as command,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            assert command.stdout.readline() == b"1\n"
            working = pool.submit(work)
            for service in ("api", "template", "credential"):
                for host in cluster.controls:
                    restart(host, service)
        finally:
            done.set()
            bystander.sh("touch /stop")
        working.result()
        rest = command.communicate()[0].split()
    assert command.returncode == 0
    assert rest == [b"%d" % number for number in range(2, len(rest) + 2)]
    assert [one["id"] for one in cluster.berth("ls", "--json").json] == [bystander.id]


def test_a_template_that_one_node_built_runs_on_the_other(cluster, sandboxes):
    first, second = (host.http for host in cluster.controls)
    original = sandboxes.create()
    original.sh("echo built >/made")
    build = first.post("/v1/builds", {"name": "saved", "sandbox_id": original.id}).json["id"]
    with second.events(f"/v1/builds/{build}/events") as events:
        log = "".join(event.data for event in events)
    assert "Storing the sandbox's disk" in log
    assert second.get(f"/v1/builds/{build}").json["state"] == "succeeded"
    original.delete()

    for name in cluster.nodes:
        cluster.berth("node", "drain", name)
        try:
            sandbox = sandboxes.create("--template", "saved")
            assert sandbox.show()["node_id"] == cluster.other(name)
            assert sandbox.sh("cat /made") == "built"
            sandbox.delete()
        finally:
            cluster.berth("node", "undrain", name)
    cluster.berth("template", "rm", "saved")


def test_an_upload_reaches_a_build_that_another_replica_runs(cluster, sandboxes):
    first, second = (host.http for host in cluster.controls)
    context = io.BytesIO()
    tarfile.open(fileobj=context, mode="w").close()
    recipe = {"name": "uploaded", "dockerfile": "FROM scratch\n", "upload": True}
    build = f"/v1/builds/{first.post('/v1/builds', recipe).json['id']}"
    second.put(f"{build}/upload", data=context.getvalue())
    assert not first.get(build).json["awaits_upload"]
    second.post(f"{build}:cancel")
    wait_until(lambda: first.get(build).json["state"] != "running", "the build to end")


def test_rules_change_while_the_vault_is_down(cluster, sandboxes):
    def rules_on_the_node():
        return (node.home / "node/network" / machine).read_bytes()

    def owed():
        return cluster.psql(f"SELECT refresh_at IS NOT NULL {row}") == [["t"]]

    header = ("--header", "Authorization: Bearer {}")
    cluster.berth("secret", "set", "kept", "--host", "api.test", *header, input="value")
    sandbox = sandboxes.create("--allow", "old.test", "--secret", "kept")
    row = f"FROM berth_api.sandboxes WHERE id = '{sandbox.id}'"
    ((machine, node_id, project),) = cluster.psql(f"SELECT machine_id, node_id, project_id {row}")
    node = cluster.nodes[node_id]
    assert b"old.test" in rules_on_the_node()
    project_path = f"/v1/projects/{project}"

    with contextlib.ExitStack() as down:
        for host in cluster.controls:
            down.enter_context(host.held_down("credential"))
        cluster.berth("policy", sandbox, "--clear")
        assert b"old.test" not in rules_on_the_node()
        cluster.http.patch(project_path, {"ceiling": {"deny": ["capped.test"]}})
        assert b"capped.test" in rules_on_the_node()
        assert owed()
    wait_until(lambda: not owed(), "its voucher and identity to follow")
    cluster.http.patch(project_path, {"ceiling": {}})


@pytest.mark.parametrize("point", ["CredentialService.GetTrustBundle.after", "api.wake.prepared"])
def test_a_replica_that_has_lost_its_operation_starts_no_vm(cluster, sandboxes, point):
    def machines():
        return cluster.psql(f"SELECT id FROM berth_api.machines WHERE sandbox_id = '{sandbox.id}'")

    sandbox = sandboxes.create()
    cluster.berth("suspend", sandbox)
    late = cluster.controls[0]
    headers = {"Idempotency-Key": secrets.token_hex(8)}
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as held:
        holds = held.enter_context(cluster.faults(point, "hold"))
        call = pool.submit(late.http.request, "POST", f"{sandbox.path}:wake", headers=headers)
        (frozen,) = wait_until(lambda: [hold for hold in holds if hold.reached], point)
        holds[1 - holds.index(frozen)].release()
        cluster.disown("wake")
        wait_until(lambda: sandbox.show()["state"] == "running", "the other replica to wake it")
        wait_until(lambda: len(machines()) == 1, "the first machine to go")
        kept = machines()
        restores = [
            held.enter_context(node.fault("VmService.Restore.before", "fail"))
            for node in cluster.nodes.values()
        ]
        time.sleep(1)  # a quick preparation is not confirmed
        frozen.release()
        assert call.result().json["state"] == "running"
        assert not any(restore.reached for restore in restores)
    assert machines() == kept
