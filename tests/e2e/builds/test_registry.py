"""Builds that pull from real registries."""

import pytest

from builds.registries import BASIC, IMAGES, NAME, PASSWORD, TOKENED
from templates.builds import build
from templates.images import digest, index

pytestmark = pytest.mark.timeout(1800)

TOKEN = "the-real-token-0123456789"


def test_a_private_image_is_pulled_by_its_digest_with_a_login(stack, sandboxes):
    image = ["--image", f"{TOKENED}/{NAME}@{digest(index(*IMAGES))}"]
    refused = build(stack, "pulled", *image, check=False)
    assert refused.code == 1
    assert "invalid username/password" in refused.err

    version = build(stack, "pulled", *image, "--secret", "login").out
    sandbox = sandboxes.create("--template", "pulled")
    assert sandbox.exec("/busybox", "cat", "/platform").out == "amd64"
    assert build(stack, "pulled", *image, "--secret", "login").out == version


FETCHING = f"""\
FROM {BASIC}/{NAME}:1 AS pulled
FROM base
COPY --from=pulled /platform /
RUN <<END
set -e
curl -fsS -H "Authorization: Bearer $TOKEN" -D /headers https://a.test/echo -o /reflected
env > /variables
if curl -fsS https://b.test/; then exit 1; fi
rm -r /usr/share/git-core
truncate -s 0 /usr/bin/make
fallocate -l 1M /made
python3 -c 'import os; os.setxattr("/made", "user.note", b"kept")'
END
"""


def test_steps_on_base_have_the_builds_policy_and_never_see_a_secret(
    stack, world, sandboxes, tmp_path
):
    bearer = ["--host", "a.test", "--header", "Authorization: Bearer {}", "--env", "TOKEN"]
    stack.berth("secret", "set", "token", *bearer, input=TOKEN)
    rules = ["--allow", BASIC, "--allow", "a.test", "--secret", "login", "--secret", "token"]
    (tmp_path / "Dockerfile").write_text(FETCHING)
    log = build(stack, "fetched", tmp_path, *rules).err
    sent = [each.headers["Authorization"] for each in world.requests if each.target == "/echo"]
    assert sent == [f"Bearer {TOKEN}"]

    sandbox = sandboxes.create("--template", "fetched")
    gathered = sandbox.sh("cat /headers /reflected /variables")
    assert "x-echo: bearer " in gathered.lower() and "TOKEN=berth-placeholder-token" in gathered
    assert not any(secret in text for secret in (TOKEN, PASSWORD) for text in (gathered, log))
    assert "berth-" not in str(stack.http.get("/v1/templates/fetched").json["defaults"])
    assert sandbox.sh("curl -fsS https://a.test/", check=False) == ""

    assert sandbox.sh("cat /platform /usr/bin/make; test ! -e /usr/share/git-core") == "amd64"
    note = 'import os; print(os.getxattr("/made", "user.note").decode())'
    assert sandbox.exec("python3", "-c", note).out == "kept"
    assert sandbox.sh("dmesg | grep -c 'EXT4-fs error' || true") == "0"
