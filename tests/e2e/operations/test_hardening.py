"""How the programs are built, and what privileges they keep."""

import re
import resource
from pathlib import Path

import pytest

from support import BIN, SERVICES, run

# Bit numbers from linux/capability.h.
CAPABILITIES = {
    "chown": 0,
    "dac_override": 1,
    "dac_read_search": 2,
    "fowner": 3,
    "kill": 5,
    "net_bind_service": 10,
    "net_admin": 12,
    "sys_admin": 21,
    "mknod": 27,
    "sys_ptrace": 19,
}
ON_A_NODE = "dac_override net_bind_service chown dac_read_search fowner sys_admin"
KEPT = {
    **dict.fromkeys(("api", "template", "credential"), "dac_override net_bind_service"),
    "vm": f"{ON_A_NODE} kill mknod net_admin sys_ptrace",
    "network": f"{ON_A_NODE} net_admin",
    "volume": f"{ON_A_NODE} mknod",
}


def test_every_program_is_built_hardened():
    programs = sorted(BIN.glob("berth*"))
    assert len(programs) > len(SERVICES)
    for program in programs:
        elf = run("readelf", "--wide", "--headers", "--dynamic", "--dyn-syms", program).out
        wanted = {
            "position independent": r"Flags:.* PIE",
            "read-only relocations": "GNU_RELRO",
            "bound at start": "BIND_NOW",
            "no executable stack": r"GNU_STACK .* RW +0x",
            "stack protector": "__stack_chk_fail",
            "fortified calls": r"__\w+_chk@",
        }
        missing = [name for name, pattern in wanted.items() if not re.search(pattern, elf)]
        assert not missing, program


@pytest.mark.parametrize("name", SERVICES)
def test_every_thread_of_a_service_keeps_only_its_capabilities(stack, name):
    allowed = sum(1 << CAPABILITIES[capability] for capability in KEPT[name].split())
    statuses = run("cat", *Path(f"/proc/{stack.pid(name)}/task").glob("*/status"), check=False).out
    masks = re.findall(r"^Cap(?:Prm|Eff|Bnd|Amb):\s+(\w+)", statuses, re.MULTILINE)
    assert {int(mask, 16) & ~allowed for mask in masks} == {0}
    assert set(re.findall(r"NoNewPrivs:\s+(\d)", statuses)) == {"1"}


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_leaves_no_core(stack, name):
    limits = Path(f"/proc/{stack.pid(name)}/limits").read_text()
    size = min(1, resource.getrlimit(resource.RLIMIT_CORE)[1] % 2**64)
    assert re.search(rf"Max core file size +{size} +{size} ", limits)
