"""A real S3 server on loopback."""

import hashlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from support.client import artifact
from support.command import run
from support.stack import SCRATCH, free_port
from support.wait import wait_until


class Minio:
    """A `with` block runs it. `Stack({"BERTH_STORE_URL": minio.store_url()})` then stores in it."""

    def __init__(self, *, tls=False, host="127.0.0.1"):
        self.host = host
        self.folder = Path(tempfile.mkdtemp(prefix="berth-minio-", dir=SCRATCH))
        self.port = free_port()
        self.access_key = "berthtest"
        # Like AWS's, it has characters that a URL must escape.
        self.secret_key = f"{secrets.token_hex(12)}/+{secrets.token_hex(4)}"
        self.certificate = self.folder / "certs/public.crt" if tls else None
        self.process = None

    def __enter__(self):
        (self.folder / "certs").mkdir()
        if self.certificate:
            request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=minio"
            key = self.certificate.with_name("private.key")
            names = ("-addext", "subjectAltName=IP:127.0.0.1")
            run("openssl", *request.split(), *names, "-keyout", key, "-out", self.certificate)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        argv = [artifact("tools") / "bin/minio", "server", "--quiet", self.folder / "data"]
        argv += ["--address", f"{self.host}:{self.port}", "--certs-dir", self.folder / "certs"]
        settings = {
            "HOME": self.folder,
            "PATH": os.defpath,
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            # Lets it use a folder on the root file system.
            "MINIO_CI_CD": "on",
        }
        self.process = subprocess.Popen(argv, env=settings, stdin=subprocess.DEVNULL)
        wait_until(lambda: self.request("GET", "/", check=False).code == 0, "MinIO to answer")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def freeze(self):
        """Makes it accept connections and never answer, until thaw()."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def store_url(self, path="berth", *, port=None, secret=None, **options):
        """For BERTH_STORE_URL. `path` is a bucket, which Berth makes, and perhaps a prefix."""
        defaults = {"ca": self.certificate} if self.certificate else {"tls": "false"}
        query = {name: value for name, value in (defaults | options).items() if value is not None}
        user = f"{self.access_key}:{quote(secret or self.secret_key, safe='')}"
        return f"s3://{user}@{self.host}:{port or self.port}/{path}?{urlencode(query)}"

    def request(self, method, path, body=None, *, check=True):
        """Makes a signed request by curl, which knows nothing of Berth's own S3 code."""
        scheme = "https" if self.certificate else "http"
        argv = ["curl", "-sS", "--fail-with-body", "--noproxy", "*", "-X", method]
        argv += ["--aws-sigv4", "aws:amz:us-east-1:s3"]
        argv += ["-u", f"{self.access_key}:{self.secret_key}"]
        if self.certificate:
            argv += ["--cacert", self.certificate]
        if body is not None:
            digest = hashlib.sha256(body).hexdigest()
            argv += ["--data-binary", "@-", "-H", "content-type: application/octet-stream"]
            argv += ["-H", f"x-amz-content-sha256: {digest}"]
        url = f"{scheme}://{self.host}:{self.port}{path}"
        return run(*argv, url, input=body or b"", check=check)

    def objects(self, bucket="berth"):
        """The size of each object, by key."""
        found = {}
        while True:
            marker = quote(max(found, default=""), safe="")
            page = ElementTree.fromstring(self.request("GET", f"/{bucket}?marker={marker}").stdout)
            for item in page.iterfind("{*}Contents"):
                found[item.findtext("{*}Key")] = int(item.findtext("{*}Size"))
            if page.findtext("{*}IsTruncated") != "true":
                return found
