"""Policy and secrets through suspend, fork, rollback and rotation."""

import base64
import contextlib
import errno
import os
import secrets
import time
from pathlib import Path

from egress.guest import BEARER, OWN_TRUST, Guest, authorizations, hosts
from egress.world import ECHO_PORT
from support import wait_until
from support.leaks import vmm_pid

PIECE = 8 << 20
# Reads its trust once, as a server does, and makes a new connection for each line.
LONG_LIVED = f"""python3 -uc '
import socket, ssl, sys
context = ssl.create_default_context(cafile="{OWN_TRUST}")
for _ in sys.stdin:
    try:
        context.wrap_socket(socket.create_connection(("a.test", 443)), server_hostname="a.test")
        print("trusted")
    except ssl.SSLCertVerificationError:
        print("untrusted")
'"""


def hold_connection(vm):
    script = f"exec 3<>/dev/tcp/a.test/{ECHO_PORT}; cat <&3 >/held 2>&1"
    vm.exec("bash", "-c", f"rm -f /held; {script}", flags=["--detach"])
    wait_until(lambda: "SSH" in vm.exec("cat", "/held", check=False).out, "the banner")


def connection_ended(vm):
    return "cat:" in vm.sh("cat /held")


def test_authority_follows_the_sandbox_and_never_a_snapshot(stack, sandboxes, world, vault):
    sent = f"Bearer {vault.set('token', '--host', 'a.test', *BEARER)}"
    rules = ["--allow", "a.test", "--allow", f"a.test:{ECHO_PORT}", "--secret", "token"]
    vm = Guest(stack, sandboxes.create(*rules).id)
    urls = ["https://a.test", "https://b.test"]
    hold_connection(vm)
    checkpoint = stack.berth("checkpoint", vm).out

    child = Guest(stack, sandboxes.adopt(stack.berth("fork", vm).out).id)
    wait_until(lambda: connection_ended(child), "the inherited connection to be reset")
    assert not connection_ended(vm)
    assert child.statuses(*urls) == [200, 0]
    assert len(child.audit("--kind", "use")) == 1
    assert child.allow("b.test").statuses(*urls) == [0, 200]
    child.delete()

    stack.berth("suspend", vm)
    stack.berth("wake", vm)
    wait_until(lambda: connection_ended(vm), "the connection from before to be reset")
    assert vm.statuses(*urls) == [200, 0]
    assert authorizations(world) == [sent, None, sent]

    world.reset()
    stack.berth("suspend", vm)
    vm.allow("a.test", "b.test")
    stack.berth("rollback", vm, checkpoint)
    wait_until(lambda: connection_ended(vm), "the checkpoint's connection to be reset")
    assert not vm.is_greeted("a.test")
    assert vm.statuses(*urls) == [200, 200]
    assert (hosts(world), authorizations(world)) == (["a.test", "b.test"], [None, None])
    assert len(world.connections) == 2
    stack.berth("checkpoint", "rm", checkpoint)


def test_the_authority_rotates_under_a_running_program(stack, vm):
    vm.allow("a.test")
    with vm.running(LONG_LIVED) as program:

        def outcome():
            program.stdin.write(b"\n")
            program.stdin.flush()
            return program.stdout.readline().strip()

        assert outcome() == b"trusted"
        stack.berth("secret", "rotate-ca")
        assert (outcome(), vm.statuses("https://a.test")) == (b"trusted", [200])
        stack.berth("secret", "rotate-ca", "--immediate")
        assert (outcome(), vm.statuses("https://a.test")) == (b"untrusted", [200])


def search(fd, spans, needles):
    overlap = max(map(len, needles))
    found = set()
    for start, end in spans:
        for at in range(start, end, PIECE):
            piece = os.pread(fd, min(PIECE + overlap, end - at), at)
            found |= {needle for needle in needles if needle in piece}
    return found


def written_spans(fd):
    end = 0
    try:
        while True:
            start = os.lseek(fd, end, os.SEEK_DATA)
            end = os.lseek(fd, start, os.SEEK_HOLE)
            yield start, end
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise


def search_files(folder, since, needles):
    """Maps each file that was written after `since`, and has any of them, to those it has."""
    found = {}
    for path in (Path(top, name) for top, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(FileNotFoundError):
            info = path.stat()
            # The pool's image holds only what its mount shows.
            if (
                info.st_size
                and info.st_mtime >= since
                and path.is_file()
                and path.name != "pool.img"
            ):
                with path.open("rb") as file:
                    found[path] = search(file.fileno(), written_spans(file.fileno()), needles)
    return {path.relative_to(folder): hits for path, hits in found.items() if hits}


def search_memory(pid, needles):
    mappings = (line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
    spans = [
        [int(edge, 16) for edge in span.split("-")] for span, mode, *_ in mappings if "rw-" in mode
    ]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return search(memory.fileno(), spans, needles)


def test_a_used_secret_is_found_nowhere(stack, sandboxes, world, vault):
    """A marker that comes by the same way, unmasked, shows that each search can find things."""
    vm = Guest(stack, sandboxes.create().id)
    began = time.time() - 1
    places = {"header": BEARER, "basic": ("--basic", "me"), "query": ("--query", "key")}
    names = dict(zip(places, ("a.test", "b.test", "shared.test"), strict=True))
    values = [vault.set(name, "--host", names[name], *flags) for name, flags in places.items()]
    marker = f"marker-{secrets.token_hex(12)}".encode()
    world.routes["/marker"] = lambda web: web.reply(marker)
    world.routes["/broken"] = lambda web: web.wfile.write(web.reflection + b"\r\n\r\n")
    vm.allow(*names.values(), secrets=list(places))
    urls = f"https://{{{','.join(names.values())}}}/{{marker,echo,echo-split,echo-gzip,broken}}"
    vm.sh(f"curl -v --cacert {OWN_TRUST} '{urls}' >/seen 2>&1; env >>/seen; sync")
    assert len(world.requests) == 15
    assert all(seen.headers["Authorization"] or "canary" in seen.target for seen in world.requests)
    checkpoint = stack.berth("checkpoint", vm).out

    needles = [marker, *(value.encode() for value in values)]
    needles.append(base64.b64encode(f"me:{values[1]}".encode()))
    assert search_memory(vmm_pid(stack, vm), needles) == {marker}
    found = search_files(stack.home, began, needles)
    assert set().union(*found.values()) == {marker}, found
    assert {"disks", "snapshots"} <= {part for path in found for part in path.parts}
    assert "memory" in {path.name for path in found}

    dump = stack.pg_dump()
    assert b"/echo-split" in dump
    assert not [text for text in needles[1:] if text in dump or text.hex().encode() in dump]
    stack.berth("checkpoint", "rm", checkpoint)
