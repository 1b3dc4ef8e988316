"""PostgreSQL and Redis that speak only TLS, with certificates from a private authority."""

import shutil
import subprocess

from support import run, wait_until
from support.stack import free_port
from vault.service import Postgres, new_id


def make_certificate(folder, name, *signing, host="IP:127.0.0.1"):
    run(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-subj", f"/CN={name}"),
        *("-pkeyopt", "ec_paramgen_curve:P-256", "-addext", f"subjectAltName={host}"),
        *("-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt", *signing),
    )


class Stores(Postgres):
    def start(self):
        self.port, self.redis_port = free_port(), free_port()
        self.ca, self.other_ca = self.folder / "ca.crt", self.folder / "other.crt"
        self.certificate, self.key = self.folder / "server.crt", self.folder / "server.key"
        make_certificate(self.folder, "ca")
        make_certificate(self.folder, "other")
        make_certificate(self.folder, "server", "-CA", self.ca, "-CAkey", self.folder / "ca.key")
        shutil.chown(self.key, "postgres")
        (self.data / "pg_hba.conf").write_text(
            "local all all trust\nhostssl all all 127.0.0.1/32 trust\n"
        )
        options = f"-c listen_addresses=127.0.0.1 -p {self.port} -k {self.folder} -c fsync=off"
        options += f" -c ssl=on -c ssl_cert_file={self.certificate} -c ssl_key_file={self.key}"
        self._control("-o", options, "start")
        self.start_redis()

    def stop(self):
        self.stop_redis()
        super().stop()

    def sql(self, statement):
        local = ("-h", self.folder, "-p", self.port, "-U", "postgres")
        return run("psql", *local, "-XqAt", "-c", statement).out

    def database_url(self, name=None, *, host="127.0.0.1", query=None):
        """Without `name`, of a new database."""
        if not name:
            self.sql(f"CREATE DATABASE {(name := new_id())}")
        query = query or f"sslrootcert={self.ca}"
        return f"postgresql://postgres@{host}:{self.port}/{name}?{query}"

    def start_redis(self):
        self.redis_process = subprocess.Popen(
            ["redis-server", "--port", "0", "--bind", "127.0.0.1", "--save", ""]
            + ["--tls-port", str(self.redis_port), "--requirepass", "pass word"]
            + ["--tls-cert-file", self.certificate, "--tls-key-file", self.key]
            + ["--tls-ca-cert-file", self.ca],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
        )
        wait_until(lambda: self.redis("PING", check=False) == "PONG", "Redis to answer")

    def stop_redis(self):
        self.redis_process.kill()
        self.redis_process.wait()

    def redis(self, *command, check=True):
        tls = ("--tls", "--cacert", self.ca, "--cert", self.certificate, "--key", self.key)
        login = ("-p", self.redis_port, "-a", "pass word", "-n", 3)
        return run("redis-cli", *tls, *login, *command, check=check).out

    def redis_url(self, *, host="127.0.0.1", ca=None):
        files = f"ca={ca or self.ca}&cert={self.certificate}&key={self.key}"
        return f"rediss://:pass%20word@{host}:{self.redis_port}/3?{files}"
