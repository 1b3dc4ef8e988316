#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/db/db.h"

struct keyring;

/* Secrets as rows of the database. A `db` below may be a transaction. */

/* The most secrets that one sandbox may be granted. */
#define STORED_GRANTS_MAX 64

struct stored_secret {
    Berth__V1__Owner owner;
    Berth__V1__Secret *description;
    const char *bucket_id; /* of its rate */

    /* Where its sealed value is. */
    const struct db_rows *rows;
    int row;
};

struct stored_list {
    struct stored_secret *items;
    size_t count;
    /* If any was found: how many changes had been made by then, to anyone's secrets. */
    int64_t changes;
};

/* An owner's own secrets: the one called `name`, or all if that is NULL. */
int stored_find(struct db *db, const Berth__V1__Owner *owner, const char *name, struct arena *arena,
                struct stored_list *out, struct error *err);

/* For each of the names, the nearest secret that a sandbox has, if any; in order of name. */
int stored_find_nearest(struct db *db, const Berth__V1__Owner *sandbox, char *const *names,
                        size_t count, struct arena *arena, struct stored_list *out,
                        struct error *err);

/* Decrypts the value. The seal covers the owner and the description, so that nobody who can only
 * write to the database can send it to another host. Wipe the arena afterwards. */
int stored_open(struct keyring *keyring, const struct stored_secret *secret, struct arena *arena,
                ProtobufCBinaryData *out, struct error *err);

/* Adds a secret under a new data key. It uses the first three members of `secret`. */
int stored_insert(struct keyring *keyring, struct db *transaction,
                  const struct stored_secret *secret, ProtobufCBinaryData value, struct error *err);

/* Deletes the secret that was found, and its data key. */
int stored_delete(struct db *db, const struct stored_secret *secret, struct error *err);
