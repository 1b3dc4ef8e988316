"""Usage: volume_archive.py TEXT

Writes TEXT on a new disk, has the volume service encrypt a snapshot of it into the object store,
removes both from the node, and reads the text from a clone of what comes back. Run it on the node,
since it opens the disks' files.
"""

import secrets
import sys

from connect import channel, messages, stubs

text = sys.argv[1].encode()
volume = messages("volume")
volumes = stubs("volume").VolumeServiceStub(channel("volume"))
name = "example" + secrets.token_hex(8)
disk_ref, snapshot_ref = volume.DiskRef(disk_id=name), volume.SnapshotRef(snapshot_id=name)

disk = volumes.CreateBlankDisk(volume.CreateBlankDiskRequest(disk_id=name, size_bytes=1 << 30))
with open(disk.path, "r+b") as image:
    image.write(text)
volumes.CreateSnapshot(volume.CreateSnapshotRequest(snapshot_id=name, disk_id=name))
volumes.SealSnapshot(snapshot_ref)

# The service keeps none of this: the key and the digest are the caller's to store.
stored = volume.StoredSnapshot(
    snapshot_id=name, prefix=f"example/{name}", data_key=secrets.token_bytes(32)
)
stored.digest = volumes.StoreSnapshot(volume.StoreSnapshotRequest(snapshot=stored)).digest
volumes.DeleteDisk(disk_ref)
volumes.EvictSnapshot(snapshot_ref)

volumes.FetchSnapshot(volume.FetchSnapshotRequest(chain=[stored]))
clone = volumes.CreateDisk(volume.CreateDiskRequest(disk_id=name, snapshot_id=name))
with open(clone.path, "rb") as image:
    print(image.read(len(text)).decode())

volumes.DeleteDisk(disk_ref)
volumes.EvictSnapshot(snapshot_ref)
volumes.CollectSnapshots(volume.CollectSnapshotsRequest(dead=[stored]))
