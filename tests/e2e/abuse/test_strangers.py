"""Every route and call that names an object, tried on a real one with another project's key."""

import re

import grpc
import pytest

from support import Sandboxes
from support.grpc_client import Grpc
from tenancy.tenants import Tenant

PLACEHOLDERS = {"pid": "1", "snapshot_id": "s", "watcher_id": "w", "port": "80"}


@pytest.fixture(scope="module")
def tenant(stack):
    with Tenant(stack) as made:
        yield made


@pytest.fixture(scope="module")
def objects(stack, tenant):
    """What the project "one" has, by the name of the field that refers to each."""
    http = tenant.one.http
    with Sandboxes(tenant.one) as sandboxes:
        sandbox = sandboxes.create()
        http.post("/v1/volumes", {"name": "theirs", "size_bytes": "64M"})
        secret = {"name": "theirs", "value": "v", "hosts": ["a.test"], "header": "Key: {}"}
        http.post("/v1/secrets", secret)
        waited = http.post(f"{sandbox.path}:checkpoint").json
        started = http.post(f"{sandbox.path}:pause", headers={"Prefer": "respond-async"}).json
        yield {
            "sandbox_id": sandbox.id,
            "checkpoint_id": waited["id"],
            "operation_id": started["id"],
            "key_id": tenant.one.made["id"],
            "project": tenant.projects["one"],
            "node_id": stack.http.get("/v1/nodes").json["nodes"][0]["id"],
            "name": "theirs",
        }
        assert sandbox.sh("echo still here") == "still here"
        http.get("/v1/secrets/theirs")
        http.delete("/v1/volumes/theirs")
        http.delete(f"/v1/checkpoints/{waited['id']}")


def absent(name):
    return re.sub(r"\w", "z", name)


def test_no_route_tells_anothers_object_from_an_absent_one(stack, tenant, objects):
    def attempt(method, path, field, id):
        values = PLACEHOLDERS | {field: id}
        url = re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], "x"), path)
        response = tenant.two.http.request(method.upper(), url, expect=None)
        return response.status, response.body.replace(id.encode(), b"ID")

    tried = 0
    for path, operations in stack.http.get("/openapi.json").json["paths"].items():
        for field in objects.keys() & re.findall(r"\{(\w+)\}", path):
            for method in operations:
                real = attempt(method, path, field, objects[field])
                assert real == attempt(method, path, field, absent(objects[field])), path
                assert real[0] in (400, 403, 404), (method, path, real)
                tried += 1
    assert tried > 60


def test_no_call_tells_anothers_object_from_an_absent_one(stack, tenant, objects):
    def attempt(call, method, field, id):
        try:
            reply = call([{field: id}] if method.client_streaming else {field: id}, timeout=60)
            return str(list(reply) if method.server_streaming else reply).replace(id, "ID")
        except grpc.RpcError as refused:
            return refused.code(), refused.details().replace(id, "ID")

    api = Grpc(stack.exports()["BERTH_API_GRPC"], tenant.two.key)
    tried = 0
    for name in (name for name in api.services() if name.startswith("berth.")):
        service = api.pool.FindServiceByName(name)
        for method in service.methods:
            fields = objects.keys() & method.input_type.fields_by_name.keys()
            # A name there is that of a new object, which any project may choose.
            for field in fields - {"name"} if method.name.startswith("Create") else fields:
                call = getattr(getattr(api, service.name), method.name)
                real = attempt(call, method, field, objects[field])
                assert real == attempt(call, method, field, absent(objects[field])), method.name
                tried += 1
    api.close()
    assert tried > 60
