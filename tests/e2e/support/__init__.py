"""What the end-to-end tests and the benchmarks drive Berth with."""

from support.client import BIN, ROOT, Client, artifact
from support.command import Result, run
from support.minio import Minio
from support.netns import Namespace
from support.sandbox import Sandbox, Sandboxes
from support.stack import SERVICES, Stack
from support.wait import wait_until

__all__ = [
    "BIN",
    "ROOT",
    "SERVICES",
    "Client",
    "Minio",
    "Namespace",
    "Result",
    "Sandbox",
    "Sandboxes",
    "Stack",
    "artifact",
    "run",
    "wait_until",
]
