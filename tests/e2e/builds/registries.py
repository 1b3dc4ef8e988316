"""Three real registries with the same images, in an egress.world.World."""

import base64
import crypt
import json
import subprocess
import time

from egress.world import WEB
from support import run, wait_until
from templates.images import OCI, Image, busybox, digest, entry, index, tar

# With no TLS and no login; with a Basic login; and with tokens, which ISSUER gives for a login.
PLAIN, BASIC, TOKENED = f"{WEB}:5000", "a.test:5001", "a.test:5002"
ISSUER = "b.test"
USER, PASSWORD = "reader", "open-sesame"
NAME = "team/tiny"
IMAGES = [
    Image(tar(busybox(), entry("platform", each.encode())), architecture=each)
    for each in ("arm64", "amd64")
]


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class Registries:
    def __init__(self, world, folder):
        self.world, self.folder = world, folder
        certificate, key = world.authority.issue("registry", ["a.test"])
        tls = {"tls": {"certificate": certificate, "key": key}}
        self._serve(PLAIN, {})
        self._serve(BASIC, tls, auth=self._set_up_logins())
        self._serve(TOKENED, tls, auth=self._set_up_tokens())

    def _set_up_logins(self):
        hashed = crypt.crypt(PASSWORD, crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16))
        (self.folder / "users").write_text(f"{USER}:{hashed}\n")
        return {"htpasswd": {"realm": "test", "path": self.folder / "users"}}

    def _set_up_tokens(self):
        certificate, key = self.folder / "issuer.pem", self.folder / "issuer.key"
        request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=issuer"
        run("openssl", *request.split(), "-out", certificate, "-keyout", key)
        header = {"alg": "RS256", "x5c": ["".join(certificate.read_text().splitlines()[1:-1])]}
        access = [{"type": "repository", "name": NAME, "actions": ["pull"]}]
        claims = {"iss": ISSUER, "aud": "test", "exp": int(time.time()) + 86400, "access": access}
        signed = b".".join(encode(json.dumps(part).encode()) for part in (header, claims))
        signature = run("openssl", "dgst", "-sha256", "-sign", key, input=signed).stdout
        answer = b'{"token": "%s.%s"}' % (signed, encode(signature))
        login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

        def issue(web):
            web.reply(*((answer, 200) if web.headers["Authorization"] == login else (b"", 401)))

        self.world.routes["/token"] = issue
        names = {"realm": f"https://{ISSUER}/token", "service": "test", "issuer": ISSUER}
        return {"token": names | {"rootcertbundle": certificate}}

    def _serve(self, host, http, **more):
        address = host.replace("a.test", WEB)
        storage = {"filesystem": {"rootdirectory": self.folder / "storage"}}
        config = {"version": 0.1, "storage": storage, "http": http | {"addr": address}} | more
        path = self.folder / f"{host}.yml"
        path.write_text(json.dumps(config, default=str))
        argv = [*self.world.internet.prefix, "docker-registry", "serve", path]
        server = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.world.callback(server.wait)
        self.world.callback(server.kill)
        listeners = ["ss", "-Hltn", "src", address]
        wait_until(lambda: self.world.internet.run(*listeners).out, f"the registry {host}")

    def _curl(self, *args, **options):
        return self.world.internet.run("curl", "-fsS", "--noproxy", "*", *args, **options)

    def _put(self, url, kind, data):
        self._curl("-XPUT", "-H", f"Content-Type: {kind}", "--data-binary", "@-", url, input=data)

    def push(self, tag, *images):
        base = f"http://{PLAIN}/v2/{NAME}"
        for image in images:
            for blob in (image.config, *image.layers):
                begun = self._curl("-XPOST", "-w", "%header{location}", f"{base}/blobs/uploads/")
                self._put(f"{begun.out}&digest={digest(blob)}", "application/octet-stream", blob)
            url = f"{base}/manifests/{digest(image.manifest)}"
            self._put(url, f"{OCI}.manifest.v1+json", image.manifest)
        self._put(f"{base}/manifests/{tag}", f"{OCI}.index.v1+json", index(*images))
