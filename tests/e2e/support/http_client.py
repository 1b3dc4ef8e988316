"""A client of the HTTP API and its event streams."""

import http.client
import json as jsonlib
from dataclasses import dataclass
from functools import partialmethod
from urllib.parse import quote, urlencode, urlsplit


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return jsonlib.loads(self.body)

    @property
    def error(self):
        """The {"code", "message"} of a refusal."""
        return self.json["error"]


@dataclass
class Event:
    id: str
    event: str
    data: str

    @property
    def json(self):
        return jsonlib.loads(self.data)


class EventStream:
    """Yields server-sent events until the server ends them. Use it in a `with` block."""

    def __init__(self, response):
        self.response = response

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.response.close()

    def __iter__(self):
        return self

    def __next__(self):
        fields = {"id": [], "event": [], "data": []}
        for line in self.response:
            text = line.decode().rstrip("\r\n")
            if not text and fields["data"]:
                return Event(**{name: "\n".join(lines) for name, lines in fields.items()})
            name, _, value = text.partition(":")
            if name in fields:
                fields[name].append(value.removeprefix(" "))
        raise StopIteration


class Http:
    """Paths are whole, as in "/v1/sandboxes". Each request has a connection of its own."""

    def __init__(self, url, key, netns=None):
        self.url, self.key, self.netns = url, key, netns

    def with_key(self, key):
        """The same server with another key, or with none."""
        return Http(self.url, key, self.netns)

    def connect(self, timeout=300):
        """A connected http.client.HTTPConnection, whose `sock` takes raw bytes too."""
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=timeout)
        if self.netns:
            self.netns.call(connection.connect)
        else:
            connection.connect()
        return connection

    def open(self, method, path, json=None, *, data=None, params=None, headers=None, timeout=300):
        """Sends a request and returns the response unread. `data` may be a file or an iterator."""
        sent = {"Connection": "close"}
        if self.key:
            sent["Authorization"] = f"Bearer {self.key}"
        if json is not None:
            data, sent["Content-Type"] = jsonlib.dumps(json).encode(), "application/json"
        if params:
            path += "?" + urlencode(params, doseq=True, quote_via=quote)
        connection = self.connect(timeout)
        try:
            connection.request(method, path, data, sent | (headers or {}))
        except (BrokenPipeError, ConnectionResetError):
            connection.sock.settimeout(10)  # a refusal may come before the body has been sent
        return connection.getresponse()

    def request(self, method, path, json=None, *, expect=range(200, 300), **options):
        """`expect` is a status, several, or None for any. Another status fails the test."""
        with self.open(method, path, json, **options) as raw:
            response = Response(raw.status, raw.headers, raw.read())
        allowed = [expect] if isinstance(expect, int) else expect
        assert expect is None or response.status in allowed, (
            f"{method} {path} answered {response.status}: {response.body[:2000]!r}"
        )
        return response

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")
    put = partialmethod(request, "PUT")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")

    def events(self, path, json=None, *, last_event_id=None, **options):
        """Opens an event stream: by GET, or by POST if there is a body."""
        headers = {"Accept": "text/event-stream"}
        if last_event_id is not None:
            headers["Last-Event-ID"] = last_event_id
        raw = self.open("GET" if json is None else "POST", path, json, headers=headers, **options)
        assert raw.status == 200, f"{path} answered {raw.status}: {raw.read()[:2000]!r}"
        return EventStream(raw)
