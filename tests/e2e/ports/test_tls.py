"""TLS on the public listener: the home's own certificate, and an operator's."""

import ssl
from pathlib import Path

import pytest

from ports.visitor import Site, trust
from support import Namespace, Stack, run

DOMAIN = "sandbox.example.test"


def test_env_leaves_no_address_to_e2bs_cloud(stack, exports):
    for name in ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"):
        assert exports[name] == stack.url
    assert exports["E2B_DOMAIN"] == "berth.localhost:" + stack.url.rsplit(":", 1)[1]
    assert exports["E2B_API_KEY"] == stack.key
    assert "E2B_DEBUG" not in exports
    assert stack.berth("env", "--json", env={"E2B_DEBUG": "true"}).json["E2B_DEBUG"] == "false"


def test_the_bundle_has_the_public_roots_and_this_home(stack, exports):
    bundle = Path(exports["SSL_CERT_FILE"])
    assert Path("/etc/ssl/certs/ca-certificates.crt").read_text() in bundle.read_text()
    assert [key.name for key in bundle.parent.glob("*.key")] == ["tls.key"]
    assert (bundle.parent / "tls.key").stat().st_mode & 0o077 == 0
    url = f"https://api.{exports['E2B_DOMAIN']}"
    assert Site(url, trust(bundle), stack.key).get("/v1/nodes").json["nodes"]
    with pytest.raises(ssl.SSLCertVerificationError):
        Site(url, trust("/etc/ssl/certs/ca-certificates.crt")).get("/healthz")


def test_a_refusal_in_the_middle_of_a_body_comes_over_tls(exports):
    api = Site(f"https://api.{exports['E2B_DOMAIN']}", trust(exports["SSL_CERT_FILE"]))
    assert api.post("/v1/sandboxes", data=bytes(500_000), expect=401).error["message"]


def certify(folder, name):
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"),
        *("-addext", f"subjectAltName=DNS:*.{DOMAIN}"),
        *("-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"),
    )
    return (folder / f"{name}.crt").read_text(), (folder / f"{name}.key").read_text()


def test_an_operators_certificate(tmp_path):
    chain, key = tmp_path / "chain.pem", tmp_path / "key.pem"
    first, second = certify(tmp_path, "first"), certify(tmp_path, "second")
    # As an editor on Windows saves them.
    chain.write_text("\ufeff" + first[0], newline="\r\n")
    key.write_text(first[1], newline="\r\n")
    settings = {
        "BERTH_LISTEN": "0.0.0.0:443",
        "BERTH_DOMAIN": DOMAIN,
        "BERTH_HTTPS_CERT": chain,
        "BERTH_HTTPS_KEY": key,
        "BERTH_WARM_POOL": 0,
    }
    with Namespace() as inside, Stack(settings, netns=inside) as stack:
        for address in ("10.9.0.1", "10.9.0.2"):
            inside.run("ip", "address", "add", address, "dev", "lo")

        def ask(url, trusted="first"):
            """From another address, as from another host."""
            return stack.run(
                *("curl", "-sS", "--interface", "10.9.0.2", "--connect-to", "::10.9.0.1:443"),
                *("--cacert", tmp_path / f"{trusted}.crt", url),
                *("-H", f"Authorization: Bearer {stack.key}"),
                check=False,
            )

        exports = stack.exports()
        assert exports["E2B_DOMAIN"] == DOMAIN
        assert "SSL_CERT_FILE" not in exports
        assert ask(f"https://api.{DOMAIN}/v1/nodes").json["nodes"]
        assert ask(f"https://80-absent.{DOMAIN.upper()}/").json["sandboxId"] == "absent"
        assert "https://" in ask(f"http://api.{DOMAIN}/v1/nodes").json["error"]["message"]
        assert ask(f"http://api.{DOMAIN}/healthz").json == {"status": "ok"}

        # Half of a renewal changes nothing, and the whole needs no restart.
        chain.write_text(second[0])
        assert ask(f"https://api.{DOMAIN}/healthz").code == 0
        assert "keeping the earlier certificate" in stack.log("api")
        key.write_text(second[1])
        assert ask(f"https://api.{DOMAIN}/healthz", "second").code == 0
        assert ask(f"https://api.{DOMAIN}/healthz", "first").code == 60
