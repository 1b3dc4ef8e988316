#pragma once

#include "services/api/e2b/call.h"
#include "services/api/e2b/fields.h"

/* The routes of E2B's control plane. */
struct e2b_route {
    const char *method;
    const char *path; /* a star stands for one part */
    unsigned status;  /* the generated clients take no other for success */
    int (*serve)(struct e2b_call *call, struct error *err);
    const struct e2b_field *fields; /* of its body; NULL if there are none */
    enum {
        E2B_BY_KEY,
        E2B_BY_TOKEN, /* which the native calls check */
        E2B_BY_LINK,  /* which `begin` checks */
    } entry;

    /* For a body that is a stream of bytes. `serve` follows its end. */
    int (*begin)(struct e2b_call *call, struct error *err);
    int (*receive)(struct e2b_call *call, const void *data, size_t size, struct error *err);
};

/* Each ends with {0}. */
extern const struct e2b_route e2b_create_routes[];
extern const struct e2b_route e2b_sandbox_routes[];
extern const struct e2b_route e2b_listing_routes[];
extern const struct e2b_route e2b_snapshot_routes[];
extern const struct e2b_route e2b_secret_routes[];
extern const struct e2b_route e2b_template_routes[];
extern const struct e2b_route e2b_build_routes[];
extern const struct e2b_route e2b_archive_routes[];
extern const struct e2b_route e2b_volume_routes[];

#define E2B_FIELDS(...) ((const struct e2b_field[]){__VA_ARGS__, {0}})
