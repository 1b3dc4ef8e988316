"""The certificate authority of the servers that stand for the internet."""

import ssl

from support import run

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


class Authority:
    def __init__(self, folder):
        self.folder = folder
        self.certificate, self.key = folder / "ca.pem", folder / "ca.key"
        paths = ["-out", self.certificate, "-keyout", self.key]
        run("openssl", "req", "-x509", *NEW_KEY, "-subj", "/CN=Test root", "-days", 2, *paths)

    def issue(self, label, names, *, days=2, self_signed=False):
        """Returns the paths of a certificate and its key. With `days` of -1, it has expired."""
        certificate, key = self.folder / f"{label}.pem", self.folder / f"{label}.key"
        alternatives = "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)
        details = ["-subj", f"/CN={label}", "-addext", alternatives, "-keyout", key]
        request = run("openssl", "req", "-new", *NEW_KEY, *details).stdout
        signer = ["-key", key] if self_signed else ["-CA", self.certificate, "-CAkey", self.key]
        terms = ["-days", days, "-copy_extensions", "copy", "-out", certificate]
        run("openssl", "x509", "-req", *signer, *terms, input=request)
        return certificate, key

    def context(self, label, names, **options):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(label, names, **options))
        return context
