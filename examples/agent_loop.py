"""An agent's tool loop: a model asks for shell commands, and a sandbox runs them.

    eval "$(sudo berth env)"
    MODEL_URL=http://localhost:11434/v1 MODEL=NAME python agent_loop.py 'Which kernel is this?'

MODEL_URL is any server with OpenAI's chat API, and MODEL_KEY its key if it needs one.
"""

import json
import os
import sys
import urllib.request
from typing import Any

from e2b import CommandExitException, Sandbox

TURNS_MAX = 20
SHELL = {
    "name": "shell",
    "description": "Runs a bash command on a Linux machine with no network.",
    "parameters": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
    },
}


def ask_model(messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": SHELL}]
    request = urllib.request.Request(
        os.environ["MODEL_URL"] + "/chat/completions",
        json.dumps({"model": os.environ["MODEL"], "messages": messages, "tools": tools}).encode(),
        {
            "Content-Type": "application/json",
            "Authorization": f"Bearer {os.environ.get('MODEL_KEY', '')}",
        },
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def shell(sandbox: Sandbox, command: str) -> str:
    print("$", command, file=sys.stderr)
    try:
        result = sandbox.commands.run(command, timeout=300)
    except CommandExitException as failure:
        result = failure  # the model should see a failure too
    return f"exit code {result.exit_code}\n{(result.stdout + result.stderr)[-8000:]}"


def solve(task: str) -> str:
    messages: list[Any] = [{"role": "user", "content": task}]
    with Sandbox.create(timeout=900, allow_internet_access=False) as sandbox:
        for _ in range(TURNS_MAX):
            messages.append(reply := ask_model(messages))
            if not reply.get("tool_calls"):
                return str(reply["content"])
            for call in reply["tool_calls"]:
                output = shell(sandbox, json.loads(call["function"]["arguments"])["command"])
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    sys.exit(f"no answer after {TURNS_MAX} turns")


print(solve(sys.argv[1]))
