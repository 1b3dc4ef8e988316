"""What a VMM is allowed, as the kernel reports it."""

import contextlib
import os
import re
from pathlib import Path

import grpc

from vm.node import MIB, SHAPE

# CHOWN, DAC_OVERRIDE, SETGID, SETUID, SYS_ADMIN and MKNOD, which no_new_privs puts out of reach.
JAILER_BOUND = sum(1 << number for number in (0, 1, 6, 7, 21, 27))


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.split() for key, value in (line.split(":", 1) for line in lines)}


def limit_file(folder, *names):
    """The one of these that the host's version of cgroups has."""
    return next(folder / name for name in names if (folder / name).exists())


def memory_limit(machine):
    return limit_file(machine.cgroups()["memory"], "memory.max", "memory.limit_in_bytes")


def test_each_vmm_is_an_unprivileged_user_of_its_own(node, machines):
    uids = set()
    for machine in (machines().restore(), machines().restore()):
        fields = status(machine.pid)
        (uid,) = set(fields["Uid"] + fields["Gid"])
        uids.add(int(uid))
        assert fields["PPid"] == [str(node.processes["keeper"].pid)]
        assert fields["Groups"] == []
        assert fields["NoNewPrivs"] == ["1"]
        assert fields["Seccomp"] == ["2"]
        for thread in Path(f"/proc/{machine.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a worker may end
                assert status(thread.name)["Seccomp"] == ["2"]
        for capabilities in ("CapInh", "CapPrm", "CapEff", "CapAmb"):
            assert int(fields[capabilities][0], 16) == 0
        assert int(fields["CapBnd"][0], 16) == (JAILER_BOUND if node.vmm == "firecracker" else 0)
        limits = Path(f"/proc/{machine.pid}/limits").read_text()
        assert re.search(r"Max core file size +[01] +[01] ", limits)
        assert Path(f"/proc/{machine.pid}/environ").read_bytes() == b""
    assert len(uids) == 2
    assert min(uids) >= 0x70000000


def test_a_vmm_has_its_own_namespaces(machine):
    def namespace(pid, kind):
        return Path(f"/proc/{pid}/ns/{kind}").stat().st_ino

    for kind in ("pid", "mnt", "ipc", "uts", "net"):
        assert namespace(machine.pid, kind) != namespace(os.getpid(), kind)
    assert namespace(machine.pid, "net") == Path(machine.network.namespace_path).stat().st_ino


def test_a_vmm_can_write_only_what_is_its_own(node, machine):
    written, opened, seen = {"/guest/disk"}, {"disk", "memory"}, {"dev", "guest"}
    if node.vmm == "firecracker":
        placeholders = {f"volume{slot}" for slot in range(4)}
        written |= {"/", "/pages", "/state", *(f"/guest/{name}" for name in placeholders)}
        opened |= placeholders
        seen |= {"api.sock", "firecracker", "firecracker.pid", "pages", "run", "state"}
    else:
        seen |= {"bin", "etc", "lib", "lib64", "usr"}

    proc = Path(f"/proc/{machine.pid}")
    mounts = [line.split() for line in (proc / "mountinfo").read_text().splitlines()]
    writable = {mount[4] for mount in mounts if "rw" in mount[5].split(",")}
    assert writable == written
    assert all("nosuid" in mount[5] for mount in mounts)
    assert (proc / "root/guest/disk").samefile(machine.disk.path)
    visible = {entry.name for entry in (proc / "root").iterdir()}
    assert visible <= seen
    assert not (proc / "root/etc/passwd").exists()

    links = {str(fd.readlink()) for fd in (proc / "fd").iterdir()}
    files = {name for name in links if name.startswith("/") and "/dev/" not in name}
    assert {Path(name).name for name in files} == opened
    maps = [line.split() for line in (proc / "maps").read_text().splitlines()]
    assert {entry[1] for entry in maps if entry[-1].endswith("/guest/memory")} == {"rw-p"}


def test_a_vmm_has_limits_that_go_with_it(machine):
    groups = machine.cgroups()
    quota = limit_file(groups["cpu"], "cpu.max", "cpu.cfs_quota_us").read_text().split()[0]
    assert 0 < int(memory_limit(machine).read_text()) - SHAPE["memory_bytes"] < 300 * MIB
    assert 0 < int(quota) <= 200_000
    assert int((groups["pids"] / "pids.max").read_text()) < 128
    machine.delete()
    assert not any(group.exists() for group in groups.values())


def test_a_vmm_over_its_memory_limit_is_reported(machine):
    # Swap would take the excess instead.
    folder = machine.cgroups()["memory"]
    limit_file(folder, "memory.swap.max", "memory.swappiness").write_text("0")
    machine.sh("until [ -e /run/go ]; do sleep 0.1; done; tail /dev/zero", detach=True)
    memory_limit(machine).write_text(str(128 * MIB))
    with contextlib.suppress(grpc.RpcError):
        machine.sh("touch /run/go")
    assert "out of memory" in machine.death()
