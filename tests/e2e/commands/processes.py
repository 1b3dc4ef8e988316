"""A sandbox's commands, over HTTP and gRPC."""

from support import wait_until


class Processes:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.http = sandbox.client.http

    def path(self, pid, rest=""):
        return f"{self.sandbox.path}/processes/{pid}{rest}"

    def post(self, *, expect=200, headers=None, **command):
        path = f"{self.sandbox.path}/commands"
        return self.http.post(path, command, expect=expect, headers=headers)

    def run(self, shell, **fields):
        return self.post(shell=shell, **fields).json

    def detach(self, shell, **fields):
        return self.run(shell, detach=True, **fields)["pid"]

    def get(self, pid):
        return self.http.get(self.path(pid)).json

    def act(self, pid, verb, *, expect=200, **fields):
        return self.http.post(self.path(pid, f":{verb}"), fields, expect=expect)

    def events(self, pid, **options):
        return self.http.events(self.path(pid, "/events"), **options)

    def wait_exit(self, pid):
        return wait_until(lambda: self.get(pid).get("exit"), f"command {pid} to end")

    def logs(self, pid):
        return self.sandbox.client.berth("logs", self.sandbox, pid).stdout

    def wait_output(self, pid, text):
        wait_until(lambda: text in self.logs(pid), f"command {pid} to print {text}")

    def count(self, command_line):
        """How many of the guest's processes have just this command line."""
        return self.sandbox.sh("ps -eo args").splitlines().count(command_line)

    def attach(self, pid, **fields):
        """A gRPC stream of the command's events, once the first has come."""
        service = self.sandbox.client.grpc("api").ProcessService
        stream = service.Attach(sandbox_id=self.sandbox.id, pid=pid, **fields)
        assert next(stream).start.pid == pid
        return stream


def read_stdout(stream, size):
    data = b""
    while len(data) < size:
        data += next(stream).stdout
    return data
