"""Who is let in over TCP, and to what."""

import time

import grpc
import pytest

from mtls.host import LISTENERS, NODE, health
from support import artifact, run, wait_until
from support.authority import Authority, credentials
from support.grpc_client import open_channel
from vault.service import new_id, refusal

ROLES = {
    **dict.fromkeys(("api", "template", "credential"), ()),
    **dict.fromkeys(("vm", "network", "volume"), (NODE,)),
    **{f"{role}-client": ("acme",) for role in LISTENERS if role != "injection"},
    "injector": ("acme",),
}
# A call on each port, and all the roles that may make it. An empty request changes nothing.
ALLOWED = [
    ("api", "SandboxService/ListSandboxes", {"api-client"}),
    ("api", "ProcessService/ListProcesses", {"api-client"}),
    ("vm", "VmService/ListVms", {"api", "vm-client"}),
    ("vm", "ProcessService/ListProcesses", {"api", "vm-client"}),
    ("network", "NetworkService/ListNetworks", {"api", "network-client"}),
    ("volume", "VolumeService/ListPool", {"api", "volume-client"}),
    ("template", "TemplateService/GetTemplate", {"api", "template-client"}),
    ("credential", "CredentialService/GetDataKey", {"api", "credential-client"}),
    ("credential", "CredentialService/PlaceSandbox", {"api", "credential-client"}),
    (
        "credential",
        "CredentialService/ResolveGrants",
        {"api", "credential-client", "network", "injector"},
    ),
    ("injection", "InjectionService/Inject", {"network", "injector"}),
    ("injection", "InjectionService/InjectStream", {"network", "injector"}),
]


@pytest.fixture(scope="module")
def holders(authority):
    return {role: authority.issue(role, *name) for role, name in ROLES.items()}


@pytest.mark.parametrize(("listener", "method", "allowed"), ALLOWED)
def test_a_call_is_open_only_to_its_roles(stack, holders, listener, method, allowed):
    admitted = set()
    for role, folder in holders.items():
        with stack.channel(listener, credentials(folder)) as channel:
            assert health(channel) == "OK"
            call = channel.unary_unary(f"/berth.v1.{method}").future(b"", timeout=60)
            if call.code() == grpc.StatusCode.PERMISSION_DENIED:
                assert f"has the role {role}, which may not call" in call.details()
            else:
                assert call.code() != grpc.StatusCode.UNAVAILABLE
                admitted.add(role)
    assert admitted == allowed


def refused_and_logged(stack, listener, shown, text):
    """Tries until it is in the log, which takes only so many refusals in a second."""
    before = len(stack.logged(listener, text))

    def attempt():
        with stack.channel(listener, shown) as channel:
            assert health(channel) == "UNAVAILABLE"
        return len(stack.logged(listener, text)) > before

    wait_until(attempt, f"{text!r} in the log")


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_caller_without_a_certificate_of_ours_is_refused(stack, authority, tmp_path, listener):
    ours = authority.ca / "ca.crt"
    anonymous = grpc.ssl_channel_credentials(ours.read_bytes())
    refused_and_logged(stack, listener, anonymous, "peer did not return a certificate")
    foreign = credentials(Authority(tmp_path).issue("api"), trusting=ours)
    refused_and_logged(stack, listener, foreign, "refused a TLS connection")
    refused_and_logged(stack, listener, None, "refused a TLS connection")


def test_the_wrong_role_is_logged_with_its_name_and_address(stack, holders):
    client = stack.client("vm", holders["volume-client"])

    def attempt():
        with refusal("PERMISSION_DENIED", "may not call VmService.Destroy"):
            client.VmService.Destroy()
        return stack.logged("vm", "may not call VmService.Destroy")

    line = wait_until(attempt)[0]
    assert "127.0.0.1" in line
    assert "acme.volume-client.berth.internal" in line


def test_an_expired_certificate_is_refused_even_on_a_connection_that_it_opened(stack, authority):
    for seconds in (2, 8, 32):  # a busy machine may not connect in time
        shown = credentials(authority.issue("template-client", "brief", valid=f"{seconds}s"))
        channel = stack.channel("template", shown)
        if health(channel) == "OK":
            break
    with channel:
        wait_until(lambda: health(channel) == "UNAUTHENTICATED", "the certificate to expire")
    stack.wait_logged("template", "brief.template-client.berth.internal has expired")
    refused_and_logged(stack, "template", shown, "certificate verify failed")


@pytest.mark.parametrize("name", ["example.test", "admin.berth.internal", "vm.berth.internal"])
def test_a_certificate_of_ours_that_names_no_identity_is_refused(stack, authority, tmp_path, name):
    run(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "ec"),
        *("-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-subj", "/CN=api.berth.internal", "-addext", f"subjectAltName=DNS:{name}"),
        *("-CA", authority.ca / "ca.crt", "-CAkey", authority.ca / "ca.key"),
        *("-keyout", tmp_path / "tls.key", "-out", tmp_path / "tls.crt"),
    )
    with stack.channel("vm", credentials(tmp_path, trusting=authority.ca / "ca.crt")) as channel:
        assert health(channel) == "UNAUTHENTICATED"


def test_a_stock_client_can_check_the_role_and_node_of_a_server(stack, holders):
    outcomes = {"vm": "OK", f"{NODE}.vm": "OK", "other.vm": "UNAVAILABLE", "api": "UNAVAILABLE"}
    for server, outcome in outcomes.items():
        with open_channel(stack.addresses["vm"], credentials(holders["api"]), server) as channel:
            assert health(channel) == outcome, server


def test_grpcurl_calls_with_an_integrator_s_certificate(stack, holders):
    files = ("-cacert", "ca.crt", "-cert", "tls.crt", "-key", "tls.key")
    server = ("-authority", "vm.berth.internal", stack.addresses["vm"])
    grpcurl = artifact("tools") / "bin/grpcurl"
    host = stack.run(
        grpcurl, *files, *server, "berth.v1.VmService/GetHost", cwd=holders["vm-client"]
    )
    assert host.json["cpus"] > 0


def test_the_public_api_needs_a_key_as_well(stack, holders):
    sandboxes = stack.client("api", holders["api-client"]).SandboxService
    with refusal("UNAUTHENTICATED", "key"):
        sandboxes.ListSandboxes()
    sandboxes.ListSandboxes(metadata={"authorization": f"Bearer {stack.key}"})


def test_a_node_gets_secrets_only_for_the_sandboxes_on_it(stack, authority, holders):
    vault = stack.client("credential", holders["api"]).CredentialService
    sandbox = {"org_id": new_id(), "project_id": new_id(), "sandbox_id": new_id()}
    secret = {"name": "token", "value": b"s3cret", "hosts": ["api.test"], "header": "X-Key: {}"}
    vault.StoreSecret(owner=sandbox | {"sandbox_id": ""}, secret=secret)
    attempt = {"host": "api.test", "port": 443, "method": "GET", "path": "/"}
    private = holders["api"] / "tls.key"
    key = run("openssl", "pkey", "-pubout", "-outform", "DER", "-in", private).stdout
    nodes = {node: authority.issue("network", node) for node in ("a", "b")}
    injection = {node: stack.client("injection", nodes[node]).InjectionService for node in nodes}
    calls = {node: stack.client("credential", nodes[node]).CredentialService for node in nodes}

    request = {"sandbox": sandbox, "secrets": ["token"], "requests": [attempt]}

    def inject(node, owner=sandbox):
        return injection[node].Inject(request | {"sandbox": owner})

    def check_served(placed_on):
        for node in nodes:
            for ask in (
                inject,
                lambda node: list(injection[node].InjectStream([request])),
                lambda node: calls[node].ResolveGrants(sandbox=sandbox, secrets=["token"]),
                lambda node: calls[node].RecordRefusals(sandbox=sandbox, omitted=1),
                lambda node: calls[node].IssueCertificate(
                    project_id=sandbox["project_id"], name="api.test", public_key=key
                ),
            ):
                if node == placed_on:
                    ask(node)
                    continue
                with refusal("PERMISSION_DENIED", f"placed on {node}"):
                    ask(node)

    check_served(None)
    vault.PlaceSandbox(sandbox=sandbox, node_id="a", epoch=1)
    check_served("a")
    assert inject("a").verdicts[0].injections[0].value == b"s3cret"

    # Its own sandbox, passed off as one of a project with better secrets.
    own = {"org_id": new_id(), "project_id": new_id(), "sandbox_id": new_id()}
    vault.PlaceSandbox(sandbox=own, node_id="b", epoch=1)
    for borrowed in ("org_id", "project_id"):
        with refusal("PERMISSION_DENIED", "not placed on b"):
            inject("b", own | {borrowed: sandbox[borrowed]})

    def ask_on():
        yield request
        for _ in range(1200):
            time.sleep(0.1)
            yield {"requests": [attempt]}

    stream = injection["a"].InjectStream(ask_on())
    next(stream)
    vault.PlaceSandbox(sandbox=sandbox, node_id="b", epoch=2)
    with refusal("PERMISSION_DENIED", "not placed on a"):
        list(stream)
    vault.PlaceSandbox(sandbox=sandbox, node_id="a", epoch=1)
    check_served("b")
    vault.PlaceSandbox(sandbox={"sandbox_id": sandbox["sandbox_id"]}, epoch=2)
    check_served(None)
    vault.PlaceSandbox(sandbox=sandbox, node_id="a", epoch=3)
    vault.ForgetSandbox(sandbox)
    check_served(None)
    assert stack.logged("credential", "refused Inject to the network")
