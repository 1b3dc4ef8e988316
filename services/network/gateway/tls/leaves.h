#pragma once

#include <protobuf-c/protobuf-c.h>

#include "services/network/gateway/gateway.h"

/* The certificates that the gateway shows to its guest, one for each name, signed by the project's
 * authority. While the vault is down, the last one for a name goes on being used. */

int leaves_start(struct gateway *gateway, struct error *err);

/* Returns 1 and sets `*out` to DER that is valid until the next call here; or 0, and `waiter` is
 * woken when it is worth asking again; or -1 if there is none to be had. */
int leaves_find(struct leaves *leaves, const char *name, struct waiter *waiter,
                ProtobufCBinaryData *out);

/* For new rules, which may follow a change of authority: takes every leaf for outdated, and asks
 * ahead for those of the names that the rules spell out. */
void leaves_renew(struct leaves *leaves);
