#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/crypto/crypto.h"
#include "lib/error/error.h"
#include "lib/text/id.h"

struct api;

/* Tokens that stand in for an API key on one sandbox or volume, until they are revoked.
 *
 * A token is "berth1", its kind, the object's id, '_' and a MAC under a key that derives from the
 * project's data key. So it names its object, any replica can make it again, and the database
 * holds nothing of it. The MAC also covers the object's `token_round`, which revoking raises. */

#define TOKEN_SIZE 128

enum token_kind {
    TOKEN_SANDBOX = 's', /* commands, files and ports */
    TOKEN_TRAFFIC = 't', /* ports alone; no credential for gRPC */
    TOKEN_VOLUME = 'v',  /* a volume's files */
};

int token_make(const struct api *api, enum token_kind kind, const char *project_id, const char *id,
               int64_t round, char out[TOKEN_SIZE], struct error *err);

/* The round that the sandbox's tokens are in, or for TOKEN_VOLUME the volume's. */
int token_find_round(const struct api *api, enum token_kind kind, const char *id, int64_t *out,
                     struct error *err);

/* Another key of the same origin, for what the api itself keeps sealed. */
int token_derive_key(const struct api *api, const char *project_id, const char *purpose,
                     uint8_t out[CRYPTO_KEY_SIZE], struct error *err);

/* Reads what a token claims to be for, which proves nothing. Returns false if it is no token. */
bool token_parse(const char *token, enum token_kind *out_kind, char out_id[ID_SIZE]);

/* Takes a time that does not depend on where they differ. `given` may be NULL. */
bool token_equal(const char *given, const char *right);

/* Checks a token, and finds whose its object is. ERROR_UNAUTHENTICATED if it is wrong or malformed,
 * and ERROR_NOT_FOUND if the object is gone. */
int token_verify(const struct api *api, const char *token, char out_org_id[ID_SIZE],
                 char out_project_id[ID_SIZE], struct error *err);
