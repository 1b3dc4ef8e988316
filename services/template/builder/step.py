"""Gives a step what it needs for its way through the gateway, by changing its bundle.

buildah never sees any of it, so none of it is in the image.
"""

import json
import os

VARIABLES = "/run/step-variables.json"
# Under /dev, so that the mount leaves no trace either.
TRUST_BUNDLE = "/dev/berth-trust.pem"
TRUST_VARIABLES = [
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
    *("CARGO_HTTP_CAINFO", "CONDA_SSL_VERIFY", "NODE_EXTRA_CA_CERTS", "DENO_CERT"),
    *("AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
]


def prepare(placeholders: list[str]) -> None:
    """Takes the names of those of our own variables that stand for secrets."""
    trust = dict.fromkeys(TRUST_VARIABLES, TRUST_BUNDLE)
    with open(VARIABLES, "w") as file:
        json.dump(trust | {name: os.environ[name] for name in placeholders}, file)


def main() -> None:
    with open(VARIABLES) as given, open("config.json", "rb") as bundle:
        variables, config = json.load(given), json.load(bundle)
    own = dict(pair.split("=", 1) for pair in config["process"]["env"])
    config["process"]["env"] = [f"{name}={value}" for name, value in (own | variables).items()]
    source = "/etc/ssl/certs/ca-certificates.crt"
    config["mounts"].append(
        {"destination": TRUST_BUNDLE, "source": source, "type": "bind", "options": ["bind", "ro"]}
    )
    with open("config.json", "w") as changed:
        changed.write(json.dumps(config))


if __name__ == "__main__":
    main()
