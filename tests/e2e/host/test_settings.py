"""What `berth up` makes of the keys in berth.conf."""

import re

from support import ROOT, SERVICES

ONLY_IN_THE_ENVIRONMENT = {"BERTH_HOME", "BERTH_FIRECRACKER_URL"}


def documented_keys():
    rows = (
        (ROOT / "docs/settings.md").read_text().replace("<SERVICE>", "{" + ",".join(SERVICES) + "}")
    )
    for cell in re.findall(r"^\| (`BERTH_[^|]*)\|", rows, re.MULTILINE):
        for choices, rest in re.findall(r"BERTH_(?:\{(.*?)\})?(\w+)", cell):
            yield from (f"BERTH_{choice.upper()}{rest}" for choice in choices.split(","))


def test_a_misspelt_key_is_named_and_no_documented_one(stack):
    right = set(documented_keys()) - ONLY_IN_THE_ENVIRONMENT
    assert {"BERTH_WARM_POOL", "BERTH_VM_GRPC_LISTEN"} <= right
    wrong = ["BERTH_WARM_POOLS", "BERTH_EMULATON", "BERTH_VM_DATABASE_URL"]
    conf = stack.home / "berth.conf"
    conf.write_text("".join(f"{key}=\n" for key in [*right, *wrong]))
    try:
        said = stack.up().err
    finally:
        conf.unlink()
    assert re.findall(r"(\w+) in .*berth.conf is not a setting", said) == wrong
