"""A cluster's certificates, as `berth cert` makes them."""

from pathlib import Path

import grpc

from support.client import BIN
from support.command import run


class Authority:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.ca = self.folder / "ca"
        self.cert("init")

    def cert(self, *args, **options):
        return run(BIN / "berth", "cert", *args, "--ca", self.ca, **options)

    def issue(self, role, *name, valid="1d"):
        """Returns the folder with the files."""
        out = self.folder / "-".join((role, *name))
        return Path(self.cert("issue", role, *name, "--out", out, "--valid", valid).out)

    def revoke(self, certificate):
        """Returns the list's path."""
        return Path(self.cert("revoke", certificate).out)

    def issue_host(self, node, valid="1d"):
        """Returns a BERTH_TLS_DIR for all six services. A second call renews them."""
        out = self.folder / f"host-{node}"
        self.cert("services", "--out", out, "--valid", valid)
        self.cert("node", node, "--out", out, "--valid", valid)
        return out


def credentials(folder, *, trusting=None):
    """For a gRPC client that shows the certificate in `folder`."""
    key, chain = ((folder / name).read_bytes() for name in ("tls.key", "tls.crt"))
    return grpc.ssl_channel_credentials((trusting or folder / "ca.crt").read_bytes(), key, chain)
