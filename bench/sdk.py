"""E2B's SDK beside the native API, from the same Python and on the same sandbox."""

import http.client
import json
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

from figure import MIB, Effort, Figure, alternate, timed
from support import Namespace, Stack
from support.e2b_sdk import VERSIONS, sdk, sdk_folder

LOGIN_SHELL = json.dumps({"argv": ["/bin/bash", "-l", "-c", "true"]}).encode()


def compare(stack: Stack, box: Any, name: str, effort: Effort) -> Iterator[Figure]:
    connection: http.client.HTTPConnection = stack.http.connect()  # kept open, as the SDK's is
    data = os.urandom((10 if effort.quick else 100) * MIB)

    def native(method: str, path: str, body: bytes) -> None:
        headers = {"Authorization": f"Bearer {stack.key}"}
        connection.request(method, f"/v1/sandboxes/{box.sandbox_id}/{path}", body, headers)
        response = connection.getresponse()
        reply = response.read()
        assert response.status == 200, reply

    ours, theirs = alternate(
        effort.rounds(60),
        lambda: timed(lambda: native("POST", "commands", LOGIN_SHELL)),
        lambda: timed(lambda: box.commands.run("true")),
    )
    yield Figure.of_times(f'`commands.run("true")`, {name}', theirs, "the native API", ours, 1.3)

    def afresh(write: Any) -> float:
        box.commands.run("rm -f big; sync")
        return timed(write)

    ours, theirs = alternate(
        effort.rounds(11),
        lambda: afresh(lambda: native("PUT", "files?path=big", data)),
        lambda: afresh(lambda: box.files.write("big", data, request_timeout=600)),
    )
    title = f"`files.write` of {len(data) // MIB} MiB, {name}"
    yield Figure.of_times(title, theirs, "the native API", ours, 1.2)
    connection.close()


def measure(effort: Effort) -> Iterator[Figure]:
    for version in VERSIONS:
        sdk_folder(version)  # while the package index is within reach
    # The SDK's default address is E2B's cloud, so it runs where there is no route out.
    with (
        Namespace() as namespace,
        Stack({"BERTH_WARM_POOL": 0}, netns=namespace) as stack,
        namespace.entered(),
    ):
        urls = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL"), stack.url)
        with mock.patch.dict(os.environ, urls | {"E2B_API_KEY": stack.key}, clear=True):
            for version in VERSIONS:
                with sdk(version) as e2b, e2b.Sandbox.create(timeout=1800) as box:
                    yield from compare(stack, box, f"{version} E2B SDK", effort)
