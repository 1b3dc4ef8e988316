#include <netinet/in.h>
#include <stdio.h>

#include "cli/cert/authority.h"
#include "lib/rpc/client.h"
#include "lib/rpc/health.h"
#include "lib/rpc/identity.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "tests/unit/scratch.h"

#define DAY_S 86400
#define TIMEOUT_MS 60000

static void issue(const char *authority, const char *role, const char *name, int64_t valid_s)
{
    struct error err;
    struct certificate_order order = {.valid_s = valid_s, .out = "tls"};
    assert_ok(role_make_identity(role, name, &order.identity, &err), err);
    assert_ok(authority_issue(authority, &order, &err), err);
}

static void choose_address(char *out, size_t size)
{
    struct sockaddr_in bound = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(bound);
    AUTO(drop_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&bound, length), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&bound, &length), 0);
    text_format(out, size, "127.0.0.1:%d", ntohs(bound.sin_port));
}

static int ask(const char *address, const char *role, const char *node, struct error *err)
{
    struct rpc_channel *channel;
    if (rpc_channel_new_to(address, role, node, &channel, err) < 0)
        return -1;
    int result = rpc_health_ask(channel, TIMEOUT_MS, err);
    rpc_channel_free(channel);
    return result;
}

static void a_name_gives_a_role_and_a_holder(void **state)
{
    struct error err;
    struct rpc_identity read;
    assert_int_equal(role_read_host("a.vm.network.berth.internal", &read, &err), 1);
    assert_string_equal(read.role, "network");
    assert_string_equal(read.name, "a.vm");
    assert_int_equal(role_read_host("api.berth.internal.example", &read, &err), 0);
    assert_int_equal(role_read_host("apiberth.internal", &read, &err), 0);
    assert_fails(role_read_host("*.vm.berth.internal", &read, &err), err, ERROR_INVALID, "letters");
    assert_fails(role_read_host("x.api.berth.internal", &read, &err), err, ERROR_INVALID,
                 "no name");
}

/* A process has one identity for good, so this runs before the test that gives it one. */
static void files_that_do_not_make_an_identity_are_named(void **state)
{
    struct error err;
    assert_fails(ask("127.0.0.1:1", "vm", NULL, &err), err, ERROR_INVALID, "set BERTH_TLS_DIR");
    assert_int_equal(setenv("BERTH_TLS_DIR", "tls", 1), 0);
    assert_fails(rpc_identity_load("vm", &err), err, ERROR_INTERNAL, "BERTH_TLS_DIR: ");

    assert_ok(authority_create("ca", DAY_S, &err), err);
    assert_ok(authority_create("other", DAY_S, &err), err);
    issue("ca", "volume", "n1", DAY_S);
    assert_fails(rpc_identity_load("vm", &err), err, ERROR_INVALID, "role volume, not vm");
    issue("ca", "vm", "n1", -60);
    assert_fails(rpc_identity_load("vm", &err), err, ERROR_INVALID, "has expired");
    issue("ca", "vm", "n1", DAY_S);
    assert_int_equal(rename("other/ca.crt", "tls/ca.crt"), 0);
    assert_fails(rpc_identity_load("vm", &err), err, ERROR_INVALID, "does not verify");
    scratch_write("tls/tls.key", "no key");
    assert_fails(rpc_identity_load("vm", &err), err, ERROR_INVALID, "tls.key holds no");
    assert_null(rpc_own_identity());
}

static void a_client_accepts_only_the_role_and_node_that_it_meant(void **state)
{
    struct error err;
    char socket_target[PATH_MAX], address[32];
    assert_ok(authority_create("ca", DAY_S, &err), err);
    issue("ca", "vm", "n1", DAY_S);
    assert_ok(rpc_identity_load("vm", &err), err);
    assert_string_equal(rpc_own_identity()->name, "n1");

    struct rpc_server *server;
    choose_address(address, sizeof(address));
    text_format(socket_target, sizeof(socket_target), "unix://%s/grpc.sock", (char *)*state);
    assert_ok(rpc_server_new(socket_target, NULL, &server, &err), err);
    assert_ok(rpc_server_listen(server, address, &err), err);
    assert_ok(rpc_server_start(server, &err), err);
    rpc_server_set_ready(server, true);

    assert_ok(ask(socket_target, "vm", "n2", &err), err);
    assert_ok(ask(address, "vm", "n1", &err), err);
    assert_ok(ask(address, "vm", NULL, &err), err);
    assert_fails(ask(address, "vm", "n2", &err), err, ERROR_UNAVAILABLE, "n2.vm.berth.internal");
    assert_fails(ask(address, "volume", "n1", &err), err, ERROR_UNAVAILABLE, "n1.volume.berth");
    assert_fails(ask("127.0.0.1", "vm", NULL, &err), err, ERROR_INVALID, "HOST:PORT");
    assert_fails(ask("http://x:1", "vm", NULL, &err), err, ERROR_INVALID, "HOST:PORT");
    rpc_server_free(server, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_gives_a_role_and_a_holder),
        scratch_test(files_that_do_not_make_an_identity_are_named),
        scratch_test(a_client_accepts_only_the_role_and_node_that_it_meant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
