"""The time of one call, with ten times the processes or audit records."""

from collections.abc import Iterator
from functools import partial

import user
from figure import Effort, Figure, alternate, timed
from support import Sandboxes, Stack
from support.grpc_client import Grpc


def processes(stack: Stack, effort: Effort) -> Figure:
    most = effort.size(200)
    with Sandboxes(stack) as made, user.Session(stack) as session:
        sandboxes = made.create(), made.create()
        for sandbox, count in zip(sandboxes, (most, most // 10), strict=True):
            for _ in range(count):
                session.post(f"{sandbox.path}/commands", {"argv": ["sleep", "1h"], "detach": True})
        command = {"argv": user.COMMAND}
        calls = [partial(session.post, f"{one.path}/commands", command) for one in sandboxes]
        many, few = alternate(effort.rounds(100), *(partial(timed, call) for call in calls))
    return Figure.of_times(f"a command, beside {most} others", many, "beside a tenth", few, 1.2)


def audit_records(stack: Stack, effort: Effort) -> Figure:
    """Each record has a row of its own, and the call wants the last sandbox's."""
    most = effort.size(200_000)
    project = stack.http.get("/v1/projects/default").json
    owner = {
        "org_id": stack.http.get(f"/v1/orgs/{project['org']}").json["id"],
        "project_id": project["id"],
    }
    stack.berth(
        "secret", "set", "token", "--host", "*.a.test", "--header", "Key: {}", input="value"
    )
    vault = Grpc(f"unix://{stack.run_dir}/injection/grpc.sock").InjectionService
    requests = [
        {"host": f"h{n}.a.test", "port": 443, "method": "GET", "path": "/"} for n in range(250)
    ]

    def times_with(first: int, last: int) -> list[float]:
        for index in range(first // len(requests), last // len(requests)):
            sandbox = owner | {"sandbox_id": f"sandbox{index}"}
            vault.Inject(sandbox=sandbox, secrets=["token"], requests=requests)
        with user.Session(stack) as session:
            call = partial(session.get, f"/v1/audit?sandbox_id={sandbox['sandbox_id']}")
            assert len(call()["records"]) == 100
            return [timed(call) for _ in range(effort.rounds(200))]

    few = times_with(0, most // 10)
    many = times_with(most // 10, most)
    return Figure.of_times(f"a page of {most:,} audit records", many, "of a tenth", few, 1.2)


def measure(effort: Effort) -> Iterator[Figure]:
    with Stack({"BERTH_WARM_POOL": 0, "BERTH_FAULT_DIR": None}) as stack:
        yield processes(stack, effort)
        yield audit_records(stack, effort)
