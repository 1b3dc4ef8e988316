#pragma once

#include <limits.h>
#include <stdbool.h>

#include "lib/error/error.h"

enum store_signature {
    STORE_SIGNATURE_AUTO,
    STORE_SIGNATURE_V2,
    STORE_SIGNATURE_V4,
};

/* Where a store is. docs/storage.md has the syntax. */
struct store_url {
    char folder[PATH_MAX]; /* empty for S3, which uses the rest */

    char host[256]; /* with its port, if it has one */
    char bucket[64];
    char prefix[256]; /* empty, or ending in a slash */
    char region[64];
    bool tls;
    char ca_file[PATH_MAX];
    enum store_signature signature;

    char access_key[256];
    char secret_key[256];
    char session_token[8192];
};

/* What the URL leaves out comes from the AWS_* settings. No error quotes any of the text, since a
 * mistake in it may have moved the secret anywhere. */
int store_url_parse(const char *text, struct store_url *out, struct error *err);
