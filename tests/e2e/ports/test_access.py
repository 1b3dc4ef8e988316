"""Who may reach a port, and what the guest learns of them."""

import json

import pytest

from ports.visitor import WEB, WEB_ON_SIX

HEADER = "Berth-Port-Token"


def test_a_port_is_closed_until_it_is_made_public(stack, served, expose, site_of):
    site = site_of(served, WEB)
    assert "missing" in site.get("/", expect=403).json["message"]
    site.get("/", headers={HEADER: ""}, expect=403)
    assert stack.berth("port", "expose", served, WEB, "--public").out == site.url
    site.get("/")
    site_of(served, WEB_ON_SIX).get("/", expect=403)
    expose(public=False)
    site.get("/", expect=403)


def test_a_token_opens_one_port_until_that_is_closed(stack, served, expose, site_of):
    site, token = site_of(served, WEB), expose()["token"]
    assert expose()["token"] == token
    assert token not in stack.pg_dump().decode()
    site.get("/", headers={HEADER: token})
    other = expose(WEB_ON_SIX)["token"]
    assert "invalid" in site.get("/", headers={HEADER: other}, expect=403).json["message"]
    stack.http.with_key(token).get(f"{served.path}/processes", expect=(401, 404))
    listed = stack.berth("port", "ls", served, "--json").json
    assert [port["port"] for port in listed] == [WEB, WEB_ON_SIX]

    stack.berth("port", "close", served, WEB)
    site.get("/", headers={HEADER: token}, expect=403)
    assert expose()["token"] != token


def test_only_the_owners_key_opens_a_port(stack, served, site_of):
    site_of(served, WEB, stack.key).get("/")
    site_of(served, WEB, "e2b_" + "0" * 40).get("/", expect=403)
    stack.http.post("/v1/projects", {"name": "neighbour"})
    try:
        key = stack.http.post("/v1/keys", {"project": "neighbour"}).json["key"]
        refusal = site_of(served, WEB, key).get("/", expect=502)
        assert refusal.json["message"] == "The sandbox was not found"
    finally:
        stack.http.delete("/v1/projects/neighbour")


def test_no_key_or_token_reaches_the_guest(stack, served, expose, site_of):
    token = expose()["token"]
    headers = {
        HEADER: token,
        "X-API-Key": stack.key,
        "E2B-Traffic-Access-Token": token,
        "Cookie": f"theme=dark; berth_port_token={token}; lang=en",
        "Referer": f"https://example.test/?berth_port_token={token}",
        "X-Access-Token": "the application's own",
    }
    path = f"/page?a=1&berth_port_token={token}&b=2"
    seen = site_of(served, WEB, stack.key).get(path, headers=headers).json
    assert token not in json.dumps(seen)
    assert stack.key not in json.dumps(seen)
    assert seen["path"] == "/page?a=1&b=2"
    assert dict(seen["headers"])["Cookie"] == "theme=dark; lang=en"
    assert dict(seen["headers"])["X-Access-Token"] == "the application's own"


def test_a_browser_trades_the_token_for_a_cookie(stack, served, expose, site_of):
    site = site_of(served, WEB)
    url = stack.berth("port", "expose", served, WEB).out
    moved = site.get(url.removeprefix(site.url), headers={"Accept": "text/html"}, expect=303)
    assert moved.headers["Location"] == f"//{site.host}/"
    cookie, *attributes = moved.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "Secure"} <= set(attributes)
    site.get("/", headers={"Cookie": cookie})
    site.post("/", headers={"Cookie": cookie, "Origin": site.url})
    site.post("/", headers={"Cookie": cookie, "Origin": site_of("other", 80).url}, expect=403)
    for source in ("same-site", "cross-site"):
        embedded = {"Cookie": cookie, "Sec-Fetch-Site": source}
        site.get("/", headers=embedded, expect=403)
        site.get("/", headers=embedded | {"Sec-Fetch-Dest": "document"})


def test_the_api_and_a_guest_never_share_an_origin(stack, served, site, site_of):
    assert site_of(served, WEB, stack.key).get("/v1/sandboxes").json["path"] == "/v1/sandboxes"
    headers = {"E2b-Sandbox-Id": served.id, "E2b-Sandbox-Port": str(WEB)}
    assert "PORT-ID" in stack.http.get("/", headers=headers, expect=400).json["message"]


@pytest.mark.parametrize("port", [0, 65536, 49983, "http"])
def test_a_port_that_cannot_be_exposed_is_refused(stack, served, port):
    assert "port" in stack.http.put(f"{served.path}/ports/{port}", expect=400).error["message"]


def test_exposed_ports_are_limited(stack, served, expose):
    for port in range(1, 101):
        expose(port)
    assert "100" in stack.http.put(f"{served.path}/ports/101", expect=429).error["message"]
    assert expose(100, public=True)["public"]
