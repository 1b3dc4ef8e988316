"""A stack with the template code-interpreter-v1, in a namespace with no route out.

An emulated guest is too slow to install the template's packages. So this stack's `base` is a disk
that has them already, and the template is saved from that with the recipe's own files and flags.
"""

import contextlib
import importlib
import os
from pathlib import Path

import pytest

from support import BIN, ROOT, Namespace, Sandboxes, Stack, artifact
from support.e2b_sdk import VERSIONS, sdk, sdk_folder

RECIPE = ROOT / "templates/code-interpreter"


def save_template(stack):
    package = "/usr/lib/python3/dist-packages/berth_interpreter"
    assert f"COPY berth_interpreter {package}\n" in (RECIPE / "Dockerfile").read_text()
    flags = (RECIPE / "flags").read_text().splitlines()
    with Sandboxes(stack) as sandboxes:
        source = sandboxes.create()
        stack.berth("cp", RECIPE / "berth_interpreter", f"{source}:{package}")
        stack.berth("template", "save", "code-interpreter-v1", source, *flags, timeout=1800)


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    for version in VERSIONS:
        sdk_folder(version)  # while the package index is within reach
    share = tmp_path_factory.mktemp("share")
    for folder in (BIN.parent / "share/berth", artifact("interpreter")):
        for file in folder.iterdir():
            (share / file.name).unlink(missing_ok=True)
            (share / file.name).symlink_to(file)

    home = os.environ.get("BERTH_TEST_HOME")
    with contextlib.ExitStack() as held:
        netns = Namespace(home and f"berth-test-{Path(home).name}")
        made = Stack({"BERTH_SHARE_DIR": share, "BERTH_WARM_POOL": 0}, home=home, netns=netns)
        if home:
            made.up()
        else:
            held.enter_context(netns)
            held.enter_context(made)
        if made.http.get("/v1/templates/code-interpreter-v1", expect=(200, 404)).status == 404:
            save_template(made)
        held.enter_context(netns.entered())
        yield made


@pytest.fixture(scope="session", params=VERSIONS)
def interpreter(stack, request):
    """The module e2b_code_interpreter, as after `eval "$(berth env)"`."""
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - stack.environment().keys():
            patch.delenv(name)
        for name, value in stack.exports().items():
            patch.setenv(name, value)
        with sdk(request.param):
            yield importlib.import_module("e2b_code_interpreter")


@pytest.fixture(scope="session")
def box(interpreter):
    with interpreter.Sandbox.create(timeout=3600, envs={"FROM_CREATE": "één"}) as made:
        yield made
