"""Metrics, probes and traces."""

import json
import re
import secrets

import pytest

from support import ROOT, SERVICES, wait_until

# No pool holds machines that are booted from a disk, or restored from a checkpoint.
COLD_PHASES = ("journalled", "reserved", "prepared", "started", "committing", "committed")
OWN_GAUGES = {
    "api": "berth_sandboxes",
    "vm": "berth_vms",
    "network": "berth_networks",
    "volume": "berth_pool_free_bytes",
    "template": "berth_database_statement_seconds_count",
    "credential": "berth_database_statement_seconds_count",
}


@pytest.fixture(scope="module")
def checkpoint(stack, shared_sandbox):
    return stack.berth("checkpoint", shared_sandbox.id).out


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_gives_documented_metrics_that_name_no_tenant(shared_sandbox, monitors, name):
    monitor = monitors[name]
    assert [monitor.probe(path) for path in ("/healthz", "/readyz", "/v1")] == [200, 200, 404]
    assert monitor.value("berth_build_info", service=name) == monitor.value("berth_ready") == 1
    for metric in (OWN_GAUGES[name], "process_cpu_seconds_total", "process_resident_memory_bytes"):
        assert monitor.value(metric) > 0, metric
    assert monitor.value("berth_grpc_calls_total", code="ok") > 0

    documented = (ROOT / "docs/operations.md").read_text()
    for family in monitor.families():
        assert family.type != "unknown"
        assert f"`{family.name}" in documented
        series = [(sample.name, *sorted(sample.labels.items())) for sample in family.samples]
        assert len(series) == len(set(series))
        assert shared_sandbox.id not in str(series)


def test_a_create_is_timed_by_phase(stack, sandboxes, checkpoint, monitors):
    def read(name, **labels):
        return monitors["api"].value(f"berth_operation_{name}", kind="create", **labels)

    def figures():
        counts = [read("phase_seconds_count", phase=phase) for phase in COLD_PHASES]
        return counts, read("phase_seconds_sum"), read("seconds_sum", outcome="ok")

    counts, phases, whole = figures()
    sandboxes.create("--from", checkpoint)
    new_counts, new_phases, new_whole = figures()
    assert new_counts == [count + 1 for count in counts]
    assert 0 < new_phases - phases <= new_whole - whole
    assert monitors["api"].value("berth_sandboxes", state="running") == 2


def test_a_failed_call_is_counted_by_its_status(stack, monitors):
    def count():
        labels = {"method": "GetSandbox", "code": "not_found"}
        return monitors["api"].value("berth_grpc_calls_total", **labels)

    before = count()
    stack.http.get("/v1/sandboxes/absent", expect=404)
    wait_until(lambda: count() == before + 1, "the call to be counted")


def new_trace(flags="01"):
    id = secrets.token_hex(16)
    return id, {"traceparent": f"00-{id}-{secrets.token_hex(8)}-{flags}"}


def traced(stack, id):
    """Each service's messages in a trace. Every line of a log must be JSON."""
    logs = {name: stack.log(name).split("\n")[:-1] for name in SERVICES}
    return {
        name: " ".join(
            line["message"] for line in map(json.loads, lines) if line.get("trace_id") == id
        )
        for name, lines in logs.items()
    }


@pytest.mark.parametrize("prefer", ["wait", "respond-async"])
def test_one_trace_id_runs_from_an_http_caller_through_every_service(
    stack, sandboxes, checkpoint, prefer
):
    id, headers = new_trace()
    body = {"checkpoint_id": checkpoint}
    response = stack.http.post("/v1/sandboxes", body, headers=headers | {"Prefer": prefer})
    assert response.headers["Berth-Trace-Id"] == id
    sandboxes.adopt(response.json.get("sandbox_id") or response.json["id"])
    stack.http.get("/v1/templates", headers=headers)
    stack.http.get("/v1/secrets", headers=headers)

    calls = {"api": "CreateSandbox", "vm": "Restore", "network": "CreateNetwork"}
    calls |= {"volume": "CreateDisk", "template": "ListTemplates", "credential": "DescribeSecrets"}
    wait_until(lambda: all(call in traced(stack, id)[name] for name, call in calls.items()))


def test_a_grpc_caller_s_trace_is_joined_and_an_unsampled_one_logs_no_calls(stack):
    (quiet, unsampled), (id, sampled) = new_trace("00"), new_trace()
    for metadata in (unsampled, sampled):
        stack.grpc("api").BuildService.ListTemplates(metadata=metadata)
    wait_until(lambda: "ListTemplates" in traced(stack, id)["template"])
    assert not any(traced(stack, quiet).values())


def test_a_failure_can_be_found_by_the_id_in_its_response(stack, shared_sandbox):
    stack.fault("VmService.Pause.before")
    headers = {"traceparent": '00-"}\\-nonsense'}
    response = stack.http.post(f"{shared_sandbox.path}:pause", headers=headers, expect=None)
    id = response.headers["Berth-Trace-Id"]
    assert response.status >= 500
    assert re.fullmatch("[0-9a-f]{32}", id)
    assert "VmService.Pause.before" in traced(stack, id)["api"]
