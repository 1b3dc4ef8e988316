"""What the api, template and credential services cannot do, though they run as root.

A second copy of each is started with the running one's environment. It confines itself, finds its
socket taken and exits, and a preloaded library then tries each thing from within it.
"""

import ctypes
import re
import socket
from pathlib import Path

import pytest

from support import BIN, run

PROBE = r"""
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int dial(const char *path, int type)
{
    struct sockaddr_un to = {AF_UNIX};
    strncpy(to.sun_path, path, sizeof(to.sun_path) - 1);
    int fd = socket(AF_UNIX, type, 0);
    return fd < 0 ? -1 : connect(fd, (void *)&to, sizeof(to));
}

static int attempt(const char *verb, const char *what)
{
    struct stat after;
    if (!strcmp(verb, "read")) return open(what, O_RDONLY);
    if (!strcmp(verb, "write")) return open(what, O_WRONLY | O_CREAT, 0600);
    if (!strcmp(verb, "remove")) return unlink(what);
    if (!strcmp(verb, "dial")) return dial(what, SOCK_STREAM);
    if (!strcmp(verb, "packets")) return dial(what, SOCK_SEQPACKET);
    if (!strcmp(verb, "signal")) return kill(atoi(what), 0);
    if (!strcmp(verb, "run")) return system(what) == 0 ? 0 : -1;
    if (strcmp(verb, "chmod") || chmod(what, 0604) < 0 || stat(what, &after) < 0) abort();
    return after.st_mode & S_IROTH ? 0 : -1;
}

__attribute__((destructor)) static void probe(void)
{
    char *rest = strdup(getenv("PROBES")), *line;
    unsetenv("LD_PRELOAD");
    while ((line = strsep(&rest, "\n"))) {
        const char *verb = strsep(&line, " ");
        if (attempt(verb, line) >= 0)
            printf("%s %s\n", verb, line);
    }
}
"""
CONFINED = ("api", "template", "credential")
LANDLOCK_ABI = ctypes.CDLL(None).syscall(444, None, 0, 1)


@pytest.fixture(scope="module")
def possible(stack, tmp_path_factory):
    """Gives a function that returns those of some probes that succeed in a service."""
    library = tmp_path_factory.mktemp("probe") / "probe.so"
    library.with_suffix(".c").write_text(PROBE)
    run("cc", "-shared", "-fPIC", "-o", library, library.with_suffix(".c"))

    def attempt(name, probes, **settings):
        entries = Path(f"/proc/{stack.pid(name)}/environ").read_text().split("\0")
        env = dict(entry.split("=", 1) for entry in entries if entry) | settings
        env |= {"LD_PRELOAD": str(library), "PROBES": "\n".join(probes)}
        result = run(BIN / f"berth-{name}", env=env, check=False)
        assert result.code == 1 and "another server is listening" in result.err
        return result.out.splitlines(), result.err

    return attempt


@pytest.mark.parametrize("name", CONFINED)
def test_a_service_cannot_use_what_root_could(stack, possible, tmp_path, name):
    home, run_dir, file = stack.home, stack.run_dir, tmp_path / "of-root"
    file.touch(0o600)
    probes = [
        *(f"{verb} {file}" for verb in ("read", "write", "chmod", "remove")),
        f"write {tmp_path}/new",
        f"packets {next(run_dir.glob('keeper/*.sock'))}",
        "run true",
    ]
    if name != "credential":
        probes += [f"read {home}/master.key", f"write {home}/master.key", f"write {home}/url"]
        probes += [f"write {home}/admin.key"]
    if LANDLOCK_ABI >= 6:
        probes += [f"signal {stack.pid('keeper')}"]
    if LANDLOCK_ABI >= 9:
        strangers = {"api": "injection", "template": "credential", "credential": "vm"}
        probes += [f"dial {run_dir}/{strangers[name]}/grpc.sock", f"dial {tmp_path}/s"]
    needed = [f"dial {run_dir}/postgres/.s.PGSQL.5432"]

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{tmp_path}/s")
        server.listen()
        assert possible(name, needed + probes)[0] == needed
        assert possible(name, needed + probes, BERTH_CONFINE="off")[0] == needed + probes


@pytest.mark.parametrize("name", CONFINED)
@pytest.mark.parametrize("confine", ["on", "off"])
def test_a_service_is_not_dumpable_so_no_other_reads_it(stack, possible, name, confine):
    other = "template" if name == "credential" else "credential"
    needed = [f"dial {stack.run_dir}/postgres/.s.PGSQL.5432"]
    probes = [*needed, f"read /proc/{stack.pid(name)}/environ"]
    assert possible(other, probes, BERTH_CONFINE=confine)[0] == needed


@pytest.mark.parametrize("name", CONFINED)
def test_every_thread_is_filtered(stack, name):
    statuses = run("cat", *Path(f"/proc/{stack.pid(name)}/task").glob("*/status"), check=False).out
    (ours,) = re.findall(r"Seccomp_filters:\s+(\d+)", Path("/proc/self/status").read_text())
    assert set(re.findall(r"Seccomp_filters:\s+(\d+)", statuses)) == {str(int(ours) + 1)}


def test_a_certificate_beside_the_master_key_is_warned_of(stack, possible):
    warning = f"can read {stack.home}/master.key"
    assert warning not in stack.log("api")
    assert warning in possible("api", ["run true"], BERTH_HTTPS_CERT=f"{stack.home}/tls.crt")[1]


def test_the_share_folder_may_hold_links(possible, tmp_path):
    share, linked, beside = (tmp_path / name for name in ("share", "linked", "beside"))
    share.mkdir()
    linked.touch()
    beside.touch()
    (share / "base.digest").symlink_to(linked)
    probes = [f"read {share}/base.digest", f"read {beside}"]
    assert possible("template", probes, BERTH_SHARE_DIR=str(share))[0] == probes[:1]
