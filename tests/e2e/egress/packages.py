"""Just enough of a git server and of three package registries for their real clients."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from urllib.parse import urlsplit

from support import run


def serve_files(world, files):
    for path, content in files.items():
        world.routes[path] = lambda web, content=content: web.reply(content)


def serve_git(world, folder, login):
    """/repo.git, for those who send `login` by Basic auth. Returns the repository's folder."""
    run("git", "init", "--bare", "--initial-branch=main", folder / "repo.git")

    def backend(web):
        if web.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            web.reply(b"", 401, {"WWW-Authenticate": "Basic"})
            return
        url = urlsplit(web.path)
        variables = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "REQUEST_METHOD": web.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": web.headers["Content-Type"] or "",
        }
        output = run("/usr/bin/git", "http-backend", input=web.seen.body, env=variables).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        web.reply(body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))

    for path in ("info/refs", "git-upload-pack", "git-receive-pack"):
        world.routes[f"/repo.git/{path}"] = backend
    return folder / "repo.git"


def serve_wheel(world):
    """The Python package `greeting`, under /simple, with its file on b.test."""
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeting.py", "print('from pip')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"greeting-1.dist-info/{name}", text)
    path = "/greeting-1-py3-none-any.whl"
    page = f'<!DOCTYPE html><a href="https://b.test{path}">wheel</a>'.encode()
    html = {"Content-Type": "text/html"}
    world.routes["/simple/greeting/"] = lambda web: web.reply(page, headers=html)
    serve_files(world, {path: wheel.getvalue()})


def serve_npm(world):
    """The package @scope/greeting, with its file on b.test."""
    manifest = {"name": "@scope/greeting", "version": "1.0.0"}
    tarball = io.BytesIO()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(content := json.dumps(manifest).encode())
        archive.addfile(entry, io.BytesIO(content))
    version = manifest | {"dist": {"tarball": "https://b.test/greeting.tgz"}}
    listing = manifest | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    files = {
        "/@scope%2fgreeting": json.dumps(listing).encode(),
        "/greeting.tgz": tarball.getvalue(),
    }
    serve_files(world, files)


def serve_deb(world, folder, name, paths):
    """A flat apt repository at /debian, whose one package holds these files of the host's."""
    tree = folder / name
    (tree / "DEBIAN").mkdir(parents=True)
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    (tree / "DEBIAN/control").write_text(control)
    run("cp", "--parents", "--dereference", *paths, tree)
    run("dpkg-deb", "-Znone", "--build", tree, folder / "package.deb")
    deb = (folder / "package.deb").read_bytes()
    index = f"Filename: package.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    packages = (control + index).encode()
    release = f"SHA256:\n {hashlib.sha256(packages).hexdigest()} {len(packages)} Packages\n"
    files = {"package.deb": deb, "Packages": packages, "Release": release.encode()}
    serve_files(world, {f"/debian/{path}": content for path, content in files.items()})
    for path in ("InRelease", "Release.gpg"):
        world.routes[f"/debian/{path}"] = lambda web: web.reply(b"", 404)
