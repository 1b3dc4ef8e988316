"""nginx with one worker: a fast server to fetch from, and the gateway's baseline."""

import contextlib
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from support import Namespace, wait_until

# The cipher is the gateway's first choice, so that both do the same work.
CONFIGURATION = """
daemon off; master_process off; user root; pid {prefix}.pid; error_log stderr;
events {{}}
http {{
    access_log off; keepalive_requests 100000000;
    ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
    ssl_certificate {certificate}; ssl_certificate_key {key};
    {body}
}}
"""
ORIGIN = """
server {{
    listen {port} ssl http2; root {folder};
    location = /small {{ return 200 "hello"; }}
    location = /guarded {{ if ($http_authorization = "") {{ return 401; }} return 200 "hello"; }}
}}
"""
# Its buffer is the size of the gateway's, and nothing is spooled to disk.
PROXY = """
upstream origin {{ server {origin}; keepalive 64; keepalive_requests 100000000; }}
server {{
    listen {port} ssl http2;
    location / {{
        proxy_pass https://origin; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_buffering off; proxy_buffer_size 128k; proxy_buffers 4 128k;
        proxy_ssl_protocols TLSv1.3; proxy_ssl_name {name}; proxy_ssl_server_name on;
        proxy_ssl_verify on; proxy_ssl_trusted_certificate {authority};
    }}
}}
"""


@contextlib.contextmanager
def running(
    netns: Namespace, port: int, identity: tuple[Path, Path], body: str, **values: object
) -> Iterator[int]:
    """Yields its pid. `body` is ORIGIN or PROXY, and `identity` a certificate and its key."""
    certificate, key = identity
    prefix = certificate.with_name(f"nginx-{port}")
    body = body.format(port=port, **values)
    prefix.write_text(
        CONFIGURATION.format(prefix=prefix, certificate=certificate, key=key, body=body)
    )

    def listens() -> bool:
        assert process.poll() is None, "nginx ended"
        with netns.call(socket.socket) as probe:
            return bool(probe.connect_ex(("127.0.0.1", port)) == 0)

    with subprocess.Popen([*netns.prefix, "nginx", "-e", "stderr", "-c", prefix]) as process:
        try:
            wait_until(listens, "nginx to listen")
            yield process.pid
        finally:
            process.terminate()
