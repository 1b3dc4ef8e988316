"""Sandboxes, as the tests hold them."""


class Sandbox:
    def __init__(self, client, id):
        self.client, self.id = client, id
        self.path = f"/v1/sandboxes/{id}"

    def __str__(self):
        return self.id

    def exec(self, *argv, flags=(), **options):
        """`berth exec`, with run()'s options."""
        return self.client.berth("exec", self.id, *flags, "--", *argv, **options)

    def sh(self, script, **options):
        """Runs a bash script that must succeed, and returns what it printed, trimmed."""
        return self.exec("bash", "-c", script, **options).out

    def show(self):
        return self.client.http.get(self.path).json

    @property
    def state(self):
        return self.show()["state"]

    def delete(self):
        self.client.http.delete(self.path, expect=(200, 204, 404))


class Sandboxes:
    """Makes sandboxes, and deletes them all at the end of its `with` block."""

    def __init__(self, client):
        self.client = client
        self.held = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while self.held:
            self.held.pop().delete()

    def create(self, *flags):
        """Takes the flags of `berth create`.

        A call on it follows, so that a test which looks at the node finds it all set up.
        """
        sandbox = self.adopt(self.client.berth("create", *flags).out)
        self.client.http.get(f"{sandbox.path}/processes", expect=None)
        return sandbox

    def adopt(self, id):
        """Takes charge of one that was made in another way, such as by a fork."""
        sandbox = Sandbox(self.client, id)
        self.held.append(sandbox)
        return sandbox
