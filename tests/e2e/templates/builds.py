"""Starts builds, and looks at what they leave."""


def build(stack, name, *flags, **options):
    return stack.berth("template", "build", name, *flags, timeout=1500, **options)


def build_image(stack, name, archive, folder, *flags, **options):
    (folder / "image.tar").write_bytes(archive)
    return build(stack, name, "--image", folder / "image.tar", *flags, **options)


def count_pooled(stack, version):
    """The version's VMs that wait warm."""
    bases = f"SELECT id FROM berth_api.snapshots WHERE version_id = '{version}'"
    pooled = f"SELECT id FROM berth_api.machines WHERE state = 'pooled' AND source_id IN ({bases})"
    return len(stack.psql(pooled))
