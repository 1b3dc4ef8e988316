"""A Debian machine that has never seen the checkout: a container with systemd and no network."""

import hashlib
import secrets

from compose import images
from support import ROOT, run, wait_until

GROUPS = ("libraries", "node", "host")
DOCKERFILE = """
FROM {base}
COPY scripts /setup/scripts
RUN /setup/scripts/packages {groups} && rm -r /setup \\
    && apt-get install -qy --no-install-recommends systemd dbus man-db procps \\
    && echo 'path-include=/usr/share/man/man1/berth*' >/etc/dpkg/dpkg.cfg.d/zz-berth
"""
# The cgroups are the container's own. /proc/sys and /sys stay read-only.
BOOT = """
for cgroup in $(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET); do
    mount --options remount,bind,rw "$cgroup"
done
mount --make-rprivate / && mount --make-rshared /
exec /lib/systemd/systemd
"""
OPTIONS = [
    "--network=none",
    "--cgroupns=private",
    "--env=container=docker",
    "--stop-signal=SIGRTMIN+3",
    "--tmpfs=/run",
    "--volume=/var/lib/berth",
    "--volume=/usr/share/berth",
    "--security-opt=seccomp=unconfined",
    "--security-opt=apparmor=unconfined",
    "--device=/dev/net/tun",
    "--device=/dev/loop-control",
    "--device-cgroup-rule=b 7:* rwm",
    *(f"--cap-add={name}" for name in ("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE")),
]


def image():
    """Has what the package depends on and recommends, and is kept until that changes."""
    dockerfile = DOCKERFILE.format(base=images.debian_image(), groups=" ".join(GROUPS)).encode()
    packages = run(ROOT / "scripts/packages", "--list", *GROUPS).stdout
    tag = f"berth-test-systemd:{hashlib.sha256(dockerfile + packages).hexdigest()[:16]}"
    if not images.exists(tag):
        files = {name: ROOT / name for name in ("scripts/packages", "scripts/lib/common.sh")}
        images.build(tag, dockerfile, files, "--network=host")
    return tag


class Machine:
    def __init__(self, package):
        self.name = f"berth-test-{secrets.token_hex(4)}"
        mount = f"--volume={package}:/berth.deb:ro"
        run("docker", "create", f"--name={self.name}", mount, *OPTIONS, image(), "sh", "-c", BOOT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        run("docker", "rm", "--force", "--volumes", self.name)

    def sh(self, script, **options):
        return run("docker", "exec", self.name, "bash", "-ec", script, timeout=900, **options)

    def boot(self):
        run("docker", "restart", "-t", 600, self.name, timeout=900)
        wait_until(
            lambda: self.sh("systemctl is-active multi-user.target", check=False).code == 0,
            "systemd to finish booting",
            timeout=300,
        )

    def pid(self, name):
        return int(self.sh(f"systemctl show --value -p MainPID berth-{name}").out)
