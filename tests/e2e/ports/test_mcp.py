"""`berth mcp`, through the official client."""

import asyncio
import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mcp import Client, StdioServerParameters

from support import BIN, wait_until

LABEL = "from=mcp"


class Model:
    def __init__(self, client):
        self.client = client

    async def use(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.content[0].text

    async def fail(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text


@contextlib.asynccontextmanager
async def session(stack, *flags, **env):
    server = StdioServerParameters(
        command=str(BIN / "berth"),
        args=["mcp", "--label", LABEL, *flags],
        env=stack.environment() | env,
    )
    async with Client(server) as client:
        yield Model(client)


def made(stack):
    return stack.http.get("/v1/sandboxes", params={"label": LABEL}).json["sandboxes"]


@pytest.fixture(autouse=True)
def tidy(stack):
    yield
    for sandbox in made(stack):
        stack.http.delete(f"/v1/sandboxes/{sandbox['id']}", expect=None)


def test_a_model_works_branches_and_goes_back(stack):
    async def scenario():
        async with session(stack, "--max-sandboxes", "3") as model:
            tools = (await model.client.list_tools()).tools
            assert len(tools) == 9
            assert all(tool.description for tool in tools)

            box = await model.use("create_sandbox")
            await model.use("write_file", sandbox_id=box, path="/w/a b.txt", content="één\n")
            saved = await model.use("checkpoint_sandbox", sandbox_id=box)
            assert await model.use("list_sandboxes") == f"{box}\n  checkpoint {saved}\n"
            line = "cat a*; echo oops >&2; rm a*; exit 3"
            ran = await model.use("run_command", sandbox_id=box, command=line, cwd="/w")
            assert ran == "exit code 3\nstdout:\néén\nstderr:\noops\n"
            assert "a b.txt" in await model.fail("read_file", sandbox_id=box, path="/w/a b.txt")
            await model.use("rollback_sandbox", sandbox_id=box, checkpoint_id=saved)

            assert "may have 3" in await model.fail("fork_sandbox", sandbox_id=box, count=3)
            copies = (await model.use("fork_sandbox", sandbox_id=box, count=2)).split()
            reads = [model.use("read_file", sandbox_id=id, path="/w/a b.txt") for id in copies]
            assert await asyncio.gather(*reads) == ["één\n"] * 2
            await model.use("delete_sandbox", sandbox_id=copies[0])
            assert {sandbox["id"] for sandbox in made(stack)} == {box, copies[1]}

    asyncio.run(scenario())


def test_results_suit_a_model(stack):
    async def scenario():
        async with session(stack, "--max-output", "1K") as model:
            box = await model.use("create_sandbox")

            async def run(command, **more):
                return await model.use("run_command", sandbox_id=box, command=command, **more)

            long = await run("seq 300000")
            assert long.startswith("exit code 0\nstdout:\n1\n2\n")
            assert long.endswith("299999\n300000\n")
            assert "[... 1987871 bytes left out ...]" in long
            assert (await run(r"printf '\033[31mred\033[0m\377\0'")).endswith("\nred\ufffd\ufffd")
            assert "timeout of 1 seconds" in await run("sleep 900", timeout_seconds=1)
            assert "started" in await run("sleep 901", background=True)

            await model.use("write_file", sandbox_id=box, path="euros", content="€" * 400)
            page = await model.use("read_file", sandbox_id=box, path="euros")
            assert page == "€" * 341 + "\n[... there is more: read on with offset 1023 ...]"
            rest = await model.use("read_file", sandbox_id=box, path="euros", offset=1023)
            assert rest == "€" * 59
            assert "not UTF-8" in await model.fail("read_file", sandbox_id=box, path="/bin/true")
            await run(r"printf '\211PNG\r\n\032\n' > p; head -c 5000 /dev/zero >> p")
            shown = await model.client.call_tool("read_file", {"sandbox_id": box, "path": "p"})
            assert base64.b64decode(shown.content[1].data) == b"\x89PNG\r\n\x1a\n" + bytes(5000)

            # A call that the client gives up takes its command with it.
            waiting = asyncio.create_task(run("sleep 902"))
            async with asyncio.timeout(300):
                while "code 0" not in await run("pgrep -xf 'sleep 902'"):
                    pass
                waiting.cancel()
                while "code 0" in await run("pgrep -xf 'sleep 902'"):
                    pass

    asyncio.run(scenario())


class LossyApi(BaseHTTPRequestHandler):
    """Has one sandbox, whose commands lose output."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        events = [{"start": {"pid": 2}}, {"gap": {"lost_bytes": 7}}, {"stdout": "a"}, {"exit": {}}]
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(stream.encode() if self.path.endswith("/commands") else b'{"id": "box"}')


def test_lost_output_is_reported(stack):
    async def scenario(url):
        async with session(stack, "--persist", BERTH_URL=url) as model:
            box = await model.use("create_sandbox")
            return await model.use("run_command", sandbox_id=box, command="yes")

    with ThreadingHTTPServer(("127.0.0.1", 0), LossyApi) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        try:
            said = asyncio.run(scenario(f"http://127.0.0.1:{api.server_port}"))
        finally:
            api.shutdown()
    assert said.startswith("exit code 0\n[7 bytes of output were overwritten")


def test_the_policy_is_the_starters(stack, served):
    async def scenario():
        async with session(stack, "--allow", "only.test") as model:
            assert "only.test" in model.client.instructions
            assert "allow" in await model.fail("create_sandbox", allow=["*"])
            box = await model.use("create_sandbox")
            await model.use("fork_sandbox", sandbox_id=box)
            assert [sandbox["policy"]["allow"] for sandbox in made(stack)] == [["only.test"]] * 2
            assert served.id in await model.fail("delete_sandbox", sandbox_id=served.id)
            assert "command is needed" in await model.fail("run_command", sandbox_id=box)
            assert "integer" in await model.fail("fork_sandbox", sandbox_id=box, count="2")

    asyncio.run(scenario())


@pytest.mark.parametrize("ending", ["input", "signal", "persist"])
def test_its_sandboxes_end_with_it(stack, ending):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    with stack.spawn("mcp", "--label", LABEL, *["--persist"] * (ending == "persist")) as server:
        server.stdin.write(json.dumps(request | {"params": {"name": "create_sandbox"}}).encode())
        server.stdin.write(b"\n")
        server.stdin.flush()
        wait_until(lambda: made(stack), "the sandbox")
        if ending == "signal":
            server.terminate()
        else:
            server.stdin.close()
        assert server.wait(300) == 0
    assert len(made(stack)) == (ending == "persist")


def test_bad_messages_get_errors_and_the_server_goes_on(stack):
    lines = [
        "{broken",
        "",
        "[]",
        '"' + "x" * 2_000_000 + '"',
        '{"jsonrpc": "2.0", "id": 1, "method": "resources/list"}',
        '{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "absent"}}',
        '{"jsonrpc": "2.0", "method": "notifications/unknown"}',
        '\ufeff{"jsonrpc": "2.0", "id": "last", "method": "ping"}',
    ]
    said = stack.berth("mcp", input="\r\n".join(lines) + "\r\n").out
    *errors, last = map(json.loads, said.splitlines())
    assert [(each["id"], each["error"]["code"]) for each in errors] == [
        (None, -32700),
        (None, -32600),
        (None, -32700),
        (1, -32601),
        (2, -32602),
    ]
    assert last == {"jsonrpc": "2.0", "id": "last", "result": {}}


def test_a_request_that_cannot_be_parsed_is_refused_by_its_id(stack):
    huge = {"id": "inner", "content": '\\"}], "id": 0 {[\\' * 200_000}
    deep = json.loads("[" * 100 + "]" * 100)
    requests = [
        {"id": 1, "method": "tools/call", "params": huge},
        {"method": "tools/call", "params": huge, "id": 'la"st}'},
        {"method": "tools/call", "params": {"content": "half a pair: \ud83d"}, "id": 3},
        {"method": "tools/call", "params": deep, "id": 4},
    ]
    said = stack.berth("mcp", input="".join(json.dumps(each) + "\n" for each in requests)).out
    answers = [json.loads(line) for line in said.splitlines()]
    assert [each["id"] for each in answers] == [each["id"] for each in requests]
    assert {each["error"]["code"] for each in answers} == {-32700}
    assert "limit of 1 MiB" in answers[1]["error"]["message"]
