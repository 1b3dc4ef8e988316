"""What `berth doctor` says of the VMM."""


def checks(stack, **settings):
    found = stack.berth("doctor", "--json", env=settings, check=False).json
    return {each["name"]: each for each in found}


def test_it_says_what_was_chosen_and_why(stack):
    host = stack.grpc("vm").VmService.GetHost()
    chosen = checks(stack)["vmm"]
    assert (chosen["vmm"], chosen["ok"]) == (host.vmm, not host.emulated)
    assert chosen["reason"].startswith("it passed its self-test")
    order = ["firecracker", "qemu", "qemu-tcg"]
    for better in order[: order.index(host.vmm)]:
        assert f"; {better} cannot run: " in chosen["reason"]
    assert f"vmm: {host.vmm} on node {chosen['node']}: {host.reason}" in stack.berth("doctor").out


def test_only_a_host_that_will_run_qemu_needs_it(stack):
    absent = {"BERTH_QEMU": "/absent/qemu"}
    assert "/absent/qemu" in checks(stack, BERTH_VMM="qemu-tcg", **absent)["qemu"]["problem"]
    assert checks(stack, BERTH_VMM="firecracker", **absent)["qemu"]["ok"]
