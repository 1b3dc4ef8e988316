"""A volume's files through the API, with no sandbox."""

import contextlib
import io
import os
import select
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor

from support import wait_until
from volumes.disks import MIB


def test_files_are_written_read_and_removed(stack, volume):
    data = os.urandom(3 * MIB)
    written = volume.write("deep/file", data).json
    assert (written["path"], written["size"]) == ("/deep/file", len(data))
    assert volume.read("/deep/file") == data
    remove = {"path": "/deep", "recursive": "true"}
    stack.http.delete(f"{volume.path}/files", params=remove)
    assert b"/deep/file" in volume.read("/deep/file", expect=404)


def test_cp_copies_a_folder_in_and_the_whole_volume_out(stack, volume, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/tool").write_text("#!/bin/sh")
    (tmp_path / "in/sub/tool").chmod(0o755)
    stack.berth("volume", "cp", tmp_path / "in", f"{volume}:/")
    stack.berth("volume", "cp", f"{volume}:/", tmp_path / "out")
    assert os.listdir(tmp_path / "out") == ["in"]
    assert (tmp_path / "out/in/sub/tool").read_text() == "#!/bin/sh"
    assert os.access(tmp_path / "out/in/sub/tool", os.X_OK)


def test_no_path_or_link_leads_out_of_the_volume(stack, volume):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        link = tarfile.TarInfo("top")
        link.type, link.linkname = tarfile.SYMTYPE, "/"
        tar.addfile(link)
    params = {"path": "/", "archive": "true"}
    stack.http.put(f"{volume.path}/files", data=archive.getvalue(), params=params)
    volume.read("/top/../../etc/passwd", expect=404)
    volume.write("/top/../file", b"inside")
    assert volume.names() == ["file", "top"]


def test_writes_at_the_same_time_take_turns(volume):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: volume.write(name, b"x"), "abc"))
    assert volume.names() == ["a", "b", "c"]


def test_few_writes_may_wait_and_none_after_its_caller_has_left(stack, volume):
    def send(connections):
        connection = connections.enter_context(contextlib.closing(stack.http.connect()))
        key = {"Authorization": f"Bearer {stack.key}"}
        connection.request("PUT", f"{volume.path}/files?path=/left", b"x", key)
        return connection

    def may_read():
        return stack.http.get(f"{volume.path}/files?path=/absent", expect=(404, 409)).status == 404

    with ThreadPoolExecutor() as pool, stack.fault("api.helper.journalled", "hold") as hold:
        first = pool.submit(volume.write, "/first", b"x")
        hold.wait()
        with contextlib.ExitStack() as connections:
            waiting = {each.sock: each for each in (send(connections) for _ in range(64))}
            (answered,) = select.select(list(waiting), [], [], 120)[0]
            refusal = waiting[answered].getresponse()
            assert (refusal.status, b"64 calls" in refusal.read()) == (409, True)
        wait_until(may_read, "the waiting writes to end")
    first.result()
    assert volume.names() == ["first"]


def test_a_write_that_does_not_fit_changes_nothing(volumes):
    volume = volumes.create("--size", "16M")
    before = volume.show()["stored_at"]
    assert "No space" in volume.write("/big", bytes(17 * MIB), expect=507).error["message"]
    assert volume.show()["stored_at"] == before


def test_a_write_that_never_reached_the_disk_fails(stack, volume):
    helper = f"SELECT machine_id FROM berth_api.drives WHERE volume_id = '{volume.show()['id']}'"
    wait_until(lambda: not stack.psql(helper), "the helper that formatted it to go")
    with ThreadPoolExecutor() as pool, stack.fault("api.helper.worked", "hold") as hold:
        written = pool.submit(volume.write, "/file", b"x", expect=(409, 500, 503))
        hold.wait()
        ((machine,),) = stack.psql(helper)
        (pid,) = (vm.pid for vm in stack.grpc("vm").VmService.ListVms().vms if vm.vm_id == machine)
        os.kill(pid, signal.SIGKILL)
    assert "sync the volume" in written.result().error["message"]
    assert volume.names() == []


def test_a_read_outlasts_the_contents_that_it_began_with(stack, volume):
    volume.write("/file", b"x")  # the blank contents stay, as the foundation of the rest
    ((first,),) = stack.psql(f"SELECT contents_id FROM berth_api.volumes WHERE name = '{volume}'")
    with ThreadPoolExecutor() as pool, stack.fault("api.helper.reserved", "hold") as hold:
        listed = pool.submit(volume.names)
        hold.wait()
        volume.write("/later", b"x")
        stored = f"SELECT id FROM berth_api.snapshots WHERE id = '{first}'"
        wait_until(lambda: not stack.psql(stored), "the first contents to be collected")
    assert listed.result() == ["file", "later"]


def test_a_read_sees_what_a_running_writer_wrote(volume, sandboxes):
    writer = sandboxes.create(volume.at())
    writer.sh("echo fresh >/data/file")
    assert volume.read("/file") == b"fresh\n"
    assert writer.sh("echo on") == "on"


def test_a_writer_answers_while_its_volume_is_stored_or_grown(stack, volume, sandboxes):
    writer = sandboxes.create(volume.at())
    for step, call in [
        ("flush.volume-stored", volume.names),
        ("grow.journalled", lambda: stack.berth("volume", "grow", volume, "128M")),
    ]:
        with ThreadPoolExecutor() as pool, stack.fault(f"api.{step}", "hold") as hold:
            called = pool.submit(call)
            hold.wait()
            assert writer.sh("echo on") == "on"
        called.result()
