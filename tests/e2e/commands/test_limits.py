"""The limits on commands that run, and on those that are remembered."""

import grpc
import pytest

from commands.processes import Processes
from support import wait_until

LIMIT = 1024

# A static program is several times quicker to start, which counts a thousand times over.
REST = "#include <unistd.h>\nint main(void) { return pause(); }"


@pytest.mark.long
def test_running_commands_are_limited_and_old_ones_forgotten(stack, sandbox):
    processes = Processes(sandbox)
    service = stack.grpc("api").ProcessService
    first = processes.run("gcc -static -x c -o /rest -", stdin=REST)
    assert first["exit_code"] == 0

    def start():
        return service.Run(sandbox_id=sandbox.id, argv=[b"/rest"], detach=True).pid

    pids = [start() for _ in range(LIMIT)]
    with pytest.raises(grpc.RpcError, match="already runs 1024 commands"):
        start()
    processes.act(pids[0], "kill")
    processes.run("pkill -x rest")

    processes.wait_exit(pids[-1])
    wait_until(lambda: stack.http.get(processes.path(first["pid"]), expect=None).status == 404)
    wait_until(lambda: int(sandbox.sh("ls /proc/1/fd | wc -l")) < 64, "descriptors to be closed")
