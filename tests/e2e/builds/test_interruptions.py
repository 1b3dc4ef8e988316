"""Builds that are cancelled, or meet a restart."""

import pytest

from builds.registries import NAME, PLAIN
from support import wait_until
from templates.images import busybox, tar

pytestmark = pytest.mark.timeout(1800)


class Build:
    def __init__(self, stack, name, **recipe):
        self.stack, self.name = stack, name
        self.id = stack.http.post("/v1/builds", {"name": name} | recipe).json["id"]
        self.path = f"/v1/builds/{self.id}"

    def has_machine(self):
        sql = f"SELECT id FROM berth_api.machines WHERE operation_id = '{self.id}'"
        return bool(self.stack.psql(sql))

    def await_output(self, text):
        cli = self.stack.spawn("template", "logs", self.id)
        assert any(line.strip() == text for line in cli.stdout)
        cli.kill()
        cli.communicate()

    def end(self):
        def ended():
            build = self.stack.http.get(self.path).json
            return build["state"] != "running" and build

        return wait_until(ended, "the build to end", timeout=600)

    def assert_left_nothing(self):
        wait_until(lambda: not self.has_machine(), "the builder to go", timeout=300)
        self.stack.http.get(f"/v1/templates/{self.name}", expect=404)


def test_a_cancelled_build_leaves_nothing(stack):
    build = Build(stack, "cut", dockerfile="FROM scratch\n", upload=True)
    wait_until(build.has_machine, "the builder")
    assert stack.http.post(f"{build.path}:cancel").json["state"] == "cancelled"
    build.assert_left_nothing()


@pytest.mark.parametrize(("service", "said"), [("api", "interrupted"), ("vm", "builder was lost")])
def test_a_build_fails_cleanly_if_a_service_is_killed_during_a_step(stack, service, said):
    step = '["/busybox", "sh", "-c", "echo begun; sleep 900"]'
    dockerfile = f"FROM scratch\nRUN --mount=source=busybox,target=/busybox,type=bind {step}\n"
    build = Build(stack, f"killed-{service}", dockerfile=dockerfile, upload=True)
    stack.http.put(f"{build.path}/upload", data=tar(busybox()))
    build.await_output(b"begun")
    stack.kill(service)
    assert said in build.end()["error"]["message"]
    build.assert_left_nothing()


def test_a_build_survives_the_restart_of_the_other_services(stack, sandboxes):
    with stack.fault("api.build.built", "hold") as held:
        build = Build(stack, "survivor", image=f"{PLAIN}/{NAME}:1", plain_http=True)
        wait_until(lambda: held.reached, "the builder to finish", timeout=600)
        for service in ("template", "volume", "network", "credential"):
            stack.kill(service)
    assert build.end().get("error") is None
    sandbox = sandboxes.create("--template", "survivor")
    assert sandbox.exec("/busybox", "cat", "/platform").out == "amd64"
