#pragma once

#include "lib/config/config.h"
#include "tests/unit/scratch.h"

/* As scratch_test(), in a folder that is also the node's. */
#define node_test(test) cmocka_unit_test_setup_teardown(test, node_enter, scratch_leave)

static inline int node_enter(void **state)
{
    struct error err;
    if (scratch_enter(state) < 0 || setenv("BERTH_HOME", *state, 1) < 0 ||
        setenv("BERTH_NODE_DIR", *state, 1) < 0 || config_load(&err) < 0)
        return -1;
    return file_make_folders("vm", 0700, &err);
}
