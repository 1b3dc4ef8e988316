"""Usage: api_command.py COMMAND...

Runs a command in a new sandbox through the api service, with the key in BERTH_API_KEY.
"""

import os
import sys

from connect import channel, messages, stubs

api, process = messages("api"), messages("process")
connection = channel("api")
sandboxes = stubs("api").SandboxServiceStub(connection)
processes = stubs("process").ProcessServiceStub(connection)
key = [("authorization", f"Bearer {os.environ['BERTH_API_KEY']}")]

sandbox = sandboxes.CreateSandbox(api.CreateSandboxRequest(), metadata=key)
try:
    command = process.Command(sandbox_id=sandbox.id, argv=map(os.fsencode, sys.argv[1:]))
    result = processes.Run(command, metadata=key)
finally:
    sandboxes.DeleteSandbox(api.SandboxRef(sandbox_id=sandbox.id), metadata=key)

sys.stdout.buffer.write(result.stdout)
sys.stderr.buffer.write(result.stderr)
sys.exit(result.exit_code)
