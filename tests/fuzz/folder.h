#pragma once

#include <unistd.h>

#include "lib/sys/file.h"
#include "tests/fuzz/target.h"

/* For a target that needs files: a folder of its own, which goes when the run ends well. */

static char folder_path[] = "/tmp/berth-fuzz-XXXXXX";

static inline void folder_remove(void)
{
    struct error ignored;
    (void)file_remove_tree(folder_path, &ignored);
}

/* The path of the folder, or of `name` in it. The working directory is libFuzzer's. */
static inline const char *folder_file(const char *name, char out[PATH_MAX])
{
    static bool made;
    struct error err;
    REQUIRE(made || (mkdtemp(folder_path) && atexit(folder_remove) == 0));
    made = true;
    REQUIRE(file_path(out, &err, "%s/%s", folder_path, name) == 0);
    return out;
}
