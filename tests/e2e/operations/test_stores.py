"""TLS to PostgreSQL, Redis and S3."""

import pytest

from support import wait_until


def test_a_host_runs_on_stores_that_speak_only_tls(stack, stores, minio, sandbox):
    before = minio.objects()
    sandbox.sh("echo kept > /dev/shm/note")
    stack.berth("suspend", sandbox.id)
    assert minio.objects().keys() - before.keys()
    assert sandbox.sh("cat /dev/shm/note") == "kept"

    users = "SELECT DISTINCT application_name FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
    encrypted = set(stores.sql(f"{users} WHERE ssl").split())
    assert encrypted == {"berth_api", "berth_template", "berth_credential"}
    wait_until(lambda: stores.redis("KEYS", "berth:*"), "the api to write to Redis")


def test_the_api_comes_back_to_a_redis_that_restarts(stack, stores, monitors):
    failures = monitors["api"].value("berth_redis_failures_total")
    stores.stop_redis()
    wait_until(lambda: monitors["api"].value("berth_redis_failures_total") > failures)
    stores.start_redis()
    wait_until(lambda: stores.redis("KEYS", "berth:*"), "the api to write to Redis again")


@pytest.mark.parametrize(
    ("host", "query", "reason"),
    [
        ("127.0.0.1", "sslrootcert={other}", "certificate verify failed"),
        ("127.0.0.1", "sslmode=verify-full", "certificate verify failed"),
        ("localhost", "sslrootcert={ours}&hostaddr=127.0.0.1", "does not match host name"),
    ],
)
def test_a_database_that_cannot_be_verified_is_not_used(programs, stores, host, query, reason):
    query = query.format(ours=stores.ca, other=stores.other_ca)
    url = stores.database_url("postgres", host=host, query=query)
    monitor = programs.start("template", BERTH_DATABASE_URL=url)
    programs.wait_logged("template", reason)
    assert monitor.probe("/readyz") == 503


def test_a_redis_that_cannot_be_verified_is_not_used(programs, stores):
    programs.start("template")
    programs.start("credential")
    for url, reason in (
        (stores.redis_url(ca=stores.other_ca), "certificate"),
        (stores.redis_url(host="localhost"), "hostname mismatch"),
    ):
        programs.start("api", BERTH_REDIS_URL=url)
        programs.wait_logged("api", "Redis cannot be reached by TLS: ")
        assert reason in programs.log("api")
        assert "pass word" not in programs.log("api")
        programs.stop("api")


def test_an_s3_server_that_cannot_be_verified_is_not_used(programs, stores, minio):
    url = minio.store_url("unverified", ca=stores.other_ca)
    monitor = programs.start("volume", BERTH_STORE_URL=url, BERTH_STORE_TIMEOUT="1s")
    programs.wait_logged("volume", "certificate")
    assert monitor.probe("/readyz") == 503
