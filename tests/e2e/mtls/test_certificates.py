"""Making certificates, and renewing them under a running host."""

import os
import ssl
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from mtls.host import NODE, health
from support import BIN, run, wait_until
from support.authority import Authority, credentials


def x509(folder, *args, **options):
    return run("openssl", "x509", "-noout", "-in", folder / "tls.crt", *args, **options)


def test_a_certificate_passes_a_strict_check_and_its_key_is_private(authority):
    node, integrator = authority.issue("vm", "n1"), authority.issue("injector", "edge")
    verify = ("openssl", "verify", "-x509_strict", "-CAfile", authority.ca / "ca.crt", "-purpose")
    run(*verify, "sslserver", "-verify_hostname", "n1.vm.berth.internal", node / "tls.crt")
    run(*verify, "sslclient", integrator / "tls.crt")
    assert run(*verify, "sslserver", integrator / "tls.crt", check=False).code != 0
    for key in (node / "tls.key", authority.ca / "ca.key"):
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert sorted(os.listdir(node)) == ["ca.crt", "tls.crt", "tls.key"]


def test_a_certificate_does_not_outlast_its_authority(authority):
    folder = authority.issue("api-client", "long", valid="30000d")
    assert x509(folder, "-checkend", 3651 * 86400, check=False).code == 1
    x509(folder, "-checkend", 3649 * 86400)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["init"], "holds an authority already"),
        (["issue", "root", "x"], "is not a role: those are api, "),
        (["issue", "vm"], "needs a node's id"),
        (["issue", "injector"], "needs a name"),
        (["issue", "api", "x"], "takes no name"),
        (["issue", "injector", "x,DNS:api.berth.internal"], "is not lower-case letters"),
        (["node", "*"], "is not lower-case letters"),
        (["node", "../x"], "is not lower-case letters"),
        (["services", "--valid", "soon"], "--valid"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(authority, tmp_path, args, message):
    before = (authority.ca / "ca.key").read_bytes()
    result = authority.cert(*args, check=False, cwd=tmp_path)
    assert (result.code, os.listdir(tmp_path)) == (1, [])
    assert message in result.err
    assert (authority.ca / "ca.key").read_bytes() == before


def test_issuing_without_an_authority_says_how_to_make_one(tmp_path):
    result = run(BIN / "berth", "cert", "issue", "api", "--ca", tmp_path, check=False, cwd=tmp_path)
    assert "berth cert init" in result.err


def shown_by(stack, listener, folder):
    """The certificate that a new connection gets."""
    command = ("openssl", "s_client", "-alpn", "h2", "-connect", stack.addresses[listener])
    output = run(*command, "-cert", folder / "tls.crt", "-key", folder / "tls.key").out
    return output[output.index(ssl.PEM_HEADER) : output.index(ssl.PEM_FOOTER)]


def test_a_new_authority_and_certificates_come_in_without_a_lost_call(
    stack, authority, sandbox, tmp_path
):
    pids = {name: stack.pid(name) for name in ("api", "vm")}
    stream = stack.spawn("exec", sandbox.id, "--", "sh", "-c", "echo open; cat")
    assert stream.stdout.readline() == b"open\n"
    running = True

    def keep_calling():
        while running:
            assert stack.http.get(f"{sandbox.path}/processes").status == 200

    def renew(issuer):
        before = len(stack.logged("api", "took up a new certificate"))
        issuer.cert("services", "--out", stack.tls_dir)
        issuer.cert("node", NODE, "--out", stack.tls_dir)
        stack.wait_logged("api", "took up a new certificate", before)
        chain = (stack.tls_dir / "vm/tls.crt").read_text()
        wait_until(lambda: shown_by(stack, "vm", stack.tls_dir / "api") in chain)

    newer = Authority(tmp_path)
    old, new = ((issuer.ca / "ca.crt").read_text() for issuer in (authority, newer))
    (newer.ca / "ca.crt").write_text(new + old)
    (authority.ca / "ca.crt").write_text(old + new)
    with ThreadPoolExecutor() as pool:
        calls = pool.submit(keep_calling)
        try:
            renew(authority)
            renew(newer)
        finally:
            running = False
        calls.result()

    assert stream.communicate(b"still open", timeout=120)[0] == b"still open"
    assert pids == {name: stack.pid(name) for name in pids}


def test_a_broken_renewal_leaves_the_old_certificate_in_use(stack, authority):
    key = stack.tls_dir / "volume/tls.key"
    good = key.read_bytes()
    shown = credentials(authority.issue("api"), trusting=stack.tls_dir / "api/ca.crt")
    key.write_bytes((stack.tls_dir / "api/tls.key").read_bytes())

    def noticed():
        with stack.channel("volume", shown) as channel:
            assert health(channel) == "OK"
        return stack.logged("volume", "tls.key is not the key of tls.crt")

    try:
        wait_until(noticed, "the broken key to be noticed")
    finally:
        key.write_bytes(good)
