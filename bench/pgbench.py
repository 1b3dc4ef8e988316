"""Single-row commits by pgbench, on the server that a stack uses."""

from figure import number
from support import Stack


def report(stack: Stack, *load: object) -> str:
    stack.psql("CREATE TABLE IF NOT EXISTS bench (id bigserial PRIMARY KEY, note text)")
    server = ["-h", stack.run_dir / "postgres", "-U", "postgres", "berth"]
    script = "INSERT INTO bench (note) VALUES ('use');"
    return str(stack.run("pgbench", "-nMprepared", "-f-", *load, *server, input=script).out)


def commits_a_second(stack: Stack, connections: int) -> float:
    return number(r"tps = ([\d.]+)", report(stack, "-c", connections, "-j", 2, "-T", 3))


def commit_ms(stack: Stack) -> float:
    return number(r"latency average = ([\d.]+)", report(stack, "-t", 200))
