"""What a stack holds on its host, to compare with what its database says it should."""

import glob
import os
import time
from pathlib import Path

from support.stack import SERVICES


def column(stack, sql):
    return {row[0] for row in stack.psql(sql)}


def keepers_children(stack):
    keeper = stack.pid("keeper")
    return [int(pid) for pid in Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split()]


def vmm_pids(stack):
    """The keeper's children that are VMMs."""
    return {pid for pid in keepers_children(stack) if command_of(pid) != "berth-gateway"}


def command_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return ""


def machine_of(stack, sandbox):
    return stack.psql(f"SELECT machine_id FROM berth_api.sandboxes WHERE id = '{sandbox}'")[0][0]


def vmm_pid(stack, sandbox):
    machine = machine_of(stack, sandbox)
    return next(vm.pid for vm in stack.grpc("vm").VmService.ListVms().vms if vm.vm_id == machine)


def descriptors(stack):
    """How many each service has open."""
    return {name: len(os.listdir(f"/proc/{stack.pid(name)}/fd")) for name in (*SERVICES, "keeper")}


def resident_mib(stack):
    """How much memory each service has written to."""

    def of(name):
        status = Path(f"/proc/{stack.pid(name)}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) / 1024

    return {name: of(name) for name in (*SERVICES, "keeper")}


def stored_snapshots(stack):
    """The ids of sandboxes' and volumes' snapshots that have objects in the folder store."""
    # Unlike Path.glob(), this passes over a folder that the collector removes meanwhile.
    found = glob.glob("*/*/*/berth*/*", root_dir=stack.home / "store", include_hidden=True)
    return {Path(name).parent.name for name in found}


def leaks(stack):
    """Everything that no sandbox, checkpoint, volume or warm pool accounts for, by kind."""
    used = "SELECT machine_id FROM berth_api.sandboxes WHERE state IN ({})"
    pooled = column(stack, "SELECT id FROM berth_api.machines WHERE state = 'pooled'")
    running = pooled | column(stack, used.format("'running', 'paused'"))
    with_disk = running | column(stack, used.format("'failed'"))
    drives = column(stack, "SELECT id FROM berth_api.drives")
    living = column(stack, "SELECT id FROM berth_api.sandboxes WHERE state <> 'deleted'")
    snapshots = column(
        stack,
        """SELECT id FROM berth_api.snapshots WHERE shared_name IS NOT NULL AND digest IS NOT NULL
           UNION SELECT snapshot_id FROM berth_api.checkpoints
           UNION SELECT snapshot_id FROM berth_api.sandboxes
           UNION SELECT unnest(ARRAY[source_id, latest_id]) FROM berth_api.machines
           UNION SELECT contents_id FROM berth_api.used_contents""",
    )
    shared_with_living = column(
        stack,
        """SELECT id FROM berth_api.dead_snapshots
           WHERE family_id IN (SELECT family_id FROM berth_api.snapshots)""",
    )
    pool_keys = {f"berth:pool:{id}" for id in column(stack, "SELECT base_id FROM berth_api.pools")}
    node = stack.home / "node"
    found = {
        "operations": column(
            stack, "SELECT kind FROM berth_api.operations WHERE state = 'running'"
        ),
        "sandboxes": column(stack, "SELECT id FROM berth_api.sandboxes WHERE state = 'creating'"),
        "machines": column(stack, "SELECT id FROM berth_api.machines") ^ with_disk,
        "VMMs": len(vmm_pids(stack)) - len(running),
        "gateways": max(0, len(keepers_children(stack)) - 2 * len(running)),
        "VM records": set(os.listdir(node / "vm/records")) ^ running,
        "namespaces": {path.name for path in (node / "netns").glob("[a-z]*")} ^ running,
        "disks": set(os.listdir(node / "pool/disks")) ^ (with_disk | drives),
        "mounts": column(stack, "SELECT sandbox_id FROM berth_api.mounts") - living,
        "snapshot rows": column(stack, "SELECT id FROM berth_api.snapshots") - snapshots,
        "snapshots on the node": set(os.listdir(node / "pool/snapshots")) - snapshots,
        "stored snapshots": stored_snapshots(stack) - snapshots - shared_with_living,
        "Redis keys": set(stack.redis("KEYS", "*")) - pool_keys - {""},
    }
    return {kind: leaked for kind, leaked in found.items() if leaked}


def assert_nothing_leaks(stack, timeout=120):
    """Allows for removal that happens in the background."""
    deadline = time.monotonic() + timeout
    while (found := leaks(stack)) and time.monotonic() < deadline:
        time.sleep(0.5)
    assert found == {}
