"""One node and one base for each VMM that this host can run."""

import contextlib

import pytest

from vm.drivers import LEFT_OUT, VMMS
from vm.node import Machine, Node, new_id


def pytest_collection_modifyitems(items):
    def applies(item):
        marker = item.get_closest_marker("drivers")
        return not marker or item.callspec.params["node"] in marker.args

    items[:] = filter(applies, items)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"the contract suite's drivers: {', '.join(VMMS)}")
    for name, reason in LEFT_OUT.items():
        terminalreporter.write_line(f"left out {name}: {reason}")


@pytest.fixture(scope="package", params=VMMS)
def node(request):
    made = Node(request.param)
    try:
        made.up()
        yield made
    finally:
        made.destroy()


@pytest.fixture(scope="package")
def image(node):
    return node.volumes.ImportImage(snapshot_id=new_id(), file="base.ext4")


@pytest.fixture(scope="package")
def base(node, image):
    booted = Machine(node, image).boot()
    node.vms.Exercise(vm_id=booted.id)
    snapshot = booted.capture()
    booted.delete()
    return snapshot


@pytest.fixture
def machines(node, base):
    """Makes machines, by default on the base, that are deleted after the test."""
    with contextlib.ExitStack() as cleanup:

        def make(snapshot=base, **options):
            made = Machine(node, snapshot, **options)
            cleanup.callback(made.delete)
            return made

        yield make


@pytest.fixture
def machine(machines):
    """One that is running."""
    return machines().restore()
