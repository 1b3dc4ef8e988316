"""Ordinary programs, given no flag about trust or proxies."""

import shutil
from pathlib import Path

import pytest

from egress import packages
from egress.guest import OWN_TRUST, Guest, hosts
from support import Sandboxes, run

JAVA_CLIENT = """
class Get {
    public static void main(String[] words) throws Exception {
        new java.net.URL(words[0]).openStream().transferTo(System.out);
    }
}
"""
STRICT_PYTHON = """
import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://a.test", context=context).read().decode())
"""
NODE = """
(async () => {
    for (const host of ["a.test", "b.test"])
        process.stdout.write(await (await fetch(`https://${host}`)).text());
})()
"""
GO_CLIENT = """
package main

import ("fmt"; "io"; "net/http"; "os")

func main() {
    for _, url := range os.Args[1:] {
        response, err := http.Get(url)
        if err != nil {
            panic(err)
        }
        fmt.Print(response.Proto, " ")
        io.Copy(os.Stdout, response.Body)
    }
}
"""
GREETINGS = ["hello from a.test", "hello from b.test"]


@pytest.fixture(scope="module")
def workstation(stack, egress_world):
    """A guest for which the gateway ends a.test's TLS, and splices b.test's.

    The world's authority is added as a public one would have come: in the system's bundle.
    """
    with Sandboxes(stack) as made:
        guest = Guest(stack, made.create("--allow", "a.test", "--allow", "passthrough b.test").id)
        authority = egress_world.authority.certificate.read_bytes()
        guest.sh("cat >>/etc/ssl/certs/ca-certificates.crt", input=authority)
        yield guest


def test_curl_as_any_user_and_with_no_variables(workstation, world):
    assert "proxy" not in workstation.sh("env").lower()
    urls = ["https://a.test", "https://b.test"]
    assert workstation.exec("curl", "-sS", *urls).out.splitlines() == GREETINGS
    bare = workstation.exec("env", "-i", "curl", "-sS", urls[0], flags=["--user", "user"])
    assert bare.out == GREETINGS[0]


def test_python_with_strict_verification(workstation, world):
    assert workstation.exec("python3", "-c", STRICT_PYTHON).out == GREETINGS[0]


def test_a_guest_whose_clock_is_slow_connects(workstation, world):
    script = "date -s '-7 days' >/dev/null; curl -sS https://a.test; date -s '+7 days' >/dev/null"
    assert workstation.sh(script) == GREETINGS[0]


def test_git_clones_and_pushes_with_a_password_it_never_has(vm, world, vault, tmp_path):
    password = vault.set("git", "--host", "a.test", "--basic", "tester")
    repository = packages.serve_git(world, tmp_path, f"tester:{password}")
    vm.allow("a.test")
    assert "Username" in vm.exec("git", "ls-remote", "https://a.test/repo.git", check=False).err

    vm.allow("a.test", secrets=["git"])
    pushed = vm.sh("""
        set -e; cd "$(mktemp -d)"; git init -q -b main one; cd one
        head -c 200K /dev/urandom >file; git add file
        git -c user.name=T -c user.email=t@a.test commit -qm first
        git -c http.postBuffer=65536 push -q https://a.test/repo.git main
        git clone -q https://a.test/repo.git ../two; cmp file ../two/file; git rev-parse HEAD
    """)
    assert run("git", "-C", repository, "rev-parse", "main").out == pushed


def test_git_clones_from_a_spliced_host_and_an_opened_one(workstation, world, tmp_path):
    packages.serve_git(world, tmp_path, "tester:own")
    for host in ("a.test", "b.test"):
        workstation.sh(f'git clone -q https://tester:own@{host}/repo.git "$(mktemp -d)"')
    assert set(hosts(world)) == {"a.test", "b.test"}


@pytest.mark.long
def test_go_fetches(workstation, world, tmp_path):
    """Only the gateway offers HTTP/2 here, so the version shows who ended the TLS."""
    (tmp_path / "get.go").write_text(GO_CLIENT)
    build = ["go", "build", "-ldflags=-s", "-o", tmp_path / "get", tmp_path / "get.go"]
    run("env", "CGO_ENABLED=0", f"GOCACHE={tmp_path}/cache", f"GOPATH={tmp_path}/go", *build)
    workstation.write("/tmp/get", (tmp_path / "get").read_bytes())
    fetched = workstation.sh("chmod +x /tmp/get && /tmp/get https://a.test https://b.test")
    assert fetched.splitlines() == [f"HTTP/2.0 {GREETINGS[0]}", f"HTTP/1.1 {GREETINGS[1]}"]


def test_pip_installs(workstation, world):
    packages.serve_wheel(world)
    script = "pip install -q --timeout 200 -i https://a.test/simple greeting && python3 -m greeting"
    assert workstation.sh(script) == "from pip"
    assert set(hosts(world)) == {"a.test", "b.test"}


def test_node_fetches(vm, world):
    vm.allow("a.test", "b.test")
    assert vm.exec("node", "--no-warnings", "-e", NODE).out.splitlines() == GREETINGS


@pytest.mark.parametrize("prefix", ["", "passthrough "], ids=["opened", "spliced"])
def test_npm_installs_a_scoped_package(guest, world, tmp_path, prefix):
    """On the host: under emulation npm can take minutes."""
    packages.serve_npm(world)
    guest.allow(f"{prefix}a.test", f"{prefix}b.test")
    trusted = world.authority.certificate if prefix else guest.bundle
    variables = [f"NODE_EXTRA_CA_CERTS={trusted}", f"HOME={tmp_path}"]
    flags = ["--no-audit", "--no-fund", "--no-update-notifier", "--registry=https://a.test"]
    guest.run(*variables, "npm", "install", *flags, f"--prefix={tmp_path}", "@scope/greeting")
    assert (tmp_path / "node_modules/@scope/greeting/package.json").exists()
    assert [seen.target for seen in world.requests] == ["/@scope%2fgreeting", "/greeting.tgz"]


def test_apt_installs_nss_and_each_user_gets_a_store(workstation, world, tmp_path):
    listed = run("dpkg", "-L", "libnss3", "libnspr4").out.split()
    libraries = [path for path in listed if ".so" in path]
    packages.serve_deb(world, tmp_path, "nss", [*libraries, "/usr/bin/certutil"])
    workstation.sh("""
        echo 'deb [trusted=yes] https://a.test/debian/ /' >/etc/apt/sources.list
        apt-get -qq update && apt-get -qq install nss
    """)
    assert world.requests[-1].target == "/debian/package.deb"
    assert workstation.sh("stat -c %U /home/user/.pki/nssdb/cert9.db") == "user"


def test_chromium_follows_the_authorities(vm, guest, world, tmp_path):
    """The guest's own script, but on the host: under emulation Chromium would take minutes."""
    trusted = tmp_path / "trusted.pem"
    script = vm.sh('cat "$(command -v berth-trust)"').replace(OWN_TRUST, str(trusted))
    script = script.replace("/root /home/*", str(tmp_path)).partition("  set -- ")[0] + "fi"
    guest.allow("a.test")

    def browse(authorities):
        trusted.write_text(authorities)
        run("sh", "-c", script)
        browser = ["chromium-headless-shell", "--no-sandbox", "--disable-gpu", "--dump-dom"]
        return guest.run(f"HOME={tmp_path}", *browser, "https://a.test", check=False).out

    ours, other = guest.bundle.read_text(), world.authority.certificate.read_text()
    assert GREETINGS[0] in browse(other + ours)
    world.reset()
    assert GREETINGS[0] not in browse(other)
    assert world.requests == []


def test_a_java_from_a_tarball_connects_after_berth_trust(vm, guest, tmp_path):
    """The guest's own script, but on the host: under emulation Java would take minutes."""
    jdk = tmp_path / "jdk"
    home = Path(shutil.which("java")).resolve().parents[1]
    jdk.mkdir()
    # Debian's has links to packages that may be missing, and one to the host's own cacerts.
    run("cp", "-rL", *(home / part for part in ("bin", "conf", "lib")), jdk, check=False)
    (tmp_path / "Get.java").write_text(JAVA_CLIENT)
    guest.allow("a.test")
    client = [jdk / "bin/java", "-XX:TieredStopAtLevel=1", tmp_path / "Get.java", "https://a.test"]
    assert "PKIX" in guest.run(*client, check=False).err

    script = vm.sh('cat "$(command -v berth-trust)"').replace(OWN_TRUST, str(guest.bundle))
    run("sh", "-c", script, "berth-trust", jdk)
    assert guest.run(*client).out == GREETINGS[0]
