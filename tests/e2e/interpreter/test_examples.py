"""The programs in examples/, as a user runs them."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import ROOT
from support.e2b_sdk import sdk_folder


@pytest.fixture
def example(stack, tmp_path):
    def example(name, *arguments, **variables):
        env = stack.exports() | {"PYTHONPATH": sdk_folder("newest")} | variables
        script = ROOT / "examples" / name
        return stack.run(sys.executable, script, *arguments, env=env, cwd=tmp_path, timeout=550).out

    return example


class ScriptedModel(BaseHTTPRequestHandler):
    """Stands in for a model: it asks for two commands, and answers with what they gave."""

    COMMANDS = ("echo $((6 * 7)) > answer; exit 3", "cat answer")

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results = [each["content"] for each in asked["messages"] if each["role"] == "tool"]
        message = {"role": "assistant", "content": json.dumps(results)}
        if len(results) < len(self.COMMANDS):
            arguments = json.dumps({"command": self.COMMANDS[len(results)]})
            call = {"name": asked["tools"][0]["function"]["name"], "arguments": arguments}
            message["tool_calls"] = [{"id": str(len(results)), "function": call}]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


def test_the_agent_loop(example):
    with HTTPServer(("127.0.0.1", 0), ScriptedModel) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}/v1"
        answer = example("agent_loop.py", "Multiply", MODEL_URL=url, MODEL="scripted")
        model.shutdown()
    assert json.loads(answer) == ["exit code 3\n", "exit code 0\n42\n"]


def test_the_data_analysis(example, tmp_path):
    assert example("analyse_data.py") == "north: 194.00\nsouth: 165.00\nwest: 100.00"
    assert (tmp_path / "revenue.png").read_bytes().startswith(b"\x89PNG")


def test_three_fixes(example):
    verdicts = [line.rsplit(": ", 1)[1] for line in example("try_three_fixes.py").splitlines()]
    assert verdicts == [*["wrong for an odd count"] * 2, "passes", "wrong for an even count"]
