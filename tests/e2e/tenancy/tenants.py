"""Organisations of a test's own, so that it leaves the shared stack as it was."""

import secrets

from support import Client


class Holder(Client):
    """Whoever holds one key."""

    def __init__(self, stack, **key):
        self.made = stack.http.post("/v1/keys", key).json
        self.url, self.key, self.netns = stack.url, self.made["key"], stack.netns


class Tenant:
    """An organisation with an administrator, and the projects "one" and "two" with a key each."""

    def __init__(self, stack):
        self.stack = stack
        self.name = f"org-{secrets.token_hex(4)}"
        self.id = stack.http.post("/v1/orgs", {"name": self.name}).json["id"]
        self.projects = {
            name: stack.http.post("/v1/projects", {"name": name, "org": self.id}).json["id"]
            for name in ("one", "two")
        }
        self.admin = Holder(stack, org=self.id, project="one", role="admin")
        self.one = Holder(stack, org=self.id, project="one")
        self.two = Holder(stack, org=self.id, project="two")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        http = self.stack.http
        for project in http.get("/v1/projects", params={"org": self.id}).json["projects"]:
            http.delete(f"/v1/projects/{project['id']}")
        http.delete(f"/v1/orgs/{self.id}")
