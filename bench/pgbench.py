"""Single-row commits, on the server that a stack uses."""

import ctypes

from figure import Effort, number, timed
from support import Stack

INSERT = "INSERT INTO bench (note) VALUES ('use')"
COMMAND_OK = 1


def make_table(stack: Stack) -> None:
    stack.psql("CREATE TABLE IF NOT EXISTS bench (id bigserial PRIMARY KEY, note text)")


def report(stack: Stack, *load: object) -> str:
    make_table(stack)
    server = ["-h", stack.run_dir / "postgres", "-U", "postgres", "berth"]
    return str(stack.run("pgbench", "-nMprepared", "-f-", *load, *server, input=INSERT).out)


def commits_a_second(stack: Stack, connections: int, effort: Effort) -> float:
    load = "-c", connections, "-j", min(connections, 2), "-T", effort.size(3)
    return number(r"tps = ([\d.]+)", report(stack, *load))


def commit_ms(stack: Stack) -> float:
    return number(r"latency average = ([\d.]+)", report(stack, "-t", 200))


class Client:
    """One connection by libpq, with the insert prepared. Use it in a `with` block."""

    def __init__(self, stack: Stack) -> None:
        make_table(stack)
        self.pq = ctypes.CDLL("libpq.so.5")
        for name in ("PQconnectdb", "PQexec"):
            getattr(self.pq, name).restype = ctypes.c_void_p
        target = f"host={stack.run_dir / 'postgres'} user=postgres dbname=berth"
        self.connection = ctypes.c_void_p(self.pq.PQconnectdb(target.encode()))
        self.execute(f"PREPARE one AS {INSERT}")

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.pq.PQfinish(self.connection)

    def execute(self, sql: str) -> None:
        result = ctypes.c_void_p(self.pq.PQexec(self.connection, sql.encode()))
        status = self.pq.PQresultStatus(result)
        self.pq.PQclear(result)
        assert status == COMMAND_OK, sql

    def insert_ms(self) -> float:
        """After a statement that writes nothing, as a user.Session's first call follows a read."""
        self.execute("SET application_name = bench")
        return timed(lambda: self.execute("EXECUTE one"))
