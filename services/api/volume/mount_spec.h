#pragma once

#include "services/api/volume/drive.h"

/* Mounts as users write them: "NAME:/path", with ":ro" or ":rw" after it. */

struct mount_specs {
    struct mount_spec {
        char *name;
        char *path; /* absolute, with single slashes and none at its end */
        bool read_only;
    } items[DRIVES_MAX]; /* by path, so that a folder comes before what is mounted inside it */
    char **texts;        /* each in its one plain form, which has no ":rw" */
    size_t count;
};

/* What `out` points at is in `arena`. */
int mount_specs_parse(char *const *texts, size_t count, struct arena *arena,
                      struct mount_specs *out, struct error *err);

/* Takes a text in the plain form. */
bool mount_spec_writes(const char *text);
