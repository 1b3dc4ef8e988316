#pragma once

#include <jansson.h>

#include "berth/v1/common.pb-c.h"
#include "lib/text/buffer.h"

/* The steps of E2B's template builder, as a Dockerfile.
 *
 * E2B's steps differ from Docker's of the same names: they run in a login shell, as "user" and in
 * its home, USER makes its account, and COPY keeps links and folders as they are. So most become a
 * RUN of a small script, to which the user's text is an argument. The context has each COPY's
 * archive under its hash. */

/* The ARG by which a value gets a line break. The build must set it to one. */
#define E2B_NEWLINE_ARG "e2b_newline"

struct e2b_dockerfile {
    struct buffer text;
    json_t *lines;  /* for each line, {"step", "failure"}: what to tell the SDK if it fails */
    json_t *hashes; /* an object with a key for each archive */
    bool at_home;   /* no working directory was set */
    bool no_cache;
};

struct e2b_parent {
    const char *name;
    const Berth__V1__CommandDefaults *defaults; /* NULL for an image */
};

/* `steps` is a list whose fields have been checked. Fills a zeroed `out`, to be freed in any case.
 */
int e2b_dockerfile_write(struct e2b_parent parent, const json_t *steps, struct e2b_dockerfile *out,
                         struct error *err);

/* Suits AUTO. */
void e2b_dockerfile_free(struct e2b_dockerfile *dockerfile);

/* True for 64 digits of lower-case hex. */
bool e2b_is_files_hash(const char *text);
