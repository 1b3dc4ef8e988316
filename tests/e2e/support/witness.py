"""A process in a guest that can prove that it was never restarted."""

import secrets

from support.wait import wait_until

PORT = 7700

# It is given its value on standard input, and so keeps it in memory alone. It answers on a
# listening socket, and counts its answers in a file that it holds open after removing it.
SERVER = f"""
import os, socket, sys
value = sys.stdin.readline().strip()
tally = os.open("/var/tmp/tally", os.O_RDWR | os.O_CREAT | os.O_APPEND)
os.unlink("/var/tmp/tally")
server = socket.create_server(("127.0.0.1", {PORT}))
print("listening", flush=True)
while True:
    with server.accept()[0] as client:
        os.write(tally, b".")
        client.sendall(f"{{value}} {{os.getpid()}} {{os.fstat(tally).st_size}}".encode())
"""


class Witness:
    def __init__(self, sandbox):
        self.value = secrets.token_hex(16)
        command = {"argv": ["python3", "-c", SERVER], "stdin": f"{self.value}\n", "detach": True}
        self.pid = sandbox.client.http.post(f"{sandbox.path}/commands", command).json["pid"]
        wait_until(lambda: self.output(sandbox) == "listening", "the witness to listen")

    def output(self, sandbox):
        return sandbox.client.berth("logs", sandbox.id, self.pid).out

    def ask(self, sandbox):
        """Checks that it lives in this sandbox, and returns how often it has answered there."""
        value, pid, count = sandbox.sh(f"cat </dev/tcp/127.0.0.1/{PORT}").split()
        assert (value, int(pid)) == (self.value, self.pid)
        return int(count)

    def is_gone(self, sandbox):
        return sandbox.exec("bash", "-c", f": </dev/tcp/127.0.0.1/{PORT}", check=False).code != 0
