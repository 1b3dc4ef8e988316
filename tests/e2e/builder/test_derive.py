"""Applying a layer to a copy of a parent template's disk gives what overlayfs shows."""

import os
import sys

import pytest

from support import run
from templates.reference import describe, differences

PARENT = """
mkdir -p kept gone/deep replaced/old folder-to-file folder-to-link outside-link
touch kept/same kept/removed gone/deep/file replaced/old/file file-to-folder folder-to-link/file
echo old > kept/changed; ln kept/changed twin; ln -s "$1/outside" link-to-folder
ln -s "$1/outside/file" link-to-file
"""
CHANGES = """
rm -r kept/removed gone replaced folder-to-file folder-to-link file-to-folder link-to-*
mkdir -p replaced/new file-to-folder link-to-folder; touch folder-to-file link-to-folder/file
echo new > link-to-file; echo new > kept/changed; ln -s kept folder-to-link
touch one; ln one two; mkfifo pipe; chown 5:6 kept one; chmod 2750 kept; chmod 4711 one
python3 -c 'import os; os.setxattr("one", "user.note", b"kept")'
"""
OVERLAY = f"""
cd "$1"; mkdir parent layer work merged outside
(cd parent; {PARENT})
mount -t overlay -o lowerdir=parent,upperdir=layer,workdir=work,metacopy=off overlay merged
cd merged; {CHANGES}
tar -c --xattrs --xattrs-include='*' .
"""


def in_kit(kit, code, *arguments):
    program = f"import derive, sys; {code}"
    return run(sys.executable, "-B", "-c", program, *arguments, cwd=kit)


def test_a_layer_is_applied_as_overlayfs_shows_it(kit, tmp_path):
    shown = run("unshare", "--mount", "sh", "-ec", OVERLAY, "sh", tmp_path).stdout
    in_kit(kit, "derive.apply_layer(*sys.argv[1:])", tmp_path / "layer", tmp_path / "parent")
    applied = run("tar", "-cC", tmp_path / "parent", "--xattrs", "--xattrs-include=*", ".").stdout
    assert differences(describe(applied), describe(shown)) == []
    assert os.listdir(tmp_path / "outside") == []


@pytest.mark.parametrize(
    ("free", "blocks"),
    [
        (["", ""], [(0, 4096)]),
        (["5, 10-20, 1000-1999", "3000-4095"], [(0, 1000), (2000, 3000), (4096, 4096)]),
    ],
)
def test_only_large_gaps_are_left_out_of_the_copy(kit, free, blocks):
    listing = "Free blocks:  1-4000\n" + "".join(f"  Free blocks: {each}\n" for each in free)
    printed = in_kit(kit, "print(list(derive.used_ranges(sys.argv[1], 1 << 24)))", listing).out
    assert printed == str([(start << 12, end << 12) for start, end in blocks])
