"""examples/services, each with only the certificate that docs/integrators.md gives it."""

import contextlib
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from operations.stores import make_certificate
from support import ROOT, run
from support.http_client import Http


@pytest.fixture
def example(stack, authority, tmp_path):
    """Returns the command and the options that run one with a role."""

    def prepare(name, role, *args, **settings):
        tls = tmp_path / role
        authority.cert("issue", role, "acme", "--out", tls / role)
        settings |= {f"BERTH_{name.upper()}_GRPC": at for name, at in stack.addresses.items()}
        settings |= {"BERTH_TLS_DIR": str(tls), "PYTHONDONTWRITEBYTECODE": "1"}
        return [sys.executable, ROOT / f"examples/services/{name}.py", *args], settings

    return prepare


@pytest.fixture
def run_example(example):
    def run_one(*args, input="", check=True, **settings):
        argv, env = example(*args, **settings)
        return run(*argv, env=env, input=input, check=check)

    return run_one


def test_the_api_runs_a_command(stack, run_example):
    command = ("sh", "-c", "echo $((6 * 7)); exit 3")
    result = run_example(
        "api_command", "api-client", *command, check=False, BERTH_API_KEY=stack.key
    )
    assert (result.code, result.out) == (3, "42"), result.err


def test_the_network_service_makes_a_namespace_and_the_vm_service_boots_in_it(stack, run_example):
    network = ("network_namespace", "network-client")
    volumes = stack.grpc("volume").VolumeService
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(run_example, *network, "delete", "acme1")
        # A name that is not allowed is never looked up, and a refusal needs no way out.
        namespace = run_example(*network, "create", "acme1", "allowed.test").out
        assert "egress" in run("nsenter", f"--net={namespace}", "ip", "link").out

        volumes.ImportImage(snapshot_id="acme1", file="base.ext4")
        cleanup.callback(volumes.EvictSnapshot, snapshot_id="acme1")
        disk = volumes.CreateDisk(disk_id="acme1", snapshot_id="acme1")
        cleanup.callback(volumes.DeleteDisk, disk_id="acme1")
        script = "nproc; getent hosts denied.test || echo closed"
        result = run_example("vm_boot", "vm-client", disk.path, namespace, script)
    assert result.out.split() == ["1", "closed"]
    assert not stack.grpc("network").NetworkService.ListNetworks().networks


def test_the_volume_service_archives_a_disk(stack, run_example):
    assert run_example("volume_archive", "volume-client", "round trip").out == "round trip"
    assert not [path for path in stack.home.glob("store/example/**/*") if path.is_file()]


def test_the_template_service_keeps_a_catalog(run_example, tmp_path):
    dockerfile = tmp_path / "Dockerfile"

    def publish(text):
        dockerfile.write_text(text)
        return run_example("template_catalog", "template-client", "app", dockerfile).out.split()

    first = publish("FROM base\nRUN true\n")
    assert publish("FROM base\nRUN true\n") == ["unchanged", first[1]]
    second = publish("FROM base\nRUN date\n")
    assert first[0] == second[0] == "published"
    assert first[1] != second[1]


@pytest.fixture
def upstream(tmp_path):
    """An HTTPS server that echoes the Authorization header, and keeps each in `seen`."""

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(str(server.seen[-1]).encode())

    make_certificate(tmp_path, "upstream", host="DNS:localhost")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "upstream.crt", tmp_path / "upstream.key")
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.certificate = [], str(tmp_path / "upstream.crt")
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_vault_serves_someone_else_s_proxy(stack, example, run_example, upstream):
    host = f"localhost:{upstream.server_port}"
    store = ("vault_store", "credential-client", host)
    argv, env = example("vault_proxy", "injector", host, SSL_CERT_FILE=upstream.certificate)
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            proxy = Http(process.stdout.readline().strip(), None, None)
            run_example(*store, "another", input="s3cret-value\n")
            assert b"not placed on acme" in proxy.get("/v1/user", expect=503).body
            run_example(*store, "acme", input="s3cret-value\n")
            answer = proxy.get("/v1/user").body
            proxy.get("/admin")
        finally:
            process.kill()

    assert upstream.seen == ["Bearer s3cret-value", None]
    assert answer.endswith(b"*" * len("s3cret-value"))
    records = stack.grpc("credential").CredentialService.ReadAudit(log_id="example").records
    assert len([record for record in records if record.path == "/v1/user"]) == 1
