"""A guest's use of CPU, memory and disk."""

from support import wait_until

MIB = 1 << 20


def test_metrics_follow_the_guest_and_wake_nothing(stack, sandboxes):
    box = sandboxes.create("--memory", "512M")

    def samples(sandbox=box, **params):
        return stack.http.get(f"{sandbox.path}/metrics", params=params).json["samples"]

    [before] = samples()
    assert 400 * MIB < before["memory_bytes"] <= 512 * MIB
    assert before["cpus"] == int(box.sh("nproc"))
    box.sh("fallocate -l 100M /big; fallocate -l 100M /dev/shm/big")
    [after] = stack.berth("metrics", box, "--json").json
    assert after["disk_used_bytes"] - before["disk_used_bytes"] >= 100 * MIB
    assert after["memory_used_bytes"] - before["memory_used_bytes"] >= 80 * MIB

    busy = box.exec("bash", "-c", "while :; do :; done", flags=["--detach"]).out
    wait_until(lambda: samples()[0]["cpu_percent"] > 60 / before["cpus"], "a busy CPU")
    stack.berth("kill", box, busy)
    wait_until(lambda: len(samples(history="true")) > 1, "a kept sample")
    assert len(stack.berth("metrics", box, "--history").out.splitlines()) > 2

    oldest = samples(history="true")[0]
    child = sandboxes.adopt(stack.berth("fork", box).out)
    assert samples(child, history="true")[0]["taken_at"] > oldest["taken_at"]

    stack.berth("suspend", box)
    assert "suspended" in stack.http.get(f"{box.path}/metrics", expect=409).error["message"]
    assert box.state == "suspended"
