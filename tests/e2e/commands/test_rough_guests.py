"""Guests that run out of something, or turn on their own agent."""

from commands.processes import Processes

# Starts sleeping children until the kernel refuses, and stays.
FORK_UNTIL_REFUSED = """
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int rest(void *unused) { return pause(); }
int main(void) {
    while (clone(rest, (char *)malloc(8192) + 8192, CLONE_VM | CLONE_FILES, NULL) > 0) {}
    perror("clone");
    return pause();
}
"""


def test_a_memory_hog_is_reported_and_others_go_on(sandboxes):
    processes = Processes(sandboxes.create("--memory", "256M"))
    busy = processes.detach("for i in {1..8}; do while :; do :; done & done; wait")
    exit = processes.post(argv=["tail", "/dev/zero"]).json["exit"]
    assert (exit["code"], exit["out_of_memory"]) == (137, True)
    assert processes.run("echo ok")["stdout"] == "ok\n"
    assert processes.get(busy)["state"] == "running"
    assert not processes.run("kill -9 $$")["exit"]["out_of_memory"]


def test_a_command_that_takes_every_pid_it_can_starves_no_other(sandbox):
    processes = Processes(sandbox)
    sandbox.sh("gcc -D_GNU_SOURCE -x c -o /tmp/hog -", input=FORK_UNTIL_REFUSED)
    hog = processes.detach("/tmp/hog 2>&1")
    processes.wait_output(hog, b"Resource temporarily unavailable")
    assert sandbox.sh("echo ok | cat") == "ok"
    processes.act(hog, "kill")
    assert processes.count("/tmp/hog") == 0


def test_a_full_disk_and_a_ruined_etc_stop_neither_commands_nor_a_fork(stack, sandboxes):
    parent = sandboxes.create()
    parent.sh(
        "rm -r /etc/{hosts,hostname,machine-id,passwd,group,ssl} /dev/urandom;"
        "mkfifo /etc/{hosts,passwd}; mkdir /etc/hostname;"
        "for size in 1T 1G 1M; do fallocate -l $size /fill$size; done;"
        "! cat /dev/zero > /rest"
    )
    refusal = stack.http.put(
        f"{parent.path}/files", params={"path": "/more"}, data=b"x" * (1 << 20), expect=None
    )
    assert refusal.error["code"] == "resource_exhausted"
    assert "No space left" in refusal.error["message"]

    child = sandboxes.adopt(stack.berth("fork", parent).out)
    assert child.sh("uname -n") != parent.sh("uname -n")


def test_a_guest_s_own_network_and_cgroups_cannot_cut_the_channel(sandbox):
    lower_link = (
        "import fcntl, socket, struct;"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'eth0', 0))"
    )
    sandbox.exec("python3", "-c", lower_link)
    sandbox.sh("echo $$ > /sys/fs/cgroup/cgroup.procs; rmdir /sys/fs/cgroup/berth/{*/,}")
    assert sandbox.sh("cat /sys/class/net/eth0/operstate") == "down"
    assert sandbox.sh("cat /proc/self/cgroup").startswith("0::/berth/")
