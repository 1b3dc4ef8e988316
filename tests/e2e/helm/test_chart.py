"""The Helm chart, installed on a real API server, whose controllers make its pods. None runs."""

import json
import re
from types import SimpleNamespace

import pytest

from helm.control_plane import CHART, ControlPlane
from support import BIN, Namespace, wait_until

FREE = ("api", "credential", "template")
IMAGE = "--set=image.repository=registry.test/berth"
COMPONENT = "app.kubernetes.io/component"


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    with Namespace() as netns:
        plane = ControlPlane(netns, tmp_path_factory.mktemp("kubernetes"))
        try:
            plane.start()
            yield plane
        finally:
            plane.stop()


def by_component(items):
    labelled = [item for item in items if COMPONENT in item["metadata"].get("labels", {})]
    return {item["metadata"]["labels"][COMPONENT]: item for item in labelled}


@pytest.fixture(scope="module")
def made(kube):
    """What the API server holds after an install with the default values."""
    for name, labels in {"worker": {"berth/node": "true"}, "other": {}}.items():
        node = {"name": name, "labels": labels}
        kube.create({"apiVersion": "v1", "kind": "Node", "metadata": node})
        kube.kubectl("taint", "node", name, "node.kubernetes.io/not-ready-")
    kube.helm("install", "berth", CHART, IMAGE)
    wait_until(lambda: len(by_component(kube.get("pods"))) == 4, "the controllers to make pods")
    kinds = ("pods", "services", "networkpolicies", "deployments", "hpa")
    return SimpleNamespace(**{kind: by_component(kube.get(kind)) for kind in kinds})


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def settings(container):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}


def ports(pod):
    listed = [port for each in containers(pod) for port in each.get("ports", [])]
    return {port["name"]: port["containerPort"] for port in listed}


def selects(selector, pod):
    return selector.items() <= pod["metadata"]["labels"].items()


def permits(made, caller, callee, port):
    """Whether the network policies of both components' pods allow the connection."""

    def matches(rule, side, other):
        peers = [peer["podSelector"]["matchLabels"] for peer in rule.get(side, [])]
        numbers = [each["port"] for each in rule.get("ports", [])]
        return (not numbers or port in numbers) and (
            not peers or any(selects(peer, made.pods[other]) for peer in peers)
        )

    out, into = (made.networkpolicies[name]["spec"] for name in (caller, callee))
    assert selects(out["podSelector"]["matchLabels"], made.pods[caller])
    return any(matches(rule, "to", callee) for rule in out["egress"]) and any(
        matches(rule, "from", caller) for rule in into["ingress"]
    )


def test_the_chart_is_clean_and_has_the_programs_version(kube):
    kube.helm("lint", "--strict", CHART, IMAGE)
    version = kube.netns.run(BIN / "berth", "--version").out.split()[1]
    assert f"appVersion: {version}" in kube.helm("show", "chart", CHART).out


def test_free_services_scale_and_have_budgets(kube, made):
    for name in FREE:
        target = made.hpa[name]["spec"]["scaleTargetRef"]["name"]
        assert target == made.deployments[name]["metadata"]["name"]
        assert "cpu" in made.pods[name]["spec"]["containers"][0]["resources"]["requests"]

    def counted():
        budgets = by_component(kube.get("pdb"))
        return all(budgets[name]["status"]["expectedPods"] == 1 for name in FREE)

    wait_until(counted, "each budget to find its pod")


def test_only_nodes_are_privileged(kube, made):
    kube.kubectl("create", "namespace", "strict")
    kube.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    wait_until(lambda: kube.get("serviceaccounts", "--namespace=strict"))
    for name, pod in made.pods.items():
        copy = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod["spec"]}
        result = kube.create(copy, "--namespace=strict", "--dry-run=server", check=False)
        assert ("violates PodSecurity" in result.err) if name == "node" else result.code == 0


def test_a_node_runs_only_where_asked_and_drains_before_its_keeper_stops(kube, made):
    (pod,) = kube.get("pods", f"--selector={COMPONENT}=node")
    assert '"worker"' in json.dumps(pod["spec"]["affinity"])
    (vm,) = pod["spec"]["containers"]
    assert vm["lifecycle"]["preStop"]["exec"]["command"] == ["berth-vm", "--drain"]
    grace = pod["spec"]["terminationGracePeriodSeconds"]
    assert settings(vm)["BERTH_DRAIN_RETRY_TIME"] == f"{grace}s"
    assert settings(vm)["BERTH_EMULATION"] == "refuse"
    sidecars = {each["name"]: each for each in pod["spec"]["initContainers"]}
    assert {each["restartPolicy"] for each in sidecars.values()} == {"Always"}
    assert "livenessProbe" not in sidecars["keeper"]


def test_each_secret_reaches_only_those_that_need_it(made):
    def holders(text):
        return {name for name, pod in made.pods.items() if text in json.dumps(pod["spec"])}

    assert holders("master.key") == {"credential"}
    assert holders("admin.key") == holders("berth-redis") == {"api"}
    assert holders("berth-database") == set(FREE)
    assert holders("berth-store") == {"node"}
    assert not holders("serviceAccountToken")


def test_every_target_leads_to_a_listener_that_the_policies_allow(made):
    services = {each["metadata"]["name"]: each["spec"] for each in made.services.values()}
    allowed = {
        ("api", "node", ports(made.pods["node"])[name]) for name in ("vm", "network", "volume")
    }
    for caller, pod in made.pods.items():
        for key, value in [pair for each in containers(pod) for pair in settings(each).items()]:
            if not key.endswith("_GRPC"):
                continue
            name, port = re.fullmatch(r"(.+)\.default\.svc:(\d+)", value).groups()
            (callee,) = (
                k for k, each in made.pods.items() if selects(services[name]["selector"], each)
            )
            (target,) = (p["targetPort"] for p in services[name]["ports"] if p["port"] == int(port))
            number = ports(made.pods[callee])[target]
            assert settings(containers(made.pods[callee])[0])[f"{key}_LISTEN"] == f":{number}"
            allowed.add((caller, callee, number))

    assert len(allowed) == 8
    for callee, pod in made.pods.items():
        for number in ports(pod).values():
            for caller in made.pods.keys() - {"node" if number == 7070 else ""}:
                expected = (caller, callee, number) in allowed
                assert permits(made, caller, callee, number) == expected, (caller, callee, number)


def test_probes_ask_each_services_own_monitor(made):
    for pod in made.pods.values():
        for container in containers(pod):
            if container["name"] in ("keeper", "cleaner"):
                continue
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                port = ports(pod)[container[probe]["httpGet"]["port"]]
                assert settings(container)["BERTH_MONITOR_LISTEN"] == f":{port}"


def test_every_option_is_accepted_and_settings_stay_as_written(kube, made, tmp_path):
    peers = [{"ipBlock": {"cidr": "192.0.2.0/24"}}]
    awkward = 'a "b": $(HOME) {{ c }}\n#d'
    values = {
        "image": {"tag": "1", "pullSecrets": [{"name": "pull"}]},
        "emulation": "allow",
        "trustConfigMap": "trust",
        "settings": {"BERTH_POOL_SIZE": 20_000_000_000, "BERTH_LOG_LEVEL": "warn"},
        "api": {
            "replicas": 3,
            "autoscaling": {"enabled": False},
            "service": {"type": "LoadBalancer", "port": 443, "annotations": {"a": "b"}},
            "httpsSecret": "https",
            "domain": "sandbox.example.test",
        },
        "node": {"maxUnavailable": "10%", "settings": {"BERTH_LOG_LEVEL": awkward}},
        "networkPolicy": {
            **dict.fromkeys(("clients", "integrators", "monitors"), peers),
            "databases": {"peers": peers},
        },
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    kube.helm("upgrade", "berth", CHART, IMAGE, "--values", tmp_path / "values.json")
    assert by_component(kube.get("deployments"))["api"]["spec"]["replicas"] == 3
    assert set(by_component(kube.get("hpa"))) == {"credential", "template"}
    vm = settings(kube.get("daemonsets")[0]["spec"]["template"]["spec"]["containers"][0])
    assert vm["BERTH_EMULATION"] == "allow" and vm["BERTH_POOL_SIZE"] == "20000000000"
    assert vm["BERTH_LOG_LEVEL"].replace("$$", "$") == awkward


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("image.repository=", "image.repository"),
        ("emulation=yes", "emulation"),
        ("api.replica=3", "replica"),
        ("api.replicas=11", "maxReplicas"),
        ("node.dataPath=relative", "dataPath"),
    ],
)
def test_a_wrong_value_is_named(kube, value, named):
    result = kube.helm("template", CHART, IMAGE, f"--set={value}", check=False)
    assert result.code != 0 and named in result.err
