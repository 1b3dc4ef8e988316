"""schemathesis makes up requests from the OpenAPI file, and none may get a 5xx."""

import os

from support import artifact
from tenancy.tenants import Tenant

# Calls on a guest get a real sandbox, but for streams, which would never end. The tool reuses the
# ids that it sees, so it has to be kept from deleting that sandbox and its own key.
SETTINGS = """
parameters = {{ "header.Berth-Project" = "one", "path.key_id" = "absent" }}

[[operations]]
include-path-regex = "/sandboxes/.*/(commands|processes|files|policy|watchers|ports|audit)"
exclude-path-regex = "events$|:watch$"
parameters = {{ "header.Berth-Project" = "one", "path.sandbox_id" = "{sandbox}" }}

[[operations]]
include-path-regex = "^/v1/sandboxes/[^/]*(/events|/files:watch|/processes/.*/events)?$"
parameters = {{ "path.sandbox_id" = "absent" }}
"""


def test_no_request_gets_a_server_error(stack, tmp_path):
    """Whatever it makes stays, in an organisation of its own."""
    tenant = Tenant(stack)
    sandbox = tenant.admin.berth("create").out
    # Each new size of sandbox would boot, and each new volume be formatted.
    stack.http.patch(f"/v1/orgs/{tenant.id}", {"quota": {"sandboxes": 1, "storage_bytes": 0}})
    (tmp_path / "schemathesis.toml").write_text(SETTINGS.format(sandbox=sandbox))
    options = {
        "header": f"Authorization: Bearer {tenant.admin.key}",
        "checks": "not_a_server_error,response_schema_conformance",
        "phases": "examples,fuzzing",
        "max-examples": os.environ.get("BERTH_TEST_EXAMPLES", "10"),
        "seed": os.environ.get("BERTH_TEST_SEED", "1"),
        "request-timeout": 120,
        "suppress-health-check": "all",
        "generation-database": "none",
        "warnings": "off",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    tool = [artifact("schemathesis") / "bin/st", "run", "--no-color", "--no-shrink"]
    url = f"{stack.url}/openapi.json"
    result = stack.run(*tool, *flags, url, cwd=tmp_path, check=False, timeout=1800)
    assert result.code == 0, result.out[-20000:]
    tenant.admin.berth("rm", sandbox)
