"""A client in a guest's place, so that a test or a benchmark needs no emulated VM."""

import contextlib
import secrets
import socket
import ssl
import subprocess
from pathlib import Path

from egress import dns
from support import Namespace, run, wait_until

# As in lib/guestnet/guestnet.h.
GATEWAY_IP, GUEST_IP = "169.254.77.1", "169.254.77.2"
TIMEOUT = 60


class StandIn(contextlib.ExitStack):
    """Has the network service make a network, and swaps one of its taps for a veth of that name.

    The other end is in a namespace that holds nothing else, so every packet meets the same rules
    and the same gateway as a guest's. Its secrets and audit records are the default project's.
    """

    def __init__(self, stack, folder):
        super().__init__()
        self.stack = stack
        self.id = f"standin{secrets.token_hex(6)}"
        self.bundle, self.resolv_conf = folder / f"{self.id}.pem", folder / f"{self.id}.conf"
        self.network = stack.grpc("network").NetworkService

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.namespace_path = self.network.CreateNetwork(network_id=self.id).namespace_path
            self.callback(self.network.DeleteNetwork, network_id=self.id)
            self.netns = self.enter_context(Namespace())
            self.plug("egress", GATEWAY_IP, GUEST_IP)
            self.netns.run("ip", "route", "add", "default", "via", GATEWAY_IP)
            self._take_identity()
            undo.pop_all()
        return self

    def plug(self, tap, host_ip, guest_ip):
        inside = [
            f"link delete {tap}",
            f"link add {tap} type veth peer name {tap} netns {self.netns.name}",
            f"address add {host_ip}/30 dev {tap}",
            f"link set {tap} up",
        ]
        run("nsenter", f"--net={self.namespace_path}", "ip", "-batch", "-", input="\n".join(inside))
        outside = [f"address add {guest_ip}/30 dev {tap}", f"link set {tap} up"]
        self.netns.run("ip", "-batch", "-", input="\n".join(outside))

    def _take_identity(self):
        project = self.stack.http.get("/v1/projects/default").json
        org = self.stack.http.get(f"/v1/orgs/{project['org']}").json
        self.owner = {"org_id": org["id"], "project_id": project["id"], "sandbox_id": self.id}
        vault = self.stack.grpc("credential").CredentialService
        self.bundle.write_text(vault.GetTrustBundle(project_id=project["id"]).certificates)
        self.resolv_conf.write_text(f"nameserver {GATEWAY_IP}\n")

    def allow(self, *rules, ceilings=(), **policy):
        """Replaces its policy. Keywords are a Policy's other fields, and ceilings are dicts."""
        policy["allow"] = rules
        self.network.SetPolicy(network_id=self.id, policy=policy, ceilings=ceilings, **self.owner)
        return self

    @property
    def prefix(self):
        """Makes a command run as the guest's would, with its DNS and its trust."""
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        trust = [f"{name}={self.bundle}" for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE")]
        mount = ["unshare", "--mount", "sh", "-c", script, self.resolv_conf]
        return [*self.netns.prefix, *mount, "env", "-i", "PATH=/usr/bin:/bin", *trust]

    def run(self, *argv, **options):
        return run(*self.prefix, *argv, **options)

    def spawn(self, *argv, **options):
        command = [str(word) for word in (*self.prefix, *argv)]
        return subprocess.Popen(command, **({"stdout": subprocess.PIPE} | options))

    def curl(self, *args, **options):
        return self.run("curl", "-sS", "--max-time", 5 * TIMEOUT, *args, **options)

    def fetch(self, *args):
        """Returns the status, which is 0 if there was no response, and the body as text."""
        body, _, status = self.curl("-w", "\n%{http_code}", *args, check=False).out.rpartition("\n")
        return int(status), body.strip()

    def socket(self, *args):
        made = self.netns.call(socket.socket, *args)
        made.settimeout(TIMEOUT)
        return self.enter_context(made)

    def connect(self, address, port):
        made = self.socket()
        made.connect((address, port))
        return made

    def connect_tls(self, address, name, port=443, *, trusting=None, alpn=None):
        context = ssl.create_default_context(cafile=trusting or self.bundle)
        context.verify_flags |= ssl.VERIFY_X509_STRICT if trusting is None else 0
        context.check_hostname = name is not None
        if alpn:
            context.set_alpn_protocols(alpn)
        plain = self.connect(address, port)
        return self.enter_context(context.wrap_socket(plain, server_hostname=name))

    def resolve(self, name, kind="A", *, server=GATEWAY_IP, tcp=False):
        query = dns.build_query(name, kind)
        with self.socket(socket.AF_INET, socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as sock:
            sock.connect((server, 53))
            sock.sendall(len(query).to_bytes(2, "big") + query if tcp else query)
            if not tcp:
                return dns.Reply.parse(sock.recv(65535))
            size = int.from_bytes(sock.recv(2, socket.MSG_WAITALL), "big")
            with sock.makefile("rb") as reader:
                return dns.Reply.parse(reader.read(size))

    def audit(self):
        """Its audit records so far, as `berth audit --json` gives them."""
        return self.stack.http.get(f"/v1/audit?sandbox_id={self.id}").json["records"]

    def find_gateway(self):
        """The pid of its gateway, or None."""
        for path in (one / "cmdline" for one in Path("/proc").iterdir() if one.name.isdigit()):
            with contextlib.suppress(OSError):
                if path.read_bytes().endswith(f"/berth-gateway\0{self.id}\0".encode()):
                    return int(path.parent.name)
        return None

    @property
    def gateway_pid(self):
        return wait_until(self.find_gateway, "a gateway to start")

    def gateway_status(self):
        lines = Path(f"/proc/{self.gateway_pid}/status").read_text().splitlines()
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}

    def gateway_memory(self, field):
        """One of the sizes in its /proc status, such as RssAnon, in bytes."""
        return int(self.gateway_status()[field].removesuffix(" kB")) << 10
