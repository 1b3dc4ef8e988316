"""How long the tokens that are given out hold, and revoking them."""

import hmac
import secrets

import pytest

from ports.visitor import Site, trust
from tenancy.tenants import Holder

pytestmark = pytest.mark.newest_sdk

PORT = 8000
ADMITTED = {"envd": 200, "native": 200, "signed": 200, "searched": 200, "traffic": 502, "port": 502}
REFUSED = {"envd": 401, "native": 401, "signed": 401, "searched": 401, "traffic": 403, "port": 403}


class Tokens:
    """All that can be fetched for a sandbox. Its port has no server, so to pass there is 502."""

    def __init__(self, stack, box):
        self.http, self.box = stack.http.with_key(None), box
        self.signed = "/files" + box.download_url("/etc/hostname").split("/files")[1]
        path = f"/v1/sandboxes/{box.sandbox_id}/ports"
        self.port = stack.http.put(f"{path}/{PORT}", {}).json["token"]
        assert [each["token"] for each in stack.http.get(path).json["ports"]] == [self.port]
        self.site = Site(f"https://{box.get_host(PORT)}", trust(stack.exports()["SSL_CERT_FILE"]))

    def outcomes(self):
        id, token = self.box.sandbox_id, self.box._envd_access_token
        attempts = {
            "envd": (self.http, "/files?path=/etc/hostname", {"X-Access-Token": token}),
            "native": (self.http.with_key(token), f"/v1/sandboxes/{id}/processes", {}),
            "signed": (self.http, self.signed, {"E2b-Sandbox-Id": id}),
            "searched": (self.http, self.signed, {}),
            "traffic": (
                self.site,
                "/",
                {"E2B-Traffic-Access-Token": self.box.traffic_access_token},
            ),
            "port": (self.site, "/", {"Berth-Port-Token": self.port}),
        }
        return {
            name: client.get(path, headers=headers, expect=None).status
            for name, (client, path, headers) in attempts.items()
        }


def test_tokens_outlive_their_key_and_end_when_revoked(stack, e2b, create):
    box, neighbour = (create(network={"allow_public_traffic": False}) for _ in range(2))
    leaver = Holder(stack)
    tokens = Tokens(stack, e2b.Sandbox.connect(box.sandbox_id, api_key=leaver.key))
    untouched = Tokens(stack, neighbour)
    stack.berth("key", "rm", leaver.made["id"])
    assert tokens.outcomes() == ADMITTED
    holder = stack.http.with_key(box._envd_access_token)
    holder.delete(f"/v1/sandboxes/{box.sandbox_id}/tokens", expect=403)

    for _ in range(2):
        stack.berth("token", "revoke", box.sandbox_id)
        assert tokens.outcomes() == REFUSED
        tokens = Tokens(stack, e2b.Sandbox.connect(box.sandbox_id))
        assert tokens.outcomes() == ADMITTED
    assert tokens.box.commands.run("echo in").stdout == "in\n"
    assert untouched.outcomes() == ADMITTED


def test_a_token_that_was_never_revoked_keeps_its_released_form(stack, box):
    project = stack.http.get(f"/v1/sandboxes/{box.sandbox_id}").json["project_id"]
    data_key = stack.grpc("credential").CredentialService.GetDataKey(project_id=project).key
    key = hmac.digest(hmac.digest(b"", data_key, "sha256"), b"berth tokens\x01", "sha256")  # HKDF
    head = f"berth1s{box.sandbox_id}_"
    assert box._envd_access_token == head + hmac.digest(key, head.encode(), "sha256")[:20].hex()


def test_a_volume_s_token_ends_when_revoked(stack, e2b):
    name = f"data-{secrets.token_hex(4)}"

    def fetch():
        return stack.http.with_key(stack.http.get(f"/volumes/{name}").json["token"])

    e2b.Volume.create(name)
    try:
        old, path = fetch(), f"/v1/volumes/{name}/files:stat?path=/"
        old.get(path)
        stack.berth("token", "revoke", "--volume", name)
        old.get(path, expect=401)
        fetch().get(path)
    finally:
        e2b.Volume.destroy(name)


def test_revoking_for_what_does_not_exist_says_so(stack):
    for flags, kind in (((), "sandbox"), (("--volume",), "volume")):
        result = stack.berth("token", "revoke", *flags, "absent", check=False)
        assert result.code == 1
        assert f'there is no {kind} "absent"' in result.err
