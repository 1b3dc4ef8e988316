"""Where a secret goes, and where it does not."""

import base64
import json
import threading
import time
from urllib.parse import quote

import pytest

from egress.grpc_peers import GRPC_PORT, converse
from egress.guest import BEARER, authorizations, pinned
from egress.world import OTHER_TLS_PORT, WEB
from support import wait_until
from support.client import BIN

FOR_A = ("--host", "a.test", *BEARER)
VERSIONS = ("--http1.1", "--http2")
RETRY = "%{http_code} %header{retry-after}"

README_EXAMPLE = """
printf %s "$TOKEN" | berth secret set github --host api.github.com \
--header 'Authorization: Bearer {}' --rate 10/s
berth run --allow api.github.com --secret github -- curl https://api.github.com/user
"""


def test_the_first_example_as_typed(stack, world):
    """The world's DNS gives this name to our own server."""
    env = {"TOKEN": "canary-github", "PATH": f"{BIN}:/usr/bin:/bin"}
    result = stack.run("bash", "-e", "-c", README_EXAMPLE, env=env)
    stack.berth("secret", "rm", "github")
    assert result.out.splitlines() == ["github", "hello from api.github.com"]
    assert [seen.target for seen in world.requests] == ["/user"]
    assert authorizations(world) == ["Bearer canary-github"]


def test_it_goes_only_to_its_host_and_port_over_tls(vm, world, vault):
    value = vault.set("token", *FOR_A)
    rules = ["a.test", f"https://a.test:{OTHER_TLS_PORT}", "shared.test", "*.a.test"]
    vm.allow(*rules, secrets=["token"])
    others = ["http://a.test", f"https://a.test:{OTHER_TLS_PORT}", "https://shared.test"]
    assert vm.statuses("https://a.test", *others, "https://sub.a.test") == [200] * 5
    assert authorizations(world) == [f"Bearer {value}", None, None, None, None]


def test_plain_http_never_gets_it_even_on_its_port(vm, world, vault):
    value = vault.set("token", "--host", "a.test:80", *FOR_A)
    vm.allow("a.test", secrets=["token"])
    assert vm.statuses("http://a.test", "https://a.test") == [200, 200]
    assert authorizations(world) == [None, f"Bearer {value}"]


def test_it_takes_both_a_grant_and_a_rule(vm, guest, world, vault):
    value = vault.set("token", *FOR_A)
    guest.allow("a.test", secrets=["token"])
    assert vm.allow("b.test", secrets=["token"]).statuses("https://a.test") == [0]
    assert vm.allow("a.test").statuses("https://a.test") == [200]
    assert guest.fetch("https://a.test")[0] == 200
    assert authorizations(world) == [None, f"Bearer {value}"]


def test_the_nearest_secret_wins(stack, vm, guest, world, vault):
    scopes = [("--scope", "org"), (), ("--sandbox", vm.id)]
    values = [vault.set("token", *FOR_A, scope=scope) for scope in scopes]
    vm.allow("a.test", secrets=["token"])
    guest.allow("a.test", secrets=["token"]).curl("https://a.test")
    for scope in reversed(scopes):
        vm.curl("https://a.test")
        stack.berth("secret", "rm", "token", *scope)
    assert authorizations(world) == [f"Bearer {values[index]}" for index in (1, 2, 1, 0)]


def test_it_may_be_bound_to_methods_and_paths(vm, world, vault):
    value = vault.set("token", *FOR_A, "--method", "GET", "--path", "/v1/*")
    vm.allow("a.test", secrets=["token"])
    paths = ["/v1/a", "/v2/a", "/v1/%2e%2e/v2"]
    assert vm.statuses(*(f"https://a.test{path}" for path in paths)) == [200, 200, 400]
    vm.curl("-d", "x", "https://a.test/v1/a")
    assert authorizations(world) == [f"Bearer {value}", None, None]


def test_a_server_that_cannot_prove_its_name_gets_no_request(vm, world, vault):
    names = ["wrong-name.test", "expired.test", "self-signed.test", "a.test"]
    value = vault.set("token", *(word for name in names for word in ("--host", name)), *BEARER)
    vm.allow(*names, secrets=["token"])
    assert vm.statuses(*(f"https://{name}" for name in names)) == [502, 502, 502, 200]
    assert (len(world.connections), authorizations(world)) == (4, [f"Bearer {value}"])


def test_a_redirect_does_not_carry_it(vm, world, vault):
    value = vault.set("token", *FOR_A)
    vm.allow("a.test", "b.test", secrets=["token"])
    urls = [f"https://a.test/redirect?to={to}" for to in ("https://b.test", "http://a.test")]
    assert vm.statuses("--location-trusted", *urls) == [200, 200]
    assert vm.statuses(urls[0]) == [302]
    assert authorizations(world) == [f"Bearer {value}", None] * 2 + [f"Bearer {value}"]


def test_trace_is_refused(vm, world, vault):
    vault.set("token", *FOR_A)
    vm.allow("a.test", secrets=["token"])
    for flags in (["TRACE", "--http1.1"], ["trace", "--http2"]):
        assert vm.statuses("-X", *flags, "https://a.test") == [405]
    assert world.connections == []
    assert vm.statuses("-X", "OPTIONS", "https://a.test") == [200]


def test_each_form_is_sent_and_its_echo_masked(vm, world, vault):
    header = vault.set("header", "--host", "a.test", "--header", "X-Key: {}")
    password = vault.set("basic", "--host", "a.test", "--basic", "me")
    query = vault.set("query", "--host", "a.test", "--query", "key", suffix="/&=")
    pair = base64.b64encode(f"me:{password}".encode()).decode()
    vm.allow("a.test", secrets=["header", "basic", "query"])
    for version in VERSIONS:
        urls = [f"https://a.test/{path}?a=1&ke%79=mine" for path in ("echo", "echo-split")]
        shown = vm.curl(version, "-D", "-", *urls).out
        assert "canary" not in shown
        assert shown.count(f"Basic {'*' * len(pair)}") == 4
    for seen in world.requests:
        assert (seen.headers["X-Key"], seen.headers["Authorization"]) == (header, f"Basic {pair}")
        assert seen.target.endswith(f"?a=1&key={quote(query, safe='')}")


def test_a_compressed_echo_is_refused(vm, world, vault):
    vault.set("token", *FOR_A)
    vm.allow("a.test", "b.test", secrets=["token"])
    status, body = vm.fetch("--compressed", "https://a.test/echo-gzip")
    assert (status, "canary" in body) == (502, False)
    assert world.requests[0].headers.get_all("Accept-Encoding") == ["identity"]
    assert json.loads(vm.curl("--compressed", "https://b.test/echo-gzip").out)["target"]


@pytest.mark.parametrize("prefix", ["grpc", "connect-content"])
def test_an_echo_that_grpc_compressed_is_refused(guest, world, vault, prefix):
    world.routes["/grpc"] = lambda web: web.reply(b"", headers={f"{prefix}-encoding": "gzip"})
    vault.set("token", *FOR_A)
    guest.allow("a.test", "b.test", secrets=["token"])
    assert [guest.fetch(f"https://{host}.test/grpc")[0] for host in "ab"] == [502, 200]


def test_a_grpc_message_that_ends_as_the_secret_begins_is_not_held(guest, world, vault):
    vault.set("token", "--host", f"a.test:{GRPC_PORT}", *BEARER)
    guest.allow(f"https://a.test:{GRPC_PORT}", secrets=["token"])
    assert converse(guest, world, "C", "A CANARY-")[0] == "OUT_OF_RANGE enough"
    assert [record["kind"] for record in guest.audit()] == ["use"] * 2


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stream_that_pauses_within_a_line_is_passed_on(guest, world, vault, version):
    """The server goes on only once the client has all that was sent, which ends in a secret."""

    def chunks():
        yield b"ready> canary-"
        resume.wait()
        yield value.removeprefix("canary-").encode() + b" done"

    resume = threading.Event()
    value = vault.set("token", *FOR_A)
    world.routes["/prompt"] = lambda web: web.reply_in_chunks(chunks())
    guest.allow("a.test", secrets=["token"])
    with guest.spawn("curl", "-sN", "-m", 60, version, "https://a.test/prompt") as curl:
        first = curl.stdout.read(14)
        resume.set()
        assert (first, curl.stdout.read()) == (b"ready> canary-", b"*" * 24 + b" done")


def test_what_a_broken_stream_delivers_does_not_depend_on_the_secret(guest, world, vault):
    def break_off(web):
        text = f"line\n{web.query['ending']}".encode()
        web.start(200, {"Content-Length": 100})
        web.wfile.write(text)
        web.close_connection = True

    vault.set("token", *FOR_A)
    world.routes["/broken"] = break_off
    guest.allow("a.test", secrets=["token"])
    for ending in ("can", "cat"):
        result = guest.curl("--http1.1", f"https://a.test/broken?ending={ending}", check=False)
        assert result.stdout == b"line\n"


def test_a_value_that_ends_in_a_space_is_masked_without_it(guest, vault):
    value = vault.set("token", *FOR_A, suffix=" ")
    body = guest.allow("a.test", secrets=["token"]).fetch("https://a.test/echo")[1]
    assert f'Bearer {"*" * len(value.strip())}"' in body


def test_its_port_is_read_without_a_lookup(guest, world, vault):
    host = f"a.test:{OTHER_TLS_PORT}"
    value = vault.set("token", "--host", host, *BEARER)
    for rule in (host, "*"):
        guest.allow(rule, secrets=["token"])
        guest.curl(*pinned("a.test", WEB, OTHER_TLS_PORT), f"https://{host}")
    assert authorizations(world) == [f"Bearer {value}"] * 2


def test_a_path_too_long_to_record_is_refused(guest, vault):
    vault.set("token", *FOR_A)
    guest.allow("a.test", secrets=["token"])
    urls = [f"https://a.test/{'a' * length}" for length in (16 << 10, 16_000)]
    assert [guest.fetch("--http1.1", url)[0] for url in urls] == [431, 200]


def test_an_echo_on_a_websocket_is_masked(guest, vault):
    value = vault.set("token", *FOR_A)
    guest.allow("a.test", secrets=["token"])
    sock = guest.connect_tls(guest.resolve("a.test").addresses[0], "a.test")
    sock.sendall(
        b"GET /websocket HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\n"
        b"Upgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\n\r\n"
    )
    reader = sock.makefile("rb")
    assert next(iter(reader.readline, b"\r\n")).startswith(b"HTTP/1.1 101")
    list(iter(reader.readline, b"\r\n"))
    sock.sendall(b"\x81\x82\0\0\0\0{}")
    assert reader.read(reader.read(2)[1]) == b"Bearer " + b"*" * len(value)


def test_the_guest_cannot_displace_or_strip_it(vm, world, vault):
    value = vault.set("token", *FOR_A)
    vm.allow("a.test", secrets=["token"])
    own = ["-H", "Authorization: mine", "-H", "authorization: mine too"]
    vm.curl("--http1.1", *own, "-H", "Connection: Authorization", "https://a.test")
    vm.curl("--http2", *own, "https://a.test")
    sent = [seen.headers.get_all("Authorization") for seen in world.requests]
    assert sent == [[f"Bearer {value}"]] * 2
    assert world.requests[0].headers["Connection"] is None


def test_a_placeholder_in_a_body_is_left_alone(vm, world, vault):
    value = vault.set("token", *FOR_A, "--env", "API_KEY")
    vm.allow("a.test", secrets=["token"])
    vm.sh('curl -sSf -H "Authorization: Bearer $API_KEY" -d "key $API_KEY" https://a.test')
    assert authorizations(world) == [f"Bearer {value}"]
    assert world.requests[0].body == b"key berth-placeholder-token"


def test_a_secret_added_later_closes_a_spliced_flow(vm, world, vault):
    vm.allow("passthrough a.test")
    with vm.running("curl -skN --cacert /dev/null https://a.test/events") as flow:
        assert flow.stdout.readline() == b"data: first\n"
        value = vault.set("token", *FOR_A)
        vm.allow("passthrough a.test", secrets=["token"])
        assert flow.wait(120) != 0
    assert vm.statuses("https://a.test") == [200]
    assert authorizations(world) == [None, f"Bearer {value}"]


def test_a_new_value_or_a_revocation_holds_on_an_open_connection(stack, vm, world, vault):
    values = [vault.set("token", *FOR_A)]
    changes = iter(
        [
            lambda: values.append(vault.set("token")),
            lambda: stack.berth("secret", "rotate-master-key"),
            lambda: vm.allow("a.test"),
            lambda: vm.allow("a.test", secrets=["token"]),
            lambda: stack.berth("secret", "rm", "token"),
            lambda: None,
        ]
    )
    world.routes["/change"] = lambda web: (next(changes)(), web.reply(b""))
    vm.allow("a.test", secrets=["token"])
    assert vm.curl("-w", "%{num_connects}", "https://a.test/change?[1-6]").out == "100000"
    old, new = (f"Bearer {value}" for value in values)
    assert authorizations(world) == [old, new, new, None, new, None]


def test_an_expired_secret_is_refused(vm, world, vault):
    vault.set("token", *FOR_A, "--expires", "1h")
    assert vm.allow("a.test", secrets=["token"]).statuses("https://a.test") == [200]
    vault.set("token", *FOR_A, "--expires", "1s")
    time.sleep(1)
    status, body = vm.fetch("https://a.test")
    assert (status, "expired" in body, len(world.requests)) == (403, True, 1)


def test_a_rate_holds_across_sandboxes(vm, guest, world, vault):
    vault.set("token", *FOR_A, "--rate", "5/d")
    for sandbox in (vm, guest):
        sandbox.allow("a.test", "b.test", secrets=["token"])
    guest.curl("-f", "https://a.test/[1-2]")
    assert sorted(vm.statuses("-Z", "https://a.test/[1-8]")) == [200] * 3 + [429] * 5
    status, wait = vm.curl("-o", "/dev/null", "-w", RETRY, "https://a.test").out.split()
    assert status == "429"
    assert 0 < int(wait) <= 86400 // 5
    assert len(world.requests) == 5
    assert vm.statuses("https://b.test") == [200]


def test_without_a_record_there_is_no_injection(stack, vm, world, vault):
    vault.set("token", *FOR_A)
    assert vm.allow("a.test", secrets=["token"]).statuses("https://a.test") == [200]
    with stack.fault("credential.audit"):
        assert vm.statuses("https://a.test/[1-2]") == [503, 200]
    assert [seen.target for seen in world.requests] == ["/", "/2"]


def test_with_the_vault_down_only_requests_that_need_it_fail(stack, vm, world, vault):
    value = vault.set("token", *FOR_A, "--path", "/private")
    vm.allow("a.test", "b.test", secrets=["token"])
    urls = ["https://a.test/private", "https://a.test/public", "https://b.test", "http://b.test"]
    assert vm.statuses(*urls) == [200] * 4
    world.reset()
    with stack.held_down("credential"):
        assert vm.statuses(*urls) == [503, 200, 200, 200]
    assert authorizations(world) == [None] * 3
    wait_until(lambda: vm.statuses(urls[0]) == [200], "the vault to be used again")
    assert authorizations(world)[3:] == [f"Bearer {value}"]


def test_with_the_vault_down_only_a_new_name_fails_its_handshake(stack, guest, world):
    world.zone.records |= {"known.any.test": [WEB], "new.any.test": [WEB]}
    guest.allow("*.any.test")
    urls = ["https://known.any.test", "http://new.any.test", "https://new.any.test"]
    assert guest.fetch(urls[0])[0] == 200
    with stack.held_down("credential"):
        assert [guest.fetch(url)[0] for url in urls] == [200, 200, 0]
    assert [seen.port for seen in world.requests] == [443, 443, 80]
    wait_until(lambda: guest.fetch(urls[2])[0] == 200, "the new name to get a certificate")
