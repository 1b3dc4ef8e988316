"""Berth through docker-compose.yml. The tests share one project, and the last takes it down."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from compose import images
from compose.project import Project
from support import SERVICES, Sandboxes, run, wait_until

NODE = {"keeper", "vm", "network", "volume"}
REPLICAS = ["api", "api2", "api3"]
SCALE = ["--scale", "api=3"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compose"))
    try:
        project.compose("build")
        project.up(*SCALE)
        yield project
    finally:
        print(project.logs())
        project.compose("down", "--volumes")
        images.prune()


@pytest.fixture
def project(running):
    """Prints the logs, which pytest shows if the test has failed."""
    yield running
    print(running.logs())


def test_a_command_runs_in_a_guest_kernel(project):
    argv = ["run", "--", "python3", "-c", "import platform; print(platform.release())"]
    release = project.berth(*argv).out
    assert release.startswith("6.12") and "cloud" in release
    assert project.compose("exec", "-T", "api", "berth", *argv).out == release


def test_replicas_that_start_together_boot_one_base(running):
    log = running.compose("logs", "--no-color", "api").out
    assert log.count("once for 1 vCPU") == 1


def test_status_tells_what_it_can_see_from_outside(project):
    status = project.berth("status", "--json").json
    assert status["services"] == [{"name": "api", "pid": None, "healthy": True}]
    assert [node["ready"] for node in status["nodes"]] == [True]


def test_only_the_nodes_containers_have_privileges(project):
    containers = project.containers()
    assert set(containers) == {
        *SERVICES,
        *REPLICAS,
        "keeper",
        "postgres",
        "redis",
        "s3",
        "balancer",
    }
    for name, container in containers.items():
        host = container["HostConfig"]
        assert not host["Privileged"] and host["ReadonlyRootfs"], name
        assert {mount["Type"] for mount in container["Mounts"]} <= {"volume"}, name
        status = Path(f"/proc/{container['State']['Pid']}/status").read_text()
        assert ("CapBnd:\t0000000000000000" in status) == (name not in NODE), name


def test_no_network_of_the_test_has_a_route_out(project):
    attached = (each["NetworkSettings"]["Networks"] for each in project.containers().values())
    names = {name for networks in attached for name in networks} - {"none"}
    networks = run("docker", "network", "inspect", *names).json
    assert {network["Internal"] for network in networks} == {True}


def test_only_the_balancer_is_published_and_env_names_its_port(project):
    port = str(project.variables["BERTH_PORT"])
    published = {
        name: bindings
        for name, each in project.containers().items()
        if (bindings := each["HostConfig"]["PortBindings"])
    }
    assert published == {"balancer": {f"{port}/tcp": [{"HostIp": "127.0.0.1", "HostPort": port}]}}
    assert project.published_url == f"http://127.0.0.1:{port}"


def test_an_image_is_built_before_any_service_needs_it(project):
    order = project.compose("config", "--services").out.split()
    used = {name: each["Image"] for name, each in project.containers().items()}
    firsts = {next(name for name in order if used[name] == image) for image in used.values()}
    assert firsts == {"postgres", "keeper"}


def test_the_image_has_what_builds_templates(project):
    listing = project.compose(
        "exec", "-T", "api", "tar", "tf", "/usr/local/share/berth/builder.tar"
    )
    assert "./bin/buildah" in listing.out


def test_the_node_holds_no_database_login(project):
    def logins(name):
        listed = project.compose("exec", "-T", name, "ls", "/etc/berth/logins", check=False)
        return listed.out.split()

    assert logins("api") == ["api", "redis"]
    assert {login for name in NODE for login in logins(name)} == {"s3"}


def test_the_gateway_runs_and_its_refusals_are_recorded(project):
    with Sandboxes(project) as sandboxes:
        sandbox = sandboxes.create("--allow", "allowed.test")
        assert sandbox.exec("getent", "hosts", "denied.test", check=False).code == 2
        wait_until(lambda: "denied.test" in project.berth("audit", "--sandbox", sandbox).out)


def test_a_command_goes_on_while_its_services_are_recreated(project):
    recreated = ["api", "vm", "network", "volume"]
    script = "echo before; until [ -e /tmp/go ]; do sleep 0.2; done; echo after; exit 7"
    with Sandboxes(project) as sandboxes:
        sandbox = sandboxes.create()
        patient = {"BERTH_RETRY_TIME": "10m"}
        with project.spawn("exec", sandbox, "--", "sh", "-c", script, env=patient) as command:
            try:
                assert command.stdout.readline() == b"before\n"
                before = project.containers()
                project.up("--no-deps", "--force-recreate", *SCALE, *recreated)
                after = project.containers()
                changed = {name for name in before if before[name]["Id"] != after[name]["Id"]}
                assert changed == {*recreated, *REPLICAS}

                sandbox.sh("touch /tmp/go")
                assert command.communicate(timeout=120)[0] == b"after\n"
                assert command.returncode == 7
            finally:
                command.kill()
        assert sandboxes.create().sh("echo new") == "new"


def test_every_replica_takes_connections_and_any_one_serves_a_stream(project):
    containers = project.containers()
    port = f":{project.variables['BERTH_PORT']:04X}"

    def connections(name):
        table = Path(f"/proc/{containers[name]['State']['Pid']}/net/tcp").read_text()
        rows = [line.split() for line in table.splitlines()]
        return {row[2] for row in rows if row[1].endswith(port) and row[3] == "01"}

    def are_spread():
        with ExitStack() as held:
            for _ in range(12):
                connection = held.enter_context(closing(project.http.connect()))
                connection.request("GET", "/v1/sandboxes")
                assert connection.getresponse().status == 401
            return all(len(connections(name)) >= 2 for name in REPLICAS)

    wait_until(are_spread, "the balancer to find every replica")

    script = "echo before; until [ -e /tmp/go ]; do sleep 0.2; done; echo after"
    with Sandboxes(project) as sandboxes:
        sandbox = sandboxes.create()
        with project.spawn("exec", sandbox, "--", "sh", "-c", script) as command:
            try:
                assert command.stdout.readline() == b"before\n"
                *busy, _ = sorted(REPLICAS, key=lambda name: -len(connections(name)))
                run("docker", "rm", "--force", *(containers[name]["Id"] for name in busy))
                sandbox.sh("touch /tmp/go")
                assert command.communicate(timeout=120)[0] == b"after\n"
            finally:
                command.kill()


@pytest.mark.long
def test_a_drained_sandbox_wakes_from_s3_on_an_empty_node(project):
    with Sandboxes(project) as sandboxes:
        sandbox = sandboxes.create()
        sandbox.sh("echo only in memory > /dev/shm/note")
        node = project.http.get("/v1/nodes").json["nodes"][0]["id"]
        assert project.http.post(f"/v1/nodes/{node}:drain", {}).json["suspended"] == 1
        key = project.key

        project.compose("down")
        run("docker", "volume", "rm", f"{project.name}_node")
        project.up()
        assert project.key == key
        assert sandbox.sh("cat /dev/shm/note") == "only in memory"


def test_down_leaves_nothing_on_the_host(project):
    project.berth("create")
    keeper = project.containers()["keeper"]
    pool = next(Path(m["Source"]) for m in keeper["Mounts"] if m["Name"].endswith("_node"))
    image = (pool / "pool.img").stat()

    def holds_pool():
        loops = run("losetup", "--list", "--noheadings", "--output", "BACK-INO").out.split()
        return str(image.st_ino) in loops

    def cgroups():
        return [path for path, _, _ in os.walk("/sys/fs/cgroup") if keeper["Id"] in path]

    assert holds_pool() and cgroups()
    assert project.name not in Path("/proc/self/mountinfo").read_text()
    project.compose("down")
    wait_until(lambda: not holds_pool(), "the pool's loop device to go")
    assert not cgroups()
    assert project.name not in Path("/proc/self/mountinfo").read_text()
