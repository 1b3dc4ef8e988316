"""docker-compose.yml, running under a project name and on a port of a test's own."""

import json
import secrets
import shlex
import shutil

from compose import images
from support import ROOT, Client, run, wait_until
from support.stack import free_port

COMPOSE = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
NETWORKS = ("front", "data", "store", "egress")


def name_of(labels):
    number = labels["com.docker.compose.container-number"]
    return labels["com.docker.compose.service"] + ("" if number == "1" else number)


class Project(Client):
    url = published_url = key = ""

    def __init__(self, folder):
        self.name = f"berthtest{secrets.token_hex(4)}"
        self.variables = images.build_arguments() | {
            "COMPOSE_PROJECT_NAME": self.name,
            "COMPOSE_HTTP_TIMEOUT": 300,
            "BERTH_IMAGE": "berth-test",
            "BERTH_PORT": free_port(),
            "BERTH_DNS": "127.0.0.1",  # so that no gateway asks Docker's resolver
            "BERTH_BUILD_NETWORK": "host",
        }
        self.override(folder / "override.json")

    def override(self, path):
        """Takes the route out from every network. Each health check costs a `docker exec`, which
        adds up to much of a core, so they are made rarer."""
        names = self.compose("config", "--services").out.split()
        changes = {
            "networks": {name: {"internal": True} for name in NETWORKS},
            "services": {name: {"healthcheck": {"interval": "15s"}} for name in names},
        }
        path.write_text(json.dumps(changes))
        self.variables["COMPOSE_FILE"] = f"{ROOT / 'docker-compose.yml'}:{path}"

    def compose(self, *args, **options):
        return self.run(*COMPOSE, *args, env=self.variables, cwd=ROOT, timeout=1500, **options)

    def up(self, *args):
        self.compose("up", "--detach", *args)
        wait_until(self.is_healthy, "every container to be healthy", timeout=600, longest_pause=3)
        words = shlex.split(self.compose("exec", "-T", "api", "berth", "env").out)
        exports = dict(word.split("=", 1) for word in words if word != "export")
        self.published_url, self.key = exports["BERTH_URL"], exports["BERTH_API_KEY"]
        # Docker publishes no port of an internal network, but the host is on its bridge.
        [front] = self.containers()["balancer"]["NetworkSettings"]["Networks"].values()
        self.url = f"http://{front['IPAddress']}:{self.variables['BERTH_PORT']}"

    def containers(self):
        """What Docker says of each, by its service's name. Replicas are "api2" and so on."""
        label = f"label=com.docker.compose.project={self.name}"
        ids = run("docker", "ps", "--all", "--quiet", "--filter", label).out.split()
        found = json.loads(run("docker", "inspect", *ids).stdout) if ids else []
        return {name_of(each["Config"]["Labels"]): each for each in found}

    def is_healthy(self):
        containers = self.containers()
        restarted = [name for name, each in containers.items() if each["RestartCount"]]
        assert not restarted, f"these keep ending: {restarted}"
        return all(each["State"]["Health"]["Status"] == "healthy" for each in containers.values())

    def logs(self):
        return self.compose("logs", "--no-color", "--tail=20", check=False).out
