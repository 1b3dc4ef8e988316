"""Help, mistakes, and finding the API."""

import re
import socket
import ssl

import pytest

from cli.relay import Relay
from support import run


def listed_commands(help_text):
    section = re.search(r"^Commands:\n((?:  .*\n)+)", help_text + "\n", re.MULTILINE)
    return [line.split()[0] for line in section[1].splitlines()] if section else []


def test_every_command_has_help(stack):
    pending, seen = [[]], set()
    while pending:
        words = pending.pop()
        text = stack.berth(*words, "--help").out
        assert text.startswith(" ".join(["Usage: berth", *words]))
        assert text == stack.berth("help", *words).out
        seen.add(" ".join(words))
        pending += [[*words, name] for name in listed_commands(text)]
    assert {"run", "exec", "cp", "checkpoint ls", "key create", "project set"} <= seen


def test_version(stack):
    assert re.fullmatch(r"berth \d+\.\d+\.\d+", stack.berth("--version").out)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("craete", 2, "did you mean 'berth create'?"),
        ("key lss", 2, "did you mean 'berth key ls'?"),
        ("ls --nope", 2, "unknown option --nope"),
        ("show", 2, "too few arguments"),
        ("show a b", 2, 'unexpected argument "b"'),
        ("show absent", 1, "absent"),
        ("create --memory lots", 1, '"lots"'),
        ("create --cpus 0", 1, "cpus"),
        ("create --env NAME", 1, "KEY=VALUE"),
        ("create --template absent", 1, "absent"),
        ("ls --state sleepy", 1, '"running"'),
        ("cp a b", 1, "ID:/path"),
        ("logs absent first", 1, '"first"'),
        ("run", 125, "no command"),
        ("run --timeout soon -- true", 125, '"soon"'),
        ("run --template absent -- true", 125, "absent"),
        ("exec absent -- true", 125, "absent"),
    ],
)
def test_a_mistake_is_named(stack, words, code, message):
    result = stack.berth(*words.split(), check=False)
    assert (result.code, result.out) == (code, "")
    assert message in result.err


def test_an_unreachable_api_says_what_to_do(stack):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = {"BERTH_URL": url, "BERTH_RETRY_TIME": "100ms"}
        listed = stack.berth("ls", env=env, check=False)
        ran = stack.berth("run", "true", env=env, check=False)
    assert (listed.code, ran.code) == (1, 125)
    assert url in listed.err
    assert "berth up" in listed.err


@pytest.mark.parametrize("key", [None, "wrong", "two\r\nlines: 1"])
def test_a_missing_or_wrong_key_says_what_to_do(stack, tmp_path, key):
    env = {"BERTH_HOME": tmp_path, "BERTH_URL": stack.url, "BERTH_API_KEY": key}
    result = stack.berth("ls", env=env, check=False)
    assert result.code == 1
    assert "BERTH_API_KEY" in result.err


def test_the_key_file_may_be_outside_the_home(stack, tmp_path):
    env = {"BERTH_HOME": tmp_path, "BERTH_URL": stack.url, "BERTH_API_KEY": None}
    stack.berth("ls", env=env | {"BERTH_ADMIN_KEY_FILE": stack.home / "admin.key"})


def test_a_proxy_does_not_catch_loopback(stack):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = dict.fromkeys(("http_proxy", "HTTP_PROXY", "ALL_PROXY"), proxy)
        assert "base" in stack.berth("template", "ls", env=env).out


def test_https_checks_the_certificate(stack, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "-x509 -newkey ed25519 -nodes -subj /CN=api -addext subjectAltName=IP:127.0.0.1"
    run("openssl", "req", *options.split(), "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Relay(stack.url, tls=tls) as relay:
        refused = stack.berth("template", "ls", env={"BERTH_URL": relay.url}, check=False)
        env = {"BERTH_URL": relay.url, "BERTH_CA_FILE": certificate}
        assert "base" in stack.berth("template", "ls", env=env).out
    assert refused.code == 1
    assert "BERTH_CA_FILE" in refused.err


def test_start_up_loads_no_large_library(stack):
    loaded = stack.berth(env={"LD_TRACE_LOADED_OBJECTS": "1"}).out
    assert "libjansson" in loaded
    assert not re.search("libcurl|libarchive|libgrpc", loaded)


def test_output_that_cannot_be_written_is_a_failure(stack):
    with open("/dev/full", "wb") as full:
        listing = stack.spawn("template", "ls", stdout=full)
    assert b"No space left" in listing.communicate(timeout=120)[1]
    assert listing.returncode == 1


def test_the_manual_and_completion_cover_every_command_and_option(stack):
    manual = stack.berth("manual").out.replace("\\-", "-").replace("\\&", "")
    script = stack.berth("completion", "bash").out

    def complete(*words):
        driver = 'COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _berth; echo "${COMPREPLY[@]}"'
        return run("bash", "-c", f"{script}\n{driver}", "-", "berth", *words).out.split()

    pending = [[]]
    while pending:
        words = pending.pop()
        text = stack.berth(*words, "--help").out
        options = set(re.findall(r"^ {2}(?:-\w,| {3}) (--[\w-]+)", text, re.MULTILINE))
        assert complete(*words, "") == listed_commands(text)
        assert set(complete(*words, "--")) == options | {"--help"}
        if words:
            heading = " ".join([".SS berth", *words])
            section = re.search(rf"^{heading}\b.*?^\.S[SH]", manual, re.MULTILINE | re.DOTALL)[0]
            assert all(option in section for option in options - {"--help"}), words
        pending += [[*words, name] for name in listed_commands(text)]

    assert complete("--json", "project", "list", "--o") == ["--org"]
    assert complete("project", "set", "--org", "") == complete("run", "--", "--") == []
