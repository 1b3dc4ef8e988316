"""Revoking certificates: the list that `berth cert revoke` keeps, and how services follow it."""

import base64
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from mtls.host import LISTENERS, health, role_of
from support import BIN, run, wait_until
from support.authority import Authority, credentials


@pytest.fixture
def fresh(tmp_path):
    """An authority that no running service trusts."""
    return Authority(tmp_path / "fresh")


def openssl_finds_revoked(folder, crl):
    check = ("openssl", "verify", "-x509_strict", "-crl_check", "-CRLfile", crl)
    result = run(*check, "-CAfile", folder / "ca.crt", folder / "tls.crt", check=False)
    assert result.code == 0 or "certificate revoked" in result.err
    return result.code != 0


def describe(crl):
    return run("openssl", "crl", "-noout", "-text", "-in", crl).out


def with_wrong_signature(pem):
    first, *lines, last = pem.splitlines()
    der = bytearray(base64.b64decode("".join(lines)))
    der[-1] ^= 1
    return f"{first}\n{base64.encodebytes(der).decode()}{last}\n"


DAMAGE = {
    "empty": lambda pem: "",
    "no list": lambda pem: "not a list\n",
    "cut short": lambda pem: pem[:-60],
    "second cut short": lambda pem: pem + pem[:-60],
    "second without its first line": lambda pem: pem + pem.partition("\n")[2],
    "wrong signature": with_wrong_signature,
}


def test_the_list_is_a_standard_one_that_grows(fresh):
    first, second, kept = (fresh.issue("injector", name) for name in ("a", "b", "c"))
    crl = fresh.revoke(first)
    assert crl == fresh.ca / "ca.crl"
    assert [openssl_finds_revoked(each, crl) for each in (first, second)] == [True, False]
    fresh.revoke(second / "tls.crt")
    fresh.revoke(first)
    found = [openssl_finds_revoked(each, crl) for each in (first, second, kept)]
    assert found == [True, True, False]
    assert describe(crl).count("Serial Number") == 2
    assert re.search(r"CRL Number:\s+3\n", describe(crl))

    renewed = fresh.issue("injector", "a")
    assert (renewed / "ca.crl").read_text() == crl.read_text()
    assert not openssl_finds_revoked(renewed, crl)


def test_a_node_s_folder_stands_for_its_three_certificates(fresh, tmp_path):
    for node in ("lost", "kept"):
        fresh.cert("node", node, "--out", tmp_path / node)
    crl = fresh.revoke(tmp_path / "lost")
    for role in ("vm", "network", "volume"):
        assert openssl_finds_revoked(tmp_path / "lost" / role, crl)
        assert not openssl_finds_revoked(tmp_path / "kept" / role, crl)


def test_revocations_at_the_same_time_are_all_kept(fresh):
    folders = [fresh.issue("injector", f"n{number}") for number in range(8)]
    with ThreadPoolExecutor(len(folders)) as pool:
        list(pool.map(fresh.revoke, folders))
    assert describe(fresh.ca / "ca.crl").count("Serial Number") == len(folders)


def test_what_cannot_be_revoked_is_named_and_changes_nothing(fresh, tmp_path):
    ours, other = fresh.issue("api"), Authority(tmp_path / "other")
    mixed = fresh.issue_host("n1")
    other.cert("issue", "volume", "n1", "--out", mixed / "volume")
    for given, message in {
        tmp_path / "absent": "No such file",
        fresh.ca: "holds no tls.crt",
        fresh.ca / "ca.crt": "is the authority itself",
        ours / "tls.key": "is not a PEM certificate",
        mixed: "volume/tls.crt was not issued by the authority",
    }.items():
        result = fresh.cert("revoke", given, check=False)
        assert (result.code, message in result.err) == (1, True), result.err
    assert sorted(os.listdir(fresh.ca)) == ["ca.crt", "ca.key"]
    assert fresh.revoke(ours).exists()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_list_is_neither_written_over_nor_handed_out(fresh, tmp_path, damage):
    holder = fresh.issue("api")
    crl = fresh.revoke(holder)
    damaged = DAMAGE[damage](crl.read_text())
    crl.write_text(damaged)
    for args in (("revoke", holder), ("issue", "api", "--out", tmp_path / "out")):
        assert f"{crl} is damaged" in fresh.cert(*args, check=False).err
    assert (crl.read_text(), (tmp_path / "out").exists()) == (damaged, False)


def test_a_list_is_handed_out_for_as_long_as_its_authority_is_trusted(fresh, tmp_path):
    stolen, newer = fresh.issue("injector", "stolen"), Authority(tmp_path / "newer")
    shutil.copy(fresh.revoke(stolen), newer.ca)
    alone = (newer.ca / "ca.crt").read_text()
    (newer.ca / "ca.crt").write_text(alone + (fresh.ca / "ca.crt").read_text())
    assert openssl_finds_revoked(stolen, newer.issue("api") / "ca.crl")

    (newer.ca / "ca.crt").write_text(alone)
    renewed = newer.issue("api")
    assert (renewed / "ca.crl").read_text().count("BEGIN") == 1
    assert not openssl_finds_revoked(renewed, renewed / "ca.crl")


def start(tls_dir, home):
    """What a service says, which has no address and so ends just after reading its files."""
    settings = {"BERTH_TLS_DIR": tls_dir, "BERTH_HOME": home, "BERTH_RUN_DIR": home}
    settings |= {"BERTH_TEMPLATE_GRPC_LISTEN": "nowhere"}
    result = run(BIN / "berth-template", env={k: str(v) for k, v in settings.items()}, check=False)
    assert result.code != 0
    return result.err


def test_a_service_does_not_start_with_a_bad_list(fresh, tmp_path_factory):
    home, other = tmp_path_factory.mktemp("home"), Authority(fresh.folder / "other")
    tls_dir = fresh.issue_host("n1")
    crl, good = tls_dir / "template/ca.crl", fresh.revoke(fresh.issue("api")).read_text()
    foreign = other.revoke(other.issue("api")).read_text()
    for bad in (foreign, good + foreign, *(damage(good) for damage in DAMAGE.values())):
        crl.write_text(bad)
        assert f"BERTH_TLS_DIR: {crl}" in start(tls_dir, home)
    crl.unlink()
    (tls_dir / "ca.crl").write_text(good)
    assert f"ca.crl must be copied into {crl.parent}" in start(tls_dir, home)

    crl.write_text(good)
    said = start(tls_dir, home)
    assert "BERTH_TLS_DIR" not in said
    assert f"took up {crl}, which revokes 1" in said


@pytest.fixture
def install(stack, authority):
    """Gives a service a ca.crl. Afterwards all is as it was, with nothing revoked."""

    def install(listener, text):
        (stack.tls_dir / role_of(listener) / "ca.crl").write_text(text)

    yield install
    (authority.ca / "ca.crl").unlink(missing_ok=True)
    for crl in stack.tls_dir.glob("*/ca.crl"):
        crl.unlink()


@pytest.fixture
def connect(stack):
    """Opens a channel with the certificate in a folder, and sees that it is let in."""
    channels = []

    def connect(listener, folder):
        shown = credentials(folder, trusting=stack.tls_dir / "api/ca.crt")
        channels.append(channel := stack.channel(listener, shown))
        wait_until(lambda: health(channel) == "OK", "the certificate to be let in")
        return channel

    yield connect
    for channel in channels:
        channel.close()


def wait_refused(channel):
    wait_until(lambda: health(channel) == "UNAUTHENTICATED", "the certificate to be refused")


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_revoked_caller_is_refused_on_open_and_new_connections(
    stack, authority, install, connect, listener
):
    pid = stack.pid(role_of(listener))
    folder = authority.issue("injector", f"lost-{listener}")
    stolen = shutil.copytree(folder, folder.with_suffix(".stolen"))
    opened = connect(listener, folder)
    renewed = connect(listener, authority.issue("injector", f"lost-{listener}"))

    install(listener, authority.revoke(stolen).read_text())
    wait_refused(opened)
    with stack.channel(listener, credentials(stolen)) as channel:
        assert health(channel) == "UNAUTHENTICATED"
    assert health(renewed) == "OK"
    stack.wait_logged(listener, f"lost-{listener}.injector.berth.internal is revoked")
    assert stack.pid(role_of(listener)) == pid


def test_a_bad_list_leaves_the_last_good_one_in_use_and_none_revokes_nothing(
    stack, authority, fresh, install, connect
):
    folder = authority.issue("vm-client", "lost")
    stolen, kept = connect("vm", folder), connect("vm", authority.issue("vm-client", "kept"))
    good = authority.revoke(folder).read_text()
    install("vm", good)
    wait_refused(stolen)

    foreign = fresh.revoke(fresh.issue("api")).read_text()
    for bad, complaint in ((good[:-60], "it is damaged"), (foreign, "a list in it is not signed")):
        install("vm", bad)

        def noticed(complaint=complaint):
            assert (health(stolen), health(kept)) == ("UNAUTHENTICATED", "OK")
            return stack.logged("vm", f"vm/ca.crl: {complaint}")

        assert "keeping the revocation list in use" in wait_until(noticed, complaint)[0]
        assert health(stolen) == "UNAUTHENTICATED"

    (stack.tls_dir / "vm/ca.crl").unlink()
    wait_until(lambda: health(stolen) == "OK", "the list to be dropped")
    stack.wait_logged("vm", "ca.crl is gone")


def test_each_of_two_authorities_revokes_its_own(stack, authority, fresh, install, connect):
    # This one lacks cRLSign, as an authority may.
    run(
        *("openssl", "req", "-x509", "-key", fresh.ca / "ca.key", "-subj", "/CN=Second"),
        *("-addext", "keyUsage=critical,keyCertSign", "-out", fresh.ca / "ca.crt"),
    )
    trusted = stack.tls_dir / "volume/ca.crt"
    before = trusted.read_text()
    trusted.write_text(before + (fresh.ca / "ca.crt").read_text())
    try:
        issuers = (authority, fresh)
        folders = [issuer.issue("volume-client", "lost") for issuer in issuers]
        stolen = [connect("volume", folder) for folder in folders]
        kept = [connect("volume", issuer.issue("volume-client", "kept")) for issuer in issuers]
        lists = map(Authority.revoke, issuers, folders)
        install("volume", "".join(crl.read_text() for crl in lists))
        for channel in stolen:
            wait_refused(channel)
        assert [health(channel) for channel in kept] == ["OK", "OK"]
    finally:
        trusted.write_text(before)


def test_a_server_whose_certificate_is_revoked_is_not_called(stack, authority, install):
    def status():
        return stack.http.get("/v1/templates", expect=(200, 503)).status

    def renew():
        def taken_up():
            status()
            return len(stack.logged("template", "took up a new certificate")) > before

        before = len(stack.logged("template", "took up a new certificate"))
        authority.cert("issue", "template", "--out", stack.tls_dir / "template")
        wait_until(taken_up, "the new certificate to be shown")

    renew()
    assert status() == 200
    crl = authority.revoke(stack.tls_dir / "template").read_text()
    try:
        install("api", crl)
        wait_until(lambda: status() == 503, "the api to refuse the template service")
        stack.wait_logged("api", "template.berth.internal: its certificate is revoked")

        install("template", crl)
        with stack.channel("template", credentials(stack.tls_dir / "api")) as channel:
            wait_until(lambda: health(channel) and stack.logged("template", "tls.crt is revoked"))
    finally:
        renew()
    wait_until(lambda: status() == 200, "the new certificate to be accepted")
