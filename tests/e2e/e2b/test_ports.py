"""get_host(), and the SDK with E2B_DOMAIN as its only address."""

import json
import sys

import pytest

from ports.visitor import Site, trust
from support.e2b_sdk import sdk_folder

PORT = 8000
# Answers each request with its own head. Far quicker to start than Python's HTTP server.
MIRROR = f"""
import socket
listener = socket.create_server(("127.0.0.1", {PORT}))
print("listening", flush=True)
while True:
    with listener.accept()[0] as peer:
        peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + peer.recv(65536))
"""


@pytest.fixture
def serve(e2b_environment):
    """Starts that server in a sandbox, and returns its site."""

    def serve(box):
        command = box.commands.run(f"python3 -c '{MIRROR}'", background=True, timeout=0)
        assert "listening" in next(iter(command))[0]
        command.disconnect()
        return Site(f"https://{box.get_host(PORT)}", trust(e2b_environment["SSL_CERT_FILE"]))

    return serve


def test_a_port_is_public_and_a_request_does_not_resume_it(box, serve):
    site = serve(box)
    assert site.get("/here").body.startswith(b"GET /here ")
    closed = Site(f"https://{box.get_host(1234)}", site.context).get("/", expect=502).json
    assert closed == {
        "sandboxId": box.sandbox_id,
        "port": 1234,
        "message": "The sandbox is running but port is not open",
        "code": 502,
    }
    box.pause(request_timeout=600)
    assert site.get("/", expect=502).json["message"] == "The sandbox was not found"
    assert box.get_info().state == "paused"


@pytest.mark.newest_sdk
def test_a_traffic_token_a_masked_host_and_auto_resume(create, serve):
    box = create(
        network={"allow_public_traffic": False, "mask_request_host": "localhost:${PORT}"},
        lifecycle={"on_timeout": "pause", "auto_resume": True},
    )
    site, header = serve(box), "E2B-Traffic-Access-Token"
    box.pause(request_timeout=600)
    site.get("/", expect=403)
    other = create(network={"allow_public_traffic": False})
    site.get("/", headers={header: other.traffic_access_token}, expect=403)
    assert box.get_info().state == "paused"

    seen = site.get("/", headers={header: box.traffic_access_token}).body.decode()
    assert f"\r\nHost: localhost:{PORT}\r\n" in seen
    assert box.traffic_access_token not in seen


def test_the_domain_alone_is_enough(stack, e2b_environment, sdk_version):
    program = """
import json, urllib.request, e2b
with e2b.Sandbox.create(timeout=900) as box:
    box.files.write("note", "over TLS")
    url = box.download_url("note")
    fetched = urllib.request.urlopen(url).read().decode()
    print(json.dumps([box.commands.run("cat note").stdout, fetched, url]))
"""
    env = {name: value for name, value in e2b_environment.items() if not name.endswith("_URL")}
    env["PYTHONPATH"] = sdk_folder(sdk_version)
    *read, url = json.loads(stack.run(sys.executable, "-c", program, env=env).out)
    assert read == ["over TLS"] * 2
    assert url.startswith("https://49983-")
