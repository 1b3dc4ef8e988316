"""Usage: vault_store.py HOST:PORT PROXY_NAME < VALUE

Stores a bearer token for one server in the credential service, and lets the proxy whose injector
certificate has that name ask for it. vault_proxy.py is such a proxy.
"""

import sys

from connect import channel, messages, stubs

host, proxy_name = sys.argv[1:]
credential = messages("credential")
vault = stubs("credential").CredentialServiceStub(channel("credential"))

# The vault takes any ids. To it, a sandbox is whoever requests are made for.
project = {"org_id": "example", "project_id": "example"}
secret = {
    "name": "token",
    "value": sys.stdin.buffer.read().strip(),
    "hosts": [host],
    "header": "Authorization: Bearer {}",
    "paths": ["/v1/*"],
    "rate": "600/m",
}
vault.StoreSecret(credential.StoreSecretRequest(owner=project, secret=secret))
agent = project | {"sandbox_id": "agent1"}
vault.PlaceSandbox(credential.PlaceSandboxRequest(sandbox=agent, node_id=proxy_name))
