#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* The certificates of a project's authority. All are backdated, for guests whose clock is slow. */

struct x509_authority {
    const char *certificate;         /* PEM */
    ProtobufCBinaryData private_key; /* DER, of a P-256 key */
};

/* `number` tells a project's authorities apart. Wipe the arena afterwards. */
int x509_make_authority(const char *project_id, int number, struct arena *arena,
                        struct x509_authority *out, struct error *err);

/* Makes a DER certificate for a TLS server with one DNS name or IP address. `public_key` is a DER
 * SubjectPublicKeyInfo. */
int x509_issue(const struct x509_authority *authority, const char *name,
               ProtobufCBinaryData public_key, struct arena *arena, ProtobufCBinaryData *out,
               struct error *err);
