"""How the examples reach one of Berth's services: see docs/integrators.md.

They need `pip install grpcio grpcio-tools`, and read the protos straight from the checkout.
"""

import os
import sys
from pathlib import Path
from typing import Any

import grpc

sys.path.append(str(Path(__file__).resolve().parents[2] / "protos"))


def messages(proto: str) -> Any:
    """The message classes of berth/v1/PROTO.proto."""
    return grpc.protos(f"berth/v1/{proto}.proto")


def stubs(proto: str) -> Any:
    """Its client classes."""
    return grpc.services(f"berth/v1/{proto}.proto")


def channel(listener: str, role: str | None = None) -> Any:
    """Opens BERTH_<LISTENER>_GRPC. Over TCP it shows the certificate in BERTH_TLS_DIR/ROLE."""
    target = os.environ[f"BERTH_{listener.upper()}_GRPC"]
    if target.startswith("unix:"):
        return grpc.insecure_channel(target)

    folder = Path(os.environ["BERTH_TLS_DIR"], role or f"{listener}-client")
    credentials = grpc.ssl_channel_credentials(
        root_certificates=(folder / "ca.crt").read_bytes(),
        private_key=(folder / "tls.key").read_bytes(),
        certificate_chain=(folder / "tls.crt").read_bytes(),
    )
    # A server proves its role, and not its address.
    server = "credential" if listener == "injection" else listener
    options = [("grpc.ssl_target_name_override", f"{server}.berth.internal")]
    return grpc.secure_channel(target, credentials, options)
