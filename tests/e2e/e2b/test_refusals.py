"""What the control plane refuses, and what a token is good for."""

import secrets

import pytest


@pytest.fixture
def control(stack):
    def request(method, path, json=None, key=None, **options):
        headers = {"X-API-Key": key or stack.key}
        return stack.http.with_key(None).request(method, path, json, headers=headers, **options)

    return request


def test_a_wrong_key_and_an_unknown_template(e2b):
    with pytest.raises(e2b.AuthenticationException):
        e2b.Sandbox.create(api_key="e2b_" + "0" * 40)
    with pytest.raises(e2b.SandboxException, match="404.*absent"):
        e2b.Sandbox.create("absent")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"iam": {"tokens": {"aws": {}}}}, "iam"),
        ({"later": True}, "later"),
        ({"network": {"egressProxy": {"address": "proxy.test:1080"}}}, "network.egressProxy"),
        ({"network": {"dnsServers": ["203.0.113.53"]}}, "network.dnsServers"),
        ({"network": {"httpsPorts": [8443]}}, "network.httpsPorts"),
        ({"network": {"exposeLocalhostPorts": False}}, "network.exposeLocalhostPorts"),
        ({"network": {"denyPorts": [22]}}, "network.denyPorts"),
        ({"network": {"denyOut": ["a.test"]}}, "denyOut"),
        ({"network": {"denyOut": "0.0.0.0/0"}}, "network.denyOut"),
        ({"network": {"allowOut": ["a.test"]}}, "ALL_TRAFFIC"),
        ({"network": {"allowOut": ["203.0.113.10:22"]}}, "allowOut"),
        ({"network": {"maskRequestHost": "a\r\nX: y"}}, "maskRequestHost"),
        ({"network": {"rules": {"a.test": [{"block": True}]}}}, "block"),
        ({"network": {"rules": {"a.test": [{"transform": {"body": ""}}]}}}, "transform.body"),
        ({"network": {"rules": {"a.test": [{"transform": {"headers": {"Host": "b"}}}]}}}, "host"),
        ({"timeout": -1}, "timeout"),
        ({"cpuCount": 0}, "cpus"),
        ({"metadata": {"a": 1}}, "metadata"),
        ({"envVars": {"A": "a\0b"}}, "envVars"),
        ({"pausedRetentionSeconds": 5}, "pausedRetentionSeconds"),
        ({"volumeMounts": [{"name": "data"}]}, "volumeMounts.path"),
        ({"templateID": "a b"}, "a b"),
        ({"templateID": None}, "templateID"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_option_is_refused_by_name(control, options, named):
    mark = secrets.token_hex(4)
    body = {"templateID": "base", "metadata": {"run": mark}} | options
    refusal = control("POST", "/v2/sandboxes", body, expect=400).json
    assert refusal["code"] == 400
    assert named in refusal["message"]
    assert control("GET", "/v2/sandboxes", params={"metadata": f"run={mark}"}).json == []


def test_the_scheme_may_be_in_any_case(stack):
    stack.http.with_key(None).get("/v2/sandboxes", headers={"authorization": f"bearer {stack.key}"})


def test_malformed_requests(control):
    for data in (b"{", b"[]", b"\xff", b" " * (1 << 20) + b"{}"):
        assert control("POST", "/sandboxes", data=data, expect=400).json["message"]
    for query in ("limit=0", "limit=101", "state=lost", "startedAfter=now", "nextToken=%00"):
        assert control("GET", f"/v2/sandboxes?{query}", expect=400).json["message"]
    assert "does not support" in control("GET", "/sandboxes/a/logs", expect=400).json["message"]


def test_a_token_reaches_only_its_sandbox(stack, control, sandboxes):
    own, other = (
        control("POST", "/sandboxes", {"templateID": "base", "timeout": 900}) for _ in "ab"
    )
    paths = [sandboxes.adopt(made.json["sandboxID"]).path for made in (own, other)]
    token = own.json["envdAccessToken"]
    holder = stack.http.with_key(token)
    holder.get(f"{paths[0]}/processes")
    holder.get(f"{paths[1]}/processes", expect=404)
    holder.delete(paths[0], expect=403)
    holder.get("/v1/secrets", expect=403)
    control("GET", "/v2/sandboxes", key=token, expect=401)
    stack.http.with_key(own.json["trafficAccessToken"]).get(f"{paths[0]}/processes", expect=403)
    renamed = token.replace(own.json["sandboxID"], other.json["sandboxID"])
    stack.http.with_key(renamed).get(f"{paths[1]}/processes", expect=401)
    assert token.encode() not in stack.pg_dump()

    project = f"other-{secrets.token_hex(4)}"
    stack.berth("project", "create", project)
    key = stack.berth("key", "create", "--project", project).out
    control("POST", f"/sandboxes/{own.json['sandboxID']}/connect", {}, key=key, expect=404)
    assert control("GET", "/v2/sandboxes", key=key).json == []
