"""Two control hosts and two nodes, each in a namespace, set up as docs/cluster.md says.

A fifth namespace has the switch, S3, the load balancer and the clients. It has no route out.
"""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from cluster.balancer import Balancer
from support import Client, Minio, Namespace, Stack, artifact, wait_until
from support.authority import Authority
from support.grpc_client import Grpc

GRACE = 16
ROOM = 4  # sandboxes of the default size on a node
HUB = "10.77.0.1"
CONTROLS = ["10.77.0.11", "10.77.0.12"]
NODES = {"n1": "10.77.0.21", "n2": "10.77.0.22"}
VM_MONITOR = "127.0.0.1:7079"  # in each node's namespace
RUNNING = 1


class Cluster(Client):
    url = f"http://{HUB}:7070"

    def __init__(self, held: contextlib.ExitStack, folder):
        self.held = held
        self.authority = Authority(folder)
        self.netns = held.enter_context(Namespace())
        self.netns.run("ip", "link", "add", "switch", "type", "bridge")
        self.netns.run("ip", "address", "add", f"{HUB}/24", "dev", "switch")
        self.netns.run("ip", "link", "set", "switch", "up")
        with self.netns.entered():
            self.minio = held.enter_context(Minio(host=HUB))
            held.callback(Balancer(HUB, CONTROLS, range(7070, 7075)).close)

        self.nodes = {name: self.make_node(name) for name in NODES}
        first = self.make_control(CONTROLS[0])
        first.up()
        self.controls = [first, self.make_control(CONTROLS[1], self.shared_with(first))]
        (self.controls[1].home / "admin.key").write_text(first.key)
        with ThreadPoolExecutor() as pool:
            list(pool.map(Stack.up, [self.controls[1], *self.nodes.values()]))
        self.psql = first.psql
        self.await_nodes("up")

    @property
    def key(self):
        return self.controls[0].key

    def make_host(self, name, address, settings):
        netns = self.held.enter_context(Namespace())
        pair = ("type", "veth", "peer", "name", "eth0", "netns", netns.name)
        self.netns.run("ip", "link", "add", name, *pair)
        self.netns.run("ip", "link", "set", name, "master", "switch", "up")
        netns.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
        netns.run("ip", "link", "set", "eth0", "up")
        stack = Stack(settings, netns=netns)
        self.held.callback(stack.destroy)
        return stack

    def make_control(self, address, shared=None):
        certificates = self.authority.folder / address
        self.authority.cert("services", "--out", certificates)
        settings = {
            "BERTH_ROLE": "control",
            "BERTH_CONTROL_ADDRESS": address,
            "BERTH_TLS_DIR": certificates,
            "BERTH_LISTEN": f"{address}:7070",
            "BERTH_PLAIN_HTTP": "any",
            "BERTH_NODE_GRACE": f"{GRACE}s",
            "BERTH_WARM_POOL": 1,
            # So that each api uses either host's replica of these too.
            "BERTH_TEMPLATE_GRPC": f"{HUB}:7072",
            "BERTH_TEMPLATE_GRPC_LISTEN": f"{address}:7072",
            "BERTH_CREDENTIAL_GRPC": f"{HUB}:7073",
        }
        return self.make_host(f"c{address[-2:]}", address, settings | (shared or {}))

    @staticmethod
    def shared_with(first):
        database = f"@/berth?host={quote(str(first.run_dir))}/postgres"
        return {
            f"BERTH_{name.upper()}_DATABASE_URL": f"postgresql://berth_{name}{database}"
            for name in ("api", "template", "credential")
        } | {
            "BERTH_REDIS_URL": f"unix://{first.run_dir}/redis/redis.sock",
            "BERTH_MASTER_KEY_FILE": first.home / "master.key",
        }

    def make_node(self, name):
        certificates = self.authority.folder / name
        self.authority.cert("node", name, "--out", certificates)
        settings = {
            "BERTH_ROLE": "node",
            "BERTH_CONTROL_ADDRESS": HUB,
            "BERTH_NODE_ADDRESS": NODES[name],
            "BERTH_TLS_DIR": certificates,
            "BERTH_STORE_URL": self.minio.store_url(),
            "BERTH_VM_MONITOR_LISTEN": VM_MONITOR,
            "BERTH_MEMORY_CAPACITY": f"{ROOM * 512}M",
        }
        return self.make_host(name, NODES[name], settings)

    def listed(self):
        return {node["id"]: node for node in self.http.get("/v1/nodes").json["nodes"]}

    def await_nodes(self, state, *names):
        def reached():
            nodes = self.listed()
            return all(
                name in nodes
                and nodes[name]["state"] == state
                and (nodes[name]["ready"] or state != "up")
                for name in names or NODES
            )

        wait_until(reached, f"{names or 'the nodes'} to be {state}", timeout=600)

    def other(self, name):
        (other,) = set(NODES) - {name}
        return other

    def vms(self, name):
        """Asked of the node itself, by its socket."""
        listed = self.nodes[name].grpc("vm").VmService.ListVms(timeout=30)
        return {vm.vm_id: vm for vm in listed.vms}

    @contextlib.contextmanager
    def faults(self, name, action):
        """For a step that either replica may take."""
        with contextlib.ExitStack() as held:
            yield [held.enter_context(host.fault(name, action)) for host in self.controls]

    def disown(self, kind):
        """Gives running operations a lock that no api holds, as after a lost connection."""
        self.psql(
            f"UPDATE berth_api.operations SET owner = 1 WHERE state = 'running' AND kind = '{kind}'"
        )

    @contextlib.contextmanager
    def cut_off(self, name):
        """Its packets vanish, with nothing to tell either side."""
        self.netns.run("ip", "link", "set", name, "nomaster")
        try:
            yield
        finally:
            self.netns.run("ip", "link", "set", name, "master", "switch")

    def kill(self, name):
        """As by a loss of power. Its VMs end with its keeper."""
        for unit in ("supervisor", "vm", "network", "volume", "keeper"):
            self.nodes[name].kill(unit, wait=False)

    def call(self, certificate, server, port, method, request):
        """Calls a service behind the balancer with a certificate, and returns the Result."""
        name = f"{server}.berth.internal"
        files = {"-cacert": "ca.crt", "-cert": "tls.crt", "-key": "tls.key"}
        flags = [word for flag, file in files.items() for word in (flag, certificate / file)]
        argv = [*flags, "-servername", name, "-d", json.dumps(request), f"{HUB}:{port}"]
        return self.run(artifact("tools") / "bin/grpcurl", *argv, f"berth.v1.{method}", check=False)


class Owners:
    """Watches both nodes for a sandbox whose VMs run on two at once."""

    def __init__(self, cluster):
        self.cluster = cluster
        cluster.psql(
            """CREATE TABLE public.owners
                   (machine text, sandbox text, since timestamptz DEFAULT clock_timestamp());
               GRANT ALL ON public.owners TO PUBLIC; GRANT USAGE ON SCHEMA public TO PUBLIC;
               CREATE FUNCTION public.note_owner() RETURNS trigger LANGUAGE plpgsql AS
               'BEGIN INSERT INTO public.owners VALUES (NEW.id, NEW.sandbox_id); RETURN NULL; END';
               CREATE TRIGGER note AFTER INSERT OR UPDATE OF sandbox_id ON berth_api.machines
               FOR EACH ROW EXECUTE FUNCTION public.note_owner()"""
        )
        self.clients = [
            Grpc(f"unix://{node.run_dir}/vm/grpc.sock") for node in cluster.nodes.values()
        ]
        self.services = [client.VmService for client in self.clients]
        self.together = {}  # when each pair of machines was last seen running
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.watch)
        self.thread.start()

    def running(self, index):
        with contextlib.suppress(Exception):
            vms = self.services[index].ListVms(timeout=2).vms
            return {vm.vm_id for vm in vms if vm.state == RUNNING}
        return set()

    def watch(self):
        while not self.stopping.wait(0.2):
            before = self.running(0)
            now = time.time()
            second, after = self.running(1), self.running(0)
            self.together.update({(a, b): now for a in before & after for b in second})

    def take_doubled(self):
        """Since the last call. Time that a VM spent in a pool does not count."""
        seen, self.together = self.together, {}
        rows = self.cluster.psql(
            """SELECT machine, sandbox, extract(epoch FROM min(since)) FROM public.owners
               WHERE sandbox IS NOT NULL GROUP BY 1, 2"""
        )
        given = {machine: (sandbox, float(since)) for machine, sandbox, since in rows}

        def owner(machine, when):
            sandbox, since = given.get(machine, (None, 0))
            return sandbox if since < when else None

        pairs = {(owner(a, when), owner(b, when)) for (a, b), when in seen.copy().items()}
        return {first for first, second in pairs if first and first == second}

    def close(self):
        self.stopping.set()
        self.thread.join()
        for client in self.clients:
            client.close()


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
