"""Templates from the SDK's builder, in real builders. One build serves most of the tests."""

import pytest

AWKWARD = "a \"b\" \\ <<END\nEND # 'c'"


@pytest.fixture(scope="session")
def context(tmp_path_factory):
    folder = tmp_path_factory.mktemp("context")
    (folder / "app/lib").mkdir(parents=True)
    (folder / "app/lib/it's here.txt").write_text("nested")
    (folder / "app/.hidden").write_text("hidden")
    (folder / "app/link").symlink_to("lib")
    return folder


def recipe(e2b, context):
    return (
        e2b.Template(file_context_path=context)
        .from_base_image()
        .copy("app", "app", user="user")
        .set_envs({"AWKWARD": AWKWARD, "PATH": "/opt/x:$PATH"})
        .run_cmd('echo "$(whoami) $PWD ${PATH%%:*}" > built\necho step-output')
    )


@pytest.fixture(scope="session")
def built(e2b, context):
    """The second SDK to get here finds that nothing has changed, or at least the cache."""
    logs = []
    template = recipe(e2b, context).set_start_cmd(
        "echo started > /tmp/up", e2b.wait_for_file("/tmp/up")
    )
    info = e2b.Template.build(
        template, "tool:v1", cpu_count=1, memory_mb=512, on_build_logs=logs.append
    )
    return info, "\n".join(entry.message for entry in logs)


def test_a_sandbox_has_what_the_steps_made(create, built):
    info, logs = built
    assert (info.template_id, info.tags) == ("tool", ["v1"])
    assert "step-output" in logs or "Nothing has changed" in logs
    box = create("tool:v1")
    script = (
        "cat built app/link/* app/.hidden /tmp/up; stat -c %U:%G app app/lib; readlink app/link"
    )
    assert box.commands.run(script).stdout.splitlines() == [
        "user /home/user /opt/x",
        "nestedhiddenstarted",
        "user:user",
        "user:user",
        "lib",
    ]
    assert box.commands.run('printf %s "$AWKWARD"').stdout == AWKWARD
    assert "e2b" not in box.commands.run("ls -A /").stdout
    assert box.commands.run("pwd", user="root").stdout == "/root\n"


def test_tags(e2b, create, built):
    assert e2b.Template.exists("tool")
    assert not e2b.Template.exists("tool:stable")
    with pytest.raises(e2b.SandboxException, match="404"):
        create("tool")

    assigned = e2b.Template.assign_tags("tool:v1", ["default", "tool:Stable"])
    assert (assigned.build_id, assigned.tags) == (built[0].build_id, ["default", "stable"])
    tags = {each.tag: each.build_id for each in e2b.Template.get_tags("tool")}
    assert tags == dict.fromkeys(("default", "stable", "v1"), built[0].build_id)
    assert create("tool").get_info().template_id == "tool"
    if hasattr(e2b.Template, "list_builds"):
        assert "tool" in [each.template_id for each in e2b.Template.list().next_items()]
        assert e2b.Template.get_info("tool").default_build.memory_mb == 512
        latest = e2b.Template.list_builds("tool").next_items()[0]
        assert (latest.status, latest.tags) == ("ready", ["default", "stable", "v1"])

    e2b.Template.remove_tags("tool", ["default", "stable"])
    assert [each.tag for each in e2b.Template.get_tags("tool")] == ["v1"]
    for target, tag in (("tool:v1", "tool:"), ("tool:absent", "x"), ("base", "x")):
        with pytest.raises(e2b.TemplateException):
            e2b.Template.assign_tags(target, tag)


@pytest.mark.newest_sdk
def test_a_failed_step_is_named_and_moves_no_tag(e2b, context, built, run_async):
    template = recipe(e2b, context).run_cmd("echo why; exit 3")
    with pytest.raises(
        e2b.BuildException, match=r"failed to run command 'echo why; exit 3': exit status 3"
    ):
        run_async(e2b.AsyncTemplate.build(template, "tool:v1", cpu_count=1, memory_mb=512))
    assert e2b.Template.get_tags("tool")[0].build_id == built[0].build_id
    assert e2b.Template.delete("tool") is True
    assert e2b.Template.delete("tool") is False


def test_what_cannot_be_built_is_refused_at_once(e2b):
    start = e2b.Template
    for template, cause in (
        (start().from_image("a.test/app", username="u", password="p"), "fromImageRegistry"),
        (start().from_template("absent"), "absent"),
        (start().from_image("app\nRUN x"), "reference"),
        (start().from_base_image().set_user("a\nRUN x"), r"step 1 \(USER\)"),
        (start().from_base_image().set_envs({"A B": "c"}), r"step 1 \(ENV\)"),
    ):
        with pytest.raises(e2b.BuildException, match=cause):
            e2b.Template.build(template, "refused")
    assert not e2b.Template.exists("refused")


def test_an_upload_link_works_once(stack):
    keyless = stack.http.with_key(None)
    path = f"/templates/any/files/{'0' * 64}"
    offer = keyless.get(path, headers={"X-API-Key": stack.key}).json
    link = offer["url"].removeprefix(stack.url)
    keyless.put(link, data=b"private" * 100_000)
    keyless.put(link, data=b"other", expect=403)
    keyless.get(path, expect=401)
    assert keyless.get(path, headers={"X-API-Key": stack.key}).json["present"]
    assert b"private".hex().encode() not in stack.pg_dump()
