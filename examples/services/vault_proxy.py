"""Usage: vault_proxy.py HOST:PORT

The vault behind a proxy that is not Berth's. It prints its URL, and passes GET requests on to one
HTTPS server with the secret that vault_store.py stored. Its clients never see the secret, and the
vault limits and records each use.
"""

import sys
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from connect import channel, messages, stubs

host, port = sys.argv[1].rsplit(":", 1)
credential = messages("credential")
vault = stubs("credential").InjectionServiceStub(channel("injection", role="injector"))
AGENT = {"org_id": "example", "project_id": "example", "sandbox_id": "agent1"}


class Proxy(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        attempt = {"host": host, "port": int(port), "method": "GET", "path": self.path}
        request = credential.InjectRequest(sandbox=AGENT, secrets=["token"], requests=[attempt])
        try:
            (verdict,) = vault.Inject(request, timeout=30).verdicts
        except grpc.RpcError as failure:
            return self.answer(503, failure.details().encode())
        if verdict.status:
            return self.answer(verdict.status, verdict.reason.encode())

        # The vault relies on the proxy to verify the server's certificate, which this does.
        server = HTTPSConnection(host, int(port), timeout=30)
        headers = {
            injection.name: injection.value
            for injection in verdict.injections
            if injection.place == injection.PLACE_HEADER
        }
        server.request("GET", self.path, headers=headers)
        with server.getresponse() as response:
            body = response.read()
        for injection in verdict.injections:
            for mask in injection.masks:
                body = body.replace(mask, b"*" * len(mask))
        return self.answer(response.status, body)

    def answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
    print(f"http://127.0.0.1:{proxy.server_port}", flush=True)
    proxy.serve_forever()
