"""Volumes that rest in a real S3 store."""

import os

import pytest

from support import Sandboxes, Stack
from volumes.disks import Volumes, assert_sound


@pytest.mark.timeout(1200)
def test_a_volume_reaches_an_empty_pool_through_s3(minio):
    data = os.urandom(3 << 20)
    settings = {"BERTH_STORE_URL": minio.store_url("volumes"), "BERTH_WARM_POOL": 0}
    with Stack(settings) as stack, Volumes(stack) as volumes, Sandboxes(stack) as sandboxes:
        volume = volumes.create("--size", "64M")
        stack.berth("run", volume.at(), "--", "sh", "-c", "cat > /data/file", input=data)
        stored = minio.objects("volumes")
        assert sum(size for key, size in stored.items() if "/volumes/" in key) > len(data)

        stack.down()
        (stack.home / "node/pool.img").unlink()
        stack.up()

        writer = sandboxes.create(volume.at())
        assert writer.exec("cat", "/data/file").stdout == data
        assert_sound(writer)
