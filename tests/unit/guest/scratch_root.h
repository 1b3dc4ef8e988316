#pragma once

#include <stdlib.h>
#include <string.h>

#include "lib/sys/file.h"

/* A cmocka fixture whose state is the path of an empty folder, to stand for a guest's root. */

static inline int make_root(void **state)
{
    char *root = strdup("/tmp/berth-guest-test-XXXXXX");
    *state = root;
    return root && mkdtemp(root) ? 0 : -1;
}

static inline int remove_root(void **state)
{
    struct error err;
    int result = file_remove_tree(*state, &err);
    free(*state);
    return result;
}

#define ROOT_TEST(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)
