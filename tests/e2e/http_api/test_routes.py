"""What holds for every route, found through /openapi.json."""

import re

import pytest
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate


@pytest.fixture(scope="module")
def document(stack):
    return stack.http.with_key(None).get("/openapi.json").json


@pytest.fixture(scope="module")
def routes(document):
    """The method and path of each route under /v1, with "1" for each parameter."""
    found = [
        (method.upper(), re.sub(r"\{\w+\}", "1", path))
        for path, operations in document["paths"].items()
        for method in operations
        if path.startswith("/v1/")
    ]
    assert len(found) > 40
    return found


def test_the_document_is_valid(document):
    validate(document)


def test_the_document_explains_itself(document):
    run = document["paths"]["/v1/sandboxes/{sandbox_id}/commands"]["post"]
    fields = run["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert "Runs a command" in run["description"]
    assert "PATH" in fields["argv"]["description"]
    assert "sandbox_id" not in fields
    assert set(run["responses"]["200"]["content"]) == {"application/json", "text/event-stream"}


def test_responses_fit_the_document(stack, document, sandbox):
    stack.http.post(f"{sandbox.path}/commands", {"shell": r"printf '\377'"})
    checked = 0
    for path, operations in document["paths"].items():
        content = operations.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        url = path.replace("{sandbox_id}", sandbox.id)
        if "application/json" not in content or "{" in url:
            continue
        body = stack.http.get(url, params={"path": "/etc"} if "/files" in url else None).json
        schema = content["application/json"]["schema"] | {"components": document["components"]}
        OAS31Validator(schema).validate(body)
        checked += 1
    assert checked > 10


def test_every_public_call_has_a_route(stack, document):
    api = stack.grpc("api")
    calls = {
        method.name
        for name in api.services()
        if name.startswith("berth.") and name != "berth.v1.MembershipService"  # which is for nodes
        for method in api.pool.FindServiceByName(name).methods
    }
    routed = {each["operationId"] for path in document["paths"].values() for each in path.values()}
    assert calls - routed == {"Start"}  # which is Run's route, with another Accept header


@pytest.mark.parametrize("key", [None, "wrong"])
def test_every_route_needs_a_key(stack, routes, key):
    for method, path in routes:
        response = stack.http.with_key(key).request(method, path, expect=401)
        assert response.error["code"] == "unauthenticated"
        assert response.headers["WWW-Authenticate"].startswith("Bearer")


def test_every_route_refuses_an_unknown_parameter(stack, routes):
    for method, path in routes:
        response = stack.http.request(method, path, params={"colour": "red"}, expect=400)
        assert "colour" in response.error["message"]


def test_no_route_tells_another_projects_sandbox_from_an_absent_one(stack, routes, sandbox):
    def attempt(method, path, id):
        url = path.replace("/sandboxes/1", f"/sandboxes/{id}")
        response = stranger.request(method, url, expect=None)
        return response.status, response.body.replace(id.encode(), b"ID")

    stack.http.post("/v1/projects", {"name": "stranger"}, expect=201)
    try:
        key = stack.http.post("/v1/keys", {"project": "stranger"}, expect=201).json["key"]
        stranger = stack.http.with_key(key)
        assert attempt("GET", "/v1/sandboxes/1", sandbox.id)[0] == 404
        for method, path in routes:
            if path.startswith("/v1/sandboxes/1"):
                assert attempt(method, path, sandbox.id) == attempt(method, path, "absent"), path
    finally:
        stack.http.delete("/v1/projects/stranger")
    assert sandbox.state == "running"


def test_health_needs_no_key(stack):
    assert stack.http.with_key(None).get("/healthz").json == {"status": "ok"}
    assert stack.http.request("HEAD", "/healthz").body == b""


@pytest.mark.parametrize(
    "path", ["/", "/v9/sandboxes", "/v1/sandboxes/a:explode", "/v1/sandboxes//files", "/v1%2Fnodes"]
)
def test_an_unknown_route_is_404(stack, path):
    assert "no route" in stack.http.post(path, expect=404).error["message"]


def test_a_wrong_method_is_405_with_the_right_ones(stack):
    response = stack.http.put("/v1/sandboxes", expect=405)
    assert set(response.headers["Allow"].split(", ")) == {"GET", "HEAD", "POST"}
    assert "PUT" in response.error["message"]
    stack.http.post("/healthz", expect=405)
