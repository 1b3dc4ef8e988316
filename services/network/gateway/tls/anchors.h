#pragma once

#include <openssl/x509_vfy.h>
#include <stddef.h>

#include "lib/error/error.h"

/* The authorities that servers are checked against, as wire.h lays them out. Parsing them all would
 * cost each gateway megabytes, so one is parsed only when a chain names it. */
struct anchors {
    const unsigned char *data;
    size_t size;
};

/* Maps the file for good, and closes it. */
int anchors_map(int fd, struct anchors *out, struct error *err);

/* Borrows `anchors` for good. */
int anchors_attach(struct anchors *anchors, X509_STORE *store, struct error *err);
