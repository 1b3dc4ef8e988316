"""E2B's network settings, rules and secrets, against the servers of the test's own world."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from egress.world import DECOY, ECHO_PORT, OTHER, WEB
from support import Sandbox

ALL = "0.0.0.0/0"
TARGETS = {
    "a.test": "https://a.test/",
    "b.test": "https://b.test/",
    WEB: f"https://{WEB}/",
    OTHER: f"http://{OTHER}/",
    DECOY: f"http://{DECOY}/",
}


@pytest.fixture
def shell(stack):
    return lambda box, script: Sandbox(stack, box.sandbox_id).sh(script)


@pytest.fixture
def reached(shell):
    """Which of TARGETS a sandbox gets an answer from."""

    def reached(box):
        lines = (f"curl -fksm 60 -o /dev/null {url} && echo {to}" for to, url in TARGETS.items())
        return set(shell(box, "\n".join([*lines, "true"])).split())

    return reached


def test_the_internet_is_open_by_default(box, reached, shell):
    assert reached(box) == set(TARGETS)
    assert shell(box, f"head -c 3 < /dev/tcp/a.test/{ECHO_PORT}") == "SSH"


def test_allow_beats_deny(create, reached):
    network = {"deny_out": ["203.0.113.0/24"], "allow_out": [WEB]}
    box = create(network=network)
    assert reached(box) == {"a.test", WEB}
    assert network.items() <= box.get_info().network.items()
    assert reached(create(network={"deny_out": [ALL], "allow_out": ["b.test"]})) == {"b.test"}


@pytest.mark.newest_sdk
def test_any_domain_means_the_web_alone(create, reached, shell):
    box = create(network={"deny_out": [ALL], "allow_out": ["*"]})
    assert {"a.test", "b.test"} <= reached(box)
    assert shell(box, f"head -c 3 < /dev/tcp/{WEB}/{ECHO_PORT}; true") == ""


def test_no_internet(create, reached):
    box = create(allow_internet_access=False)
    assert reached(box) == set()
    assert box.get_info().allow_internet_access is False


@pytest.mark.newest_sdk
def test_an_update_replaces_all_and_the_ceiling_holds(stack, create):
    project = f"walled-{secrets.token_hex(4)}"
    stack.berth("project", "create", project, "--deny", DECOY)
    key = stack.berth("key", "create", "--project", project).out
    box = create(api_key=key, network={"deny_out": [ALL], "allow_public_traffic": False})

    def answers(address):
        return box.commands.run(f"curl -fsm 50 -o /dev/null {address}; echo $?").stdout == "0\n"

    box.update_network({"deny_out": [ALL], "allow_out": [OTHER, DECOY]})
    assert [answers(address) for address in (WEB, OTHER, DECOY)] == [False, True, False]
    box.update_network({})
    assert [answers(address) for address in (WEB, DECOY)] == [True, False]
    assert box.get_info().network == {"allow_public_traffic": False}


@pytest.mark.newest_sdk
def test_secrets_are_managed(e2b, stack):
    made = e2b.Secret.create("Managed", "one", {"team": "a"})
    assert (made.name, made.version, made.metadata) == ("managed", 1, {"team": "a"})
    with pytest.raises(e2b.SecretException, match="409"):
        e2b.Secret.create("managed", "again")
    with pytest.raises(e2b.SecretException, match="randomizedPlaceholder"):
        e2b.Secret.create("random", "one", randomized_placeholder=True)
    updated = e2b.Secret.update(made.secret_id, "two")
    assert (updated.version, updated.metadata) == (2, {"team": "a"})
    assert e2b.Secret.list().next_items() == [e2b.Secret.get_info("managed")]
    assert e2b.Secret.destroy("managed") is True
    assert e2b.Secret.destroy("managed") is False
    with pytest.raises(e2b.SecretNotFoundException):
        e2b.Secret.update("managed", "three")


@pytest.mark.newest_sdk
def test_rules_add_headers_that_the_guest_never_holds(e2b, stack, world, create, shell, sandboxes):
    def rule(**headers):
        return [{"transform": {"headers": headers}}]

    def sent(box, host):
        """The status, and the headers that the server got."""
        world.requests.clear()
        status = shell(box, f"curl -ksm 60 -o /dev/null -w '%{{http_code}}' https://{host}/")
        got = world.requests[-1].headers if world.requests else {}
        return int(status), {name: got[name] for name in ("Key", "Wide") if name in got}

    literal, value = secrets.token_hex(8), secrets.token_hex(8)
    e2b.Secret.create("token", value)
    stack.berth("secret", "set", "bound", "--host", "b.test", "--header", "Key: {}", input="mine")
    rules = {
        "*.test": rule(Wide=literal),
        "A.test": rule(Key=f"Bearer {e2b.Secret.fill('Token')} {{}}"),
        "xa.test": rule(Key=e2b.Secret.fill("bound")),
    }
    box = create(network={"rules": rules})
    assert sent(box, "a.test") == (200, {"Key": f"Bearer {value} {{}}"})
    assert sent(box, "b.test") == (200, {"Wide": literal})
    assert sent(box, "xa.test") == (403, {})
    assert box.get_info().network["rules"] == rules
    dump = stack.pg_dump()
    assert all(text.encode() not in dump for text in (literal, literal.encode().hex(), value))

    e2b.Secret.update("token", "newer")
    (fork,) = box.fork()
    sandboxes.adopt(fork.sandbox_id)
    assert sent(fork, "a.test") == (200, {"Key": "Bearer newer {}"})
    e2b.Secret.destroy("token")
    assert sent(box, "a.test") == (403, {})

    box.update_network({"rules": {"b.test": rule(Key="plain")}})
    assert (sent(box, "a.test"), sent(box, "b.test")) == ((200, {}), (200, {"Key": "plain"}))
    own = stack.http.get("/v1/secrets", params={"sandbox_id": box.sandbox_id}).json["secrets"]
    assert [secret["hosts"] for secret in own if secret["sandbox_id"]] == [["b.test"]]
    stack.berth("secret", "rm", "bound")


def header_for(host):
    return {host: [{"transform": {"headers": {"Key": "value"}}}]}


def create_with_rules(stack, key):
    body = {"templateID": "base", "timeout": 600, "network": {"rules": header_for("a.test")}}
    headers = {"X-API-Key": stack.key, "Idempotency-Key": key}
    return stack.http.with_key(None).post("/sandboxes", body, headers=headers).json["sandboxID"]


@pytest.mark.newest_sdk
def test_a_repeated_create_undoes_no_later_change(e2b, stack, sandboxes):
    key = secrets.token_hex(8)
    box = sandboxes.adopt(create_with_rules(stack, key))
    for network in ({}, {"deny_out": [ALL]}):
        e2b.Sandbox.connect(box.id).update_network(network)
        assert create_with_rules(stack, key) == box.id
        assert box.show()["policy"]["secrets"] == []
    assert box.show()["policy"]["allow"] == []


@pytest.mark.newest_sdk
def test_overlapping_creates_and_updates_leave_one_set_of_rules(e2b, stack, sandboxes):
    def ruled_hosts():
        listed = stack.http.get("/v1/secrets", params={"sandbox_id": box.id}).json["secrets"]
        own = [secret for secret in listed if secret["sandbox_id"]]
        assert [secret["name"] for secret in own] == box.show()["policy"]["secrets"]
        return own[0]["hosts"]

    with ThreadPoolExecutor(6) as pool:
        (made,) = set(pool.map(create_with_rules, [stack] * 6, [secrets.token_hex(8)] * 6))
        box = sandboxes.adopt(made)
        assert ruled_hosts() == ["a.test"]

        handle = e2b.Sandbox.connect(made)
        list(
            pool.map(handle.update_network, ({"rules": header_for(f"{n}.test")} for n in "bcdefg"))
        )
        assert ruled_hosts() == list(handle.get_info().network["rules"])
