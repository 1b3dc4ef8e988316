"""Output: exact, streamed, kept, resumed, and bounded."""

import hashlib

from commands.processes import Processes, read_stdout
from support import wait_until

MIB = 1 << 20


def test_a_character_cut_between_writes_is_exact(box):
    script = r"printf '\342\202'; sleep 0.2; printf '\254'; yes € | head -n 100000 | tr -d '\n'"
    assert box.exec("bash", "-c", script + r"; printf '\377\0'").stdout == (
        "€".encode() * 100001 + b"\xff\0"
    )


def test_a_result_is_cut_at_a_whole_character(processes):
    result = processes.run(r"yes € | head -n 400000 | tr -d '\n'; exit 5")
    assert (result["truncated"], result["exit_code"]) == (True, 5)
    assert result["stdout"] == "€" * (MIB // 3)
    assert processes.logs(result["pid"]) == "€".encode() * 400000


def test_events_come_as_they_happen_and_resume_by_id(stack, processes):
    pid = processes.detach("echo one; read -r; echo two >&2; exit 2", open_stdin=True)
    with processes.events(pid) as events:
        assert "start" in next(events).json
        first = next(events)
        assert first.json["stdout"] == "one\n"
    processes.act(pid, "stdin", close=True)

    with processes.events(pid, last_event_id=first.id) as events:
        _, second, last = (event.json for event in events)
    assert (second["stderr"], last["exit"]["code"]) == ("two\n", 2)

    text = stack.curl(processes.path(pid, "/events"), "-H", f"Last-Event-ID: {first.id}").out
    assert "two" in text
    assert '"stdout"' not in text


def test_a_bad_event_id_is_refused(processes):
    pid = processes.run("true")["pid"]
    with processes.events(pid) as events:
        generation = next(events).id.split("-")[0]
    for bad in ("nonsense", f"{generation}-999"):
        headers = {"Last-Event-ID": bad}
        refusal = processes.http.get(processes.path(pid, "/events"), headers=headers, expect=400)
        assert bad in refusal.error["message"]


class TestMoreThanIsKept:
    """A guest of 256 MiB keeps under 40 MiB."""

    SIZE = 48 * MIB
    SOURCE = f"head -c 1M /dev/urandom > /tmp/piece; cat {'/tmp/piece ' * 48}"

    def test_a_slow_reader_slows_the_writer_and_loses_nothing(self, stack, sandboxes):
        sandbox = sandboxes.create("--memory", "256M")
        with stack.spawn("exec", sandbox, "--", "sh", "-c", self.SOURCE) as reader:
            piece = reader.stdout.read(MIB)

            seen = []

            def writer_is_held():
                seen.append(sandbox.sh("grep wchar /proc/$(pgrep -x cat)/io"))
                return len(seen) >= 4 and len(set(seen[-4:])) == 1

            wait_until(writer_is_held)
            rest = hashlib.file_digest(reader.stdout, "sha256")
            assert reader.wait() == 0
        assert rest.digest() == hashlib.sha256(piece * 47).digest()

    def test_a_late_reader_is_told_of_the_gap(self, sandboxes):
        processes = Processes(sandboxes.create("--memory", "256M"))
        pid = processes.detach(self.SOURCE + "; printf end")
        processes.wait_exit(pid)
        gap, *output, last = processes.attach(pid)
        kept = b"".join(event.stdout for event in output)
        assert gap.gap.lost_bytes + len(kept) == self.SIZE + 3
        assert 16 * MIB < len(kept) < 40 * MIB
        assert kept.endswith(b"end")
        assert last.HasField("exit")

    def test_a_dead_reader_is_dropped_for_a_live_one(self, sandboxes):
        processes = Processes(sandboxes.create("--memory", "256M"))
        pid = processes.detach(f"read -r; head -c {2 * self.SIZE} /dev/zero", open_stdin=True)
        with processes.events(pid) as dead:
            next(dead)
            live = processes.attach(pid)
            processes.act(pid, "stdin", close=True)
            assert sum(len(event.stdout) for event in live) == 2 * self.SIZE
            *_, last = dead
        assert last.json["error"]["code"] == "data_loss"


def test_two_readers_get_the_same_bytes(processes):
    pid = processes.detach("cat", open_stdin=True)
    readers = [processes.attach(pid) for _ in range(2)]
    processes.act(pid, "stdin", data="both", close=True)
    assert [read_stdout(reader, 4) for reader in readers] == [b"both", b"both"]
