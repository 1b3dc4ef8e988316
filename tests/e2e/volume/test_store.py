"""Reaching an object store, and one that misbehaves."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from support import Minio, run, wait_until
from volume.node import GIB, MIB, new_id, noise, refused, write
from volume.relay import Relay

both_signatures = pytest.mark.parametrize("signature", ["v2", "v4"])


@pytest.fixture
def relay(minio):
    with Relay(minio.port) as made:
        yield made


def start(node, url, **settings):
    node.settings |= {"BERTH_STORE_URL": url} | settings
    return node.start()


def assert_round_trip(node):
    node.assert_restores(node.store(node.import_image()))


def is_stored(node, snapshot):
    """For a node whose timeout is so short that a busy machine may reach it."""
    with contextlib.suppress(grpc.RpcError):
        return node.store(snapshot).digest
    return None


def process_figure(node, file, name):
    text = Path(f"/proc/{node.process.pid}/{file}").read_text()
    return int(re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)[1])


@pytest.mark.parametrize(("refuses_version_2", "chosen"), [(False, "libs3"), (True, "libcurl")])
def test_the_probe_at_start_chooses_a_signature(idle_node, minio, relay, refuses_version_2, chosen):
    relay.refuses_version_2 = refuses_version_2
    node = start(idle_node, minio.store_url(new_id(), port=relay.port))
    wait_until(lambda: "using the object store" in node.log(), "the probe")
    assert f"signatures, by {chosen}" in node.log()
    assert_round_trip(node)


def test_the_aws_variables_fill_in_the_url(idle_node, minio):
    bucket = new_id()
    node = start(
        idle_node,
        f"s3:///{bucket}",
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{minio.port}",
        AWS_ACCESS_KEY_ID=minio.access_key,
        AWS_SECRET_ACCESS_KEY=minio.secret_key,
    )
    assert_round_trip(node)
    assert minio.objects(bucket)


def test_tls_needs_a_certificate_that_is_trusted(idle_node):
    with Minio(tls=True) as secure:
        node = start(idle_node, secure.store_url(ca=None))
        with refused("UNAVAILABLE", "certificate"):
            node.store(node.import_image())
        node.kill()
        assert_round_trip(start(node, secure.store_url()))


@both_signatures
def test_a_wrong_secret_is_explained_and_never_shown(idle_node, minio, signature):
    url = minio.store_url(new_id(), secret="hunter2hunter2", signature=signature)
    node = start(idle_node, url, BERTH_LOG_LEVEL="debug")
    with refused("UNAVAILABLE", "SignatureDoesNotMatch") as caught:
        node.store(node.import_image())
    assert "hunter2" not in caught.value.details() + node.log()


def test_a_store_that_is_down_at_start_stops_only_storing(idle_node):
    late = Minio()
    node = start(idle_node, late.store_url(), BERTH_STORE_TIMEOUT="1s")
    image = node.import_image()
    node.create_disk(image)
    assert node.fetch(image).sealed
    with refused("UNAVAILABLE", f"127.0.0.1:{late.port}"):
        node.store(image)
    with late:
        wait_until(lambda: is_stored(node, image), "the store to be found")


@both_signatures
def test_cut_connections_are_tried_again(idle_node, minio, relay, signature):
    node = start(idle_node, minio.store_url(new_id(), port=relay.port, signature=signature))
    image = node.import_image()
    for transfer in (node.store, node.assert_restores):
        relay.cuts.release(3)
        transfer(image)
        assert not relay.cuts.acquire(blocking=False)


def test_libs3_is_not_believed_about_an_upload_that_was_lost(idle_node, minio, relay):
    node = start(idle_node, minio.store_url(new_id(), port=relay.port, signature="v2"))
    image = node.import_image()
    wait_until(lambda: "using the object store" in node.log(), "the probe")
    relay.losses.release(3)
    node.assert_restores(node.store(image))
    assert not relay.losses.acquire(blocking=False)


@both_signatures
def test_a_store_that_stalls_fails_every_waiting_call(idle_node, minio, relay, signature):
    url = minio.store_url(new_id(), port=relay.port, signature=signature)
    node = start(idle_node, url, BERTH_STORE_TIMEOUT="2s", BERTH_STORE_THREADS="1")
    images = [node.import_image() for _ in range(3)]

    def store(image):
        with refused("UNAVAILABLE", "too slow"):
            node.store(image)

    relay.flowing.clear()
    with ThreadPoolExecutor() as threads:
        list(threads.map(store, images))


@both_signatures
def test_cancelling_stops_the_work(idle_node, minio, relay, signature):
    bucket = new_id()
    url = minio.store_url(bucket, port=relay.port, signature=signature)
    node = start(idle_node, url, BERTH_STORE_TIMEOUT="1h")
    image = node.import_image(parts={0: noise(16 * MIB)})

    relay.flowing.clear()
    with ThreadPoolExecutor() as threads:
        storing = threads.submit(node.store, image)
        assert relay.stalled.wait(120)
        node.reconnect()
        with refused("CANCELLED"):
            storing.result()
    # Collecting waits for the store's call to end, and needs the threads that it held.
    assert list(node.collect([image], []).gone_snapshot_ids) == [image.id]
    assert not minio.objects(bucket)


@both_signatures
def test_a_full_bucket_is_named_as_the_cause(idle_node, minio, signature):
    bucket = new_id()
    minio.request("PUT", f"/{bucket}")
    quota = json.dumps({"quota": MIB, "size": MIB, "quotatype": "hard"}).encode()
    minio.request("PUT", f"/minio/admin/v3/set-bucket-quota?bucket={bucket}", quota)
    node = start(idle_node, minio.store_url(bucket, signature=signature))
    with refused("RESOURCE_EXHAUSTED", "is full"):
        node.store(node.import_image())


def test_a_full_folder_is_named_as_the_cause_and_can_be_emptied(idle_node):
    folder = idle_node.home / "small store"
    folder.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=5m", "none", folder)
    try:
        node = start(idle_node, folder.as_uri())
        large = node.import_image(parts={0: noise(8 * MIB)})
        with refused("RESOURCE_EXHAUSTED", "is full"):
            node.store(large)
        node.collect([large], [])
        assert not list(folder.iterdir())
        assert_round_trip(node)
    finally:
        run("umount", folder)


def test_collection_follows_a_list_over_its_pages(node, minio):
    bucket, image = new_id(), node.import_image()
    # These fill the first page. They are another snapshot's, whose prefix goes on from this one's.
    minio.request("PUT", f"/{bucket}")
    minio.request("PUT", f"/{bucket}/{image.prefix}/a/chunk-[1-1000]")
    for signature in ("v2", "v4"):
        node.kill()
        start(node, minio.store_url(bucket, signature=signature)).store(image)
        assert node.collect([image], []).freed_bytes == image.stored_bytes > 0
        assert len(minio.objects(bucket)) == 1000


def test_unchanged_data_is_not_read(node):
    base = node.base(memory=20 * GIB, disk=100 * GIB)
    first = node.store(node.child(base, 32 * MIB))
    disk = node.create_disk(first)
    write(disk.path, 9 * MIB, noise(MIB))
    before = process_figure(node, "io", "rchar")
    node.store(node.capture(disk, base, first), first)
    assert MIB <= process_figure(node, "io", "rchar") - before < MIB + MIB // 4


def test_memory_does_not_grow_with_the_size_or_number_of_snapshots(idle_node, minio):
    node = start(idle_node, minio.store_url(new_id(), signature="v4"))
    images = [node.import_image(parts={0: noise(40 * MIB)}) for _ in range(4)]
    before = process_figure(node, "status", "VmHWM")
    with ThreadPoolExecutor() as threads:
        list(threads.map(node.store, images))
        node.evict(*images)
        list(threads.map(node.fetch, images))
    assert process_figure(node, "status", "VmHWM") - before < 32 * 1024
