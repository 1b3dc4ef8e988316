"""Snapshots that released versions stored. Never change or remake those folders: add new ones."""

import json
import shutil
from pathlib import Path

import pytest

from volume.node import KIB, Snapshot, noise, write


@pytest.mark.parametrize("name", ["format-1"])
def test_a_stored_snapshot_still_opens_and_can_be_built_on(idle_node, name):
    kept = Path(__file__).parent / name
    shutil.copytree(kept / "store", idle_node.home / "store")
    node = idle_node.start()

    snapshot = None
    for entry in json.loads((kept / "chain.json").read_text()):
        expected = {file: tuple(facts) for file, facts in entry["contents"].items()}
        snapshot = Snapshot(entry["id"], snapshot, expected, entry["digest"])
        node.assert_restores(snapshot)

    disk = node.create_disk(snapshot)
    write(disk.path, 0, noise(4 * KIB))
    later = node.store(node.capture(disk, snapshot.foundation, snapshot), snapshot)
    assert later.stored_bytes < 6 * KIB
    assert later.whole_bytes > later.stored_bytes
    node.assert_restores(later)
