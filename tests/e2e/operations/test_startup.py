"""Wrong settings, dependencies that come late, and stopping."""

import json
import socket

import pytest

from operations.programs import Programs
from support import SERVICES, wait_until
from support.authority import Authority
from support.grpc_client import Grpc
from vault.service import new_id

WRONG_ANYWHERE = [
    ("BERTH_LOG_LEVEL", "loud"),
    ("BERTH_STOP_DELAY", "soon"),
    ("BERTH_MONITOR_LISTEN", "nowhere"),
    ("BERTH_TLS_DIR", "/nonexistent"),
    ("BERTH_{}_GRPC", "unix://relative"),
    ("BERTH_{}_GRPC", "http://127.0.0.1"),
    ("BERTH_{}_GRPC_LISTEN", "127.0.0.1:port"),
    ("BERTH_{}_GRPC_LISTEN", "127.0.0.1:1"),  # with no certificate
]
WRONG_DATABASE = [
    ("BERTH_DATABASE_URL", "mysql://user:hunter2@127.0.0.1/x"),
    ("BERTH_DATABASE_URL", "postgresql://user:hunter2@127.0.0.1:port/x"),
    ("BERTH_DATABASE_URL", "postgresql://user:hunter2@127.0.0.1:1/x?sslmode=on"),
    ("BERTH_{}_DATABASE_URL", "postgresql://user:hunter2@127.0.0.1:1/x?sslrootcert=/nonexistent"),
    ("BERTH_DATABASE_CONNECTIONS", "1"),
]
WRONG = {
    "api": [
        *WRONG_DATABASE,
        ("BERTH_LISTEN", "nowhere"),
        ("BERTH_WARM_POOL", "-1"),
        ("BERTH_MEMORY_CAPACITY", "plenty"),
        ("BERTH_ADMIN_KEY_FILE", "/proc/none/key"),
        ("BERTH_TEMPLATE_GRPC", "127.0.0.1:1"),
        ("BERTH_REDIS_URL", "http://:hunter2@127.0.0.1:1"),
        ("BERTH_REDIS_URL", "redis://:hunter2@127.0.0.1:1/first"),
        ("BERTH_REDIS_URL", "redis://:hunter2@127.0.0.1:1?ca=/nonexistent"),
        ("BERTH_REDIS_URL", "rediss://:hunter2@127.0.0.1:1?ca=/nonexistent"),
        ("BERTH_REDIS_URL", "rediss://:hunter2@127.0.0.1:1?verify=no"),
    ],
    "template": [*WRONG_DATABASE, ("BERTH_SHARE_DIR", "/nonexistent")],
    "credential": [
        *WRONG_DATABASE,
        ("BERTH_MASTER_KEY_FILE", "/proc/none/key"),
        ("BERTH_INJECTION_GRPC_LISTEN", "nowhere"),
    ],
    "vm": [
        ("BERTH_VMM", "xen"),
        ("BERTH_EMULATION", "maybe"),
        ("BERTH_SELF_TEST_TIMEOUT", "soon"),
        ("BERTH_DISK_IOPS", "many"),
    ],
    "network": [
        ("BERTH_DNS", "resolver"),
        ("BERTH_UPSTREAM_CA", "/nonexistent"),
        ("BERTH_EGRESS_CONNECTIONS", "0"),
        ("BERTH_INJECTION_GRPC", "127.0.0.1:1"),
    ],
    "volume": [
        ("BERTH_POOL_SIZE", "big"),
        ("BERTH_POOL_SIZE", "1M"),
        ("BERTH_STORE_THREADS", "0"),
        ("BERTH_STORE_URL", "ftp://key:hunter2@127.0.0.1:1/x"),
        ("BERTH_STORE_URL", "s3://key:hunter2@127.0.0.1:1/bucket?ca=/nonexistent"),
    ],
}


@pytest.fixture(scope="module")
def idle(stores):
    with Programs(stores) as programs:
        programs.start("keeper")
        yield programs


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [(name, *wrong) for name in SERVICES for wrong in WRONG_ANYWHERE + WRONG[name]],
)
def test_a_wrong_setting_stops_a_service_and_is_named(idle, name, key, value):
    key = key.format(name.upper())
    result = idle.run(name, **{key: value})
    last = json.loads(result.err.splitlines()[-1])
    assert (result.code, last["level"]) == (1, "error")
    assert key in last["message"]
    assert "hunter2" not in result.err


def test_a_port_in_use_or_another_service_s_certificate_is_named(idle, tmp_path):
    tls = Authority(tmp_path).issue_host("n1")
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = idle.run("template", BERTH_TLS_DIR=tls, BERTH_TEMPLATE_GRPC_LISTEN=address)
    assert "BERTH_TEMPLATE_GRPC_LISTEN: cannot listen on" in result.err
    assert (
        "is for the role api, not template" in idle.run("template", BERTH_TLS_DIR=tls / "api").err
    )


def assert_waiting(programs, name, monitor, reason):
    programs.wait_logged(name, reason)
    assert (monitor.probe("/healthz"), monitor.probe("/readyz")) == (200, 503)
    assert monitor.value("berth_ready") == 0
    assert "not ready" in programs.run(name, "--check").err


def wait_ready(programs, name, monitor):
    wait_until(lambda: monitor.probe("/readyz") == 200, f"{name} to be ready", timeout=400)
    assert programs.run(name, "--check").code == 0


def test_the_api_and_its_services_wait_for_the_database_and_for_each_other(programs, stores):
    database = new_id()
    programs.settings["BERTH_DATABASE_URL"] = stores.database_url(database)
    monitors = {name: programs.start(name) for name in ("api", "template", "credential")}
    for name, monitor in monitors.items():
        assert_waiting(programs, name, monitor, "waiting to start: the database is unavailable")

    assert programs.stop("credential") == 0
    stores.sql(f"CREATE DATABASE {database}")
    wait_ready(programs, "template", monitors["template"])
    assert_waiting(programs, "api", monitors["api"], "the credential service is down")
    wait_ready(programs, "credential", programs.start("credential"))
    wait_ready(programs, "api", monitors["api"])


def test_the_vm_and_network_services_wait_for_the_keeper(programs):
    monitors = {name: programs.start(name) for name in ("vm", "network")}
    for name, monitor in monitors.items():
        assert_waiting(programs, name, monitor, "waiting to start")
        assert "keeper" in programs.log(name)
    programs.start("keeper")
    for name, monitor in monitors.items():
        wait_ready(programs, name, monitor)


def test_the_volume_service_serves_its_pool_but_is_not_ready_until_the_store_is(programs, minio):
    minio.freeze()
    try:
        url = minio.store_url("late")
        monitor = programs.start("volume", BERTH_STORE_URL=url, BERTH_STORE_TIMEOUT="2s")
        programs.wait_logged("volume", "it will be tried again")
        assert (monitor.probe("/healthz"), monitor.probe("/readyz")) == (200, 503)
        assert programs.run("volume", "--check").code == 0
    finally:
        minio.thaw()
    wait_ready(programs, "volume", monitor)


def test_a_stop_delay_keeps_serving_while_saying_not_ready(programs):
    monitor = programs.start("template", BERTH_STOP_DELAY="10m")
    wait_ready(programs, "template", monitor)
    programs.processes["template"].terminate()
    wait_until(lambda: monitor.probe("/readyz") == 503, "it to say that it is going")
    client = Grpc(f"unix://{programs.home}/run/template/grpc.sock")
    assert client.TemplateService.ListTemplates(project_id="p").templates
    client.close()
    assert programs.stop("template") == 0  # a second signal ends the delay
