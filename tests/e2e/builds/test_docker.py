"""Docker inside a sandbox."""

import pytest

from support import artifact, wait_until
from templates.images import busybox, entry, tar

pytestmark = pytest.mark.timeout(1800)

# dockerd gives a containerd of its own 15 seconds to start, which emulation may overrun.
START = "containerd & until [ -S /run/containerd/containerd.sock ]; do sleep 1; done; dockerd"
READY = "[ -S /run/docker.sock ] && curl -sf --unix-socket /run/docker.sock localhost/_ping"


@pytest.mark.long
def test_a_template_with_docker_running_serves_from_a_container(stack, sandboxes):
    source = sandboxes.create("--memory", "1G")
    packages = (artifact("docker") / "docker.tar").read_bytes()
    place = {"path": "/", "archive": "true"}
    stack.http.put(f"{source.path}/files", data=packages, params=place, timeout=900)
    daemon = ["--start", START, "--ready", READY, "--ready-timeout", "15m"]
    stack.berth("template", "save", "docker", source, *daemon, timeout=1500)
    source.delete()

    sandbox = sandboxes.create("--template", "docker")
    sandbox.exec("docker", "import", "-", "tiny", input=tar(busybox(), entry("www/page", b"hi")))
    limits = "--memory 32m --publish 8080:80"
    sandbox.sh(f"docker run -d --name web {limits} tiny /busybox httpd -f -h /www", timeout=900)
    fetch = "curl -sf $(hostname -I | cut -d' ' -f1):8080/page"
    assert wait_until(lambda: sandbox.sh(fetch, check=False), "the container's server") == "hi"
    assert sandbox.sh("docker exec web /busybox cat /sys/fs/cgroup/memory.max") == str(32 << 20)
    assert sandbox.sh("docker info -f '{{.Driver}}'") == "overlay2"
