#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "lib/rpc/client.h"
#include "lib/rpc/server.h"
#include "probe.pb-c.h"
#include "tests/unit/eventually.h"

/* A ready server of probe.proto, on a socket that names it "probe", and a client of it. */
struct fixture {
    char folder[PATH_MAX];
    char target[PATH_MAX];
    struct rpc_server *server;
    struct rpc_stub stub;
    struct arena arena;

    /* What the handlers have seen. */
    atomic_int hanging;
    atomic_int sent;
    atomic_int received;
    atomic_int clean_ends;
    atomic_int cancellations;
    _Atomic int64_t deadline_ms;
};

extern const struct rpc_service probe_service;

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* Starts a server that is not ready yet. */
void fixture_start(struct fixture *fixture);
void fixture_stop(struct fixture *fixture);

int fixture_echo(struct fixture *fixture, const struct rpc_options *options, struct error *err);
