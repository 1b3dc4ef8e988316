"""What a fresh Debian lacks, and the scripts fetch for themselves."""

from pathlib import Path

from support import ROOT, run


def test_a_host_without_micromamba_gets_programs_from_conda_forge(tmp_path):
    bare = ["env", "PATH=/usr/bin:/bin", f"BERTH_CACHE_DIR={tmp_path}"]
    folder = Path(run(*bare, ROOT / "scripts/artifact", "buildah", timeout=1800).out)
    version = run("env", f"LD_LIBRARY_PATH={folder}/lib", folder / "bin/buildah", "--version")
    assert "buildah version" in version.out
    assert list(tmp_path.glob("micromamba-*/bin/micromamba"))
