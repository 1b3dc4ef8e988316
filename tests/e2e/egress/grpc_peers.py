"""A gRPC server that sends each message back in the other case, and a client that awaits each."""

import subprocess
import sys

from egress.world import WEB

GRPC_PORT = 50051

# Its resolver and sockets must be in the guest's namespace, so the client is a program of its own.
GRPC_CLIENT = f"""
import os, queue, sys, grpc
trust = grpc.ssl_channel_credentials(open(os.environ["SSL_CERT_FILE"], "rb").read())
requests = queue.Queue()
with grpc.secure_channel("a.test:{GRPC_PORT}", trust) as channel:
    replies = channel.stream_stream("/test/Shout")(iter(requests.get, None), timeout=120)
    for text in (b"one", b"two" * 1_000_000, *map(str.encode, sys.argv[1:])):
        requests.put(text)
        assert next(replies) == text.swapcase()
    requests.put(None)
    for call in (lambda: next(replies), lambda: channel.unary_unary("/test/None")(b"")):
        try:
            call()
        except grpc.RpcError as error:
            print(error.code().name, dict(error.trailing_metadata()).get("said"))
"""
GRPC_SERVER = f"""
import sys, grpc, concurrent.futures
def shout(requests, context):
    yield from (request.swapcase() for request in requests)
    context.set_trailing_metadata([("said", "enough")])
    context.abort(grpc.StatusCode.OUT_OF_RANGE, "done")
methods = dict(Shout=grpc.stream_stream_rpc_method_handler(shout))
handlers = [grpc.method_handlers_generic_handler("test", methods)]
server = grpc.server(concurrent.futures.ThreadPoolExecutor(2), handlers)
certificate, key = (open(path, "rb").read() for path in sys.argv[1:])
server.add_secure_port("{WEB}:{GRPC_PORT}", grpc.ssl_server_credentials([(key, certificate)]))
server.start()
print("ready", flush=True)
sys.stdin.read()
"""


def converse(guest, world, *messages):
    """Returns the status and trailer of that stream, and of a call to a method that is missing."""
    identity = world.authority.issue("grpc", ["a.test"])
    command = [*world.internet.prefix, sys.executable, "-c", GRPC_SERVER, *identity]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        return guest.run(sys.executable, "-c", GRPC_CLIENT, *messages).out.splitlines()
