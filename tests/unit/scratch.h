#pragma once

#include <stdlib.h>
#include <unistd.h>

#include "lib/sys/file.h"
#include "tests/unit/unit.h"

/* For a test that runs in a new, empty working directory. Its state is that folder's path. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

static inline int scratch_enter(void **state)
{
    *state = strdup("/tmp/berth-test-XXXXXX");
    return *state && mkdtemp(*state) ? chdir(*state) : -1;
}

static inline int scratch_leave(void **state)
{
    struct error err;
    int result = chdir("/") < 0 ? -1 : file_remove_tree(*state, &err);
    free(*state);
    return result;
}

static inline void scratch_write(const char *path, const char *text)
{
    struct error err;
    assert_ok(file_replace(path, text, strlen(text), 0644, false, &err), err);
}
