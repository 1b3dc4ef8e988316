"""A real Kubernetes API server with its controllers, and no kubelet, in a network namespace."""

import json
import secrets
import subprocess

from support import ROOT, artifact, run, wait_until

CHART = ROOT / "deploy/helm/berth"
ADDRESS = "192.0.2.1"  # the API server will not advertise a loopback address
CONTROLLERS = "deployment,replicaset,daemonset,disruption,serviceaccount,garbagecollector"


class ControlPlane:
    def __init__(self, netns, folder):
        self.netns, self.folder = netns, folder
        self.bin = artifact("kubernetes") / "bin"
        self.config = folder / "kubeconfig"
        self.processes = []

    def start(self):
        folder, token = self.folder, secrets.token_hex(16)
        (folder / "tokens").write_text(f"{token},tester,1,system:masters\n")
        run("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
        cluster = {
            "server": f"https://{ADDRESS}:6443",
            "certificate-authority": str(folder / "apiserver.crt"),
        }
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | config))
        self.config.chmod(0o600)

        self.netns.run("ip", "address", "add", ADDRESS, "dev", "lo")
        self.spawn("etcd", f"--data-dir={folder}/etcd")
        self.spawn(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={ADDRESS}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens",
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
            "--service-account-issuer=https://kubernetes.test",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--authorization-mode=RBAC",
            "--allow-privileged",
        )
        wait_until(self.is_ready, "the API server", timeout=300)
        self.spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.config}",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def spawn(self, name, *args):
        with (self.folder / f"{name}.log").open("w") as log:
            argv = [*self.netns.prefix, self.bin / name, *args]
            self.processes.append(subprocess.Popen(argv, stdout=log, stderr=log, env={}))

    def is_ready(self):
        assert all(process.poll() is None for process in self.processes), self.logs()
        return self.kubectl("get", "--raw=/readyz", check=False).code == 0

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def logs(self):
        return "\n".join(path.read_text()[-2000:] for path in self.folder.glob("*.log"))

    def client(self, name, *args, **options):
        env = {"HOME": str(self.folder), "KUBECONFIG": str(self.config)}
        return self.netns.run(self.bin / name, *args, env=env, **options)

    def kubectl(self, *args, **options):
        return self.client("kubectl", *args, **options)

    def helm(self, *args, **options):
        return self.client("helm", *args, **options)

    def create(self, resource, *flags, **options):
        return self.kubectl("create", "-f", "-", *flags, input=json.dumps(resource), **options)

    def get(self, kind, *flags):
        return self.kubectl("get", kind, "--output=json", *flags).json["items"]
