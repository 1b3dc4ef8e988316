#pragma once

#include "services/credential/credential.h"
#include "services/credential/secret/stored.h"

/* A composed secret's value is text in which each "${secret:NAME}" stands for the value of an
 * unbound secret. No other kind can be named, so a secret with hosts of its own goes nowhere else.
 */

/* Checks the form of the references, but not that their secrets exist. */
int compose_check(ProtobufCBinaryData value, struct error *err);

/* As spec_render(), for a composed secret of `sandbox`. Only the values that were filled in are
 * masked. ERROR_NOT_FOUND if one is missing. Wipe the arena afterwards. */
int compose_render(struct credential *credential, const struct stored_secret *secret,
                   ProtobufCBinaryData value, struct arena *arena, Berth__V1__Injection *out,
                   struct error *err);
