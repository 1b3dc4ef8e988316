"""The HTTP routes."""

import json
import select
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from berth_interpreter.context import DEFAULT_ID, Contexts, Refusal
from berth_interpreter.outputs import Line

BODY_MAX = 64 << 20


def text_field(body: dict[str, Any], name: str) -> str | None:
    value = body.get(name)
    if not isinstance(value, str | None):
        raise Refusal(HTTPStatus.BAD_REQUEST, f"{name} must be a string")
    return value


def check_language(body: dict[str, Any]) -> None:
    language = text_field(body, "language") or "python"
    if language.lower() != "python":
        raise Refusal(HTTPStatus.BAD_REQUEST, f"this template runs python, and not {language}")


def variables_field(body: dict[str, Any]) -> dict[str, str]:
    variables = body.get("env_vars") or {}
    if not isinstance(variables, dict) or not all(
        name and "=" not in name and isinstance(value, str) and "\0" not in name + value
        for name, value in variables.items()
    ):
        raise Refusal(HTTPStatus.BAD_REQUEST, "env_vars must map the names of variables to strings")
    return variables


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, address: tuple[str, int]) -> None:
        super().__init__(address, Handler)
        # The template's check waits for this, and so its snapshot has a kernel that is warm.
        self.contexts = Contexts()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server
    is_deaf = False

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def read_body(self) -> dict[str, Any]:
        size = self.headers.get("Content-Length", "")
        if not size.isdecimal() or int(size) > BODY_MAX:
            raise Refusal(HTTPStatus.BAD_REQUEST, "a body needs a Content-Length of up to 64 MiB")
        try:
            body = json.loads(self.rfile.read(int(size)) or b"{}")
        except (ValueError, RecursionError) as fault:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"the body is not JSON: {fault}") from fault
        if not isinstance(body, dict):
            raise Refusal(HTTPStatus.BAD_REQUEST, "the body must be a JSON object")
        return body

    def send_head(self, status: HTTPStatus, framing: str, value: str) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Connection", "close")
        self.send_header(framing, value)
        self.end_headers()

    def answer(self, value: object, status: HTTPStatus = HTTPStatus.OK) -> None:
        data = json.dumps(value).encode()
        self.send_head(status, "Content-Length", str(len(data)))
        self.wfile.write(data)

    def send_chunk(self, data: bytes) -> None:
        try:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        except OSError:
            self.is_deaf = True

    def write(self, line: Line) -> None:
        self.send_chunk(json.dumps(line).encode() + b"\n")

    def has_left(self) -> bool:
        watch = select.poll()
        watch.register(self.connection, select.POLLRDHUP)
        return self.is_deaf or bool(watch.poll(0))

    def execute(self) -> None:
        body = self.read_body()
        check_language(body)
        code, variables = text_field(body, "code"), variables_field(body)
        if code is None:
            raise Refusal(HTTPStatus.BAD_REQUEST, "code is needed")
        context = self.server.contexts.find(text_field(body, "context_id") or DEFAULT_ID)
        self.send_head(HTTPStatus.OK, "Transfer-Encoding", "chunked")
        context.execute(code, variables, self)
        self.send_chunk(b"")

    def route(self) -> None:
        contexts = self.server.contexts
        match self.command, self.path.partition("?")[0].strip("/").split("/"):
            case "GET", ["health"]:
                self.answer("OK")
            case "POST", ["execute"]:
                self.execute()
            case "GET", ["contexts"]:
                self.answer(contexts.describe())
            case "POST", ["contexts"]:
                body = self.read_body()
                check_language(body)
                self.answer(contexts.create(text_field(body, "cwd")).describe())
            case "POST", ["contexts", id, "restart"]:
                contexts.find(id).restart()
                self.answer(None)
            case "DELETE", ["contexts", id]:
                contexts.remove(id)
                self.answer(None)
            case _:
                raise Refusal(HTTPStatus.NOT_FOUND, f"there is no route {self.command} {self.path}")

    def serve(self) -> None:
        try:
            self.route()
        except Refusal as refusal:
            self.answer({"code": refusal.status, "message": str(refusal)}, refusal.status)

    do_GET = do_POST = do_DELETE = serve
