"""gRPC clients that learn a service's calls from its reflection service, as an integrator's may."""

from types import SimpleNamespace

import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.use_local_subchannel_pool", 1),
]


def open_channel(target, credentials=None, server=None):
    """With `credentials` it is over TLS, to a server that must be `server`, such as "n1.vm"."""
    if not credentials:
        return grpc.insecure_channel(target, CHANNEL_OPTIONS)
    name = ("grpc.ssl_target_name_override", f"{server}.berth.internal")
    return grpc.secure_channel(target, credentials, [*CHANNEL_OPTIONS, name])


class Grpc:
    """`client.SandboxService.GetSandbox(sandbox_id=...)` makes a call, and returns its message.

    A request is keywords, a dict or a message; a client stream is an iterable of dicts or messages.
    A call also takes `timeout` and `metadata` (a dict), and raises grpc.RpcError.
    """

    def __init__(self, target, key=None, **tls):
        self.channel = open_channel(target, **tls)
        grpc.channel_ready_future(self.channel).result(timeout=120)
        self.metadata = {"authorization": f"Bearer {key}"} if key else {}
        self.reflection = ProtoReflectionDescriptorDatabase(self.channel)
        self.pool = DescriptorPool(self.reflection)

    def close(self):
        self.channel.close()

    def services(self):
        return set(self.reflection.get_services())

    def message(self, name):
        """The class of a message in berth.v1, which also holds its enums' values."""
        return GetMessageClass(self.pool.FindMessageTypeByName(f"berth.v1.{name}"))

    def __getattr__(self, name):
        if not name.endswith("Service"):
            raise AttributeError(name)
        service = self.pool.FindServiceByName(f"berth.v1.{name}")
        stub = SimpleNamespace(**{method.name: self._bind(method) for method in service.methods})
        setattr(self, name, stub)
        return stub

    def _bind(self, method):
        request_class = GetMessageClass(method.input_type)
        sides = (method.client_streaming, method.server_streaming)
        kind = "_".join("stream" if streams else "unary" for streams in sides)
        send = getattr(self.channel, kind)(
            f"/{method.containing_service.full_name}/{method.name}",
            request_serializer=request_class.SerializeToString,
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )

        def build(value):
            return request_class(**value) if isinstance(value, dict) else value

        def call(request=None, /, *, timeout=300, metadata=None, **fields):
            request = fields if request is None else request
            return send(
                map(build, request) if method.client_streaming else build(request),
                timeout=timeout,
                metadata=list((self.metadata | (metadata or {})).items()),
            )

        return call
