"""Health and reflection, which every service has."""

import json

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support import SERVICES, artifact

OWN = {
    "api": "berth.v1.SandboxService",
    "vm": "berth.v1.VmService",
    "network": "berth.v1.NetworkService",
    "volume": "berth.v1.VolumeService",
    "template": "berth.v1.TemplateService",
    "credential": "berth.v1.CredentialService",
}


def grpcurl(stack, service, *words, flags=()):
    target = stack.exports()[f"BERTH_{service.upper()}_GRPC"]
    return stack.run(artifact("tools") / "bin/grpcurl", "-plaintext", *flags, target, *words).out


@pytest.mark.parametrize("service", SERVICES)
def test_health(stack, service):
    health = health_pb2_grpc.HealthStub(stack.grpc(service).channel)
    serving = health_pb2.HealthCheckResponse.SERVING
    for name in ("", OWN[service]):
        assert health.Check(health_pb2.HealthCheckRequest(service=name)).status == serving

    watch = health.Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == serving
    watch.cancel()

    with pytest.raises(grpc.RpcError) as refusal:
        health.Check(health_pb2.HealthCheckRequest(service="absent"))
    assert refusal.value.code() == grpc.StatusCode.NOT_FOUND


@pytest.mark.parametrize("service", SERVICES)
def test_reflection_describes_all_that_it_lists(stack, service):
    client = stack.grpc(service)
    assert {OWN[service], "grpc.health.v1.Health"} <= client.services()
    for name in client.services():
        assert client.pool.FindServiceByName(name).methods
    # grpcio asks in v1alpha, and grpcurl in v1.
    assert set(grpcurl(stack, service, "list").split()) == client.services()


def test_grpcurl_needs_no_files(stack):
    assert "Stops its vCPUs" in grpcurl(stack, "api", "describe", "berth.v1.SandboxService")
    flags = ["-H", f"authorization: Bearer {stack.key}"]
    reply = grpcurl(stack, "api", "berth.v1.PlatformService/ListNodes", flags=flags)
    assert json.loads(reply)["nodes"][0]["ready"]


def test_the_call_that_returns_a_secret_is_not_on_the_usual_socket(stack):
    assert "berth.v1.InjectionService" not in stack.grpc("credential").services()
    with pytest.raises(grpc.RpcError) as refusal:
        stack.grpc("credential").InjectionService.Inject()
    assert refusal.value.code() == grpc.StatusCode.UNIMPLEMENTED
