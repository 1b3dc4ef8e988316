"""A port's URL, as a visitor with no API key uses it."""

import http.client
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from support import wait_until
from support.http_client import Http

WEB, WEB_ON_SIX, ECHO = 8000, 8006, 9000
GUEST_SERVER = Path(__file__).with_name("guest_server.py")


def start_servers(sandbox):
    sandbox.client.berth("cp", GUEST_SERVER, f"{sandbox.id}:/tmp/server.py")
    sandbox.exec("python3", "/tmp/server.py", flags=["--detach"])
    wait_until(lambda: has_file(sandbox, "/tmp/listening"), "the guest's servers", timeout=300)


def has_file(sandbox, path):
    found = sandbox.client.http.get(f"{sandbox.path}/files:stat?path={path}", expect=(200, 404))
    return found.status == 200


def trust(bundle):
    context = ssl.create_default_context(cafile=bundle)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


class Site(Http):
    """Finds its host by name and, for https, checks the certificate."""

    def __init__(self, url, context, key=None):
        super().__init__(url, key)
        self.context, self.host = context, urlsplit(url).netloc

    def plain(self):
        return Site(f"http://{self.host}", None)

    def connect(self, timeout=300):
        if not self.context:
            return super().connect(timeout)
        connection = http.client.HTTPSConnection(self.host, timeout=timeout, context=self.context)
        connection.connect()
        return connection
