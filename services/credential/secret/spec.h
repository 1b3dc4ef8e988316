#pragma once

#include <stdbool.h>

#include "berth/v1/credential.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* What a secret's description means: where it goes, and in what form. No error quotes a value. */

#define SPEC_VALUE_MAX 8192

bool spec_name_is_valid(const char *name);

/* Checks the request's name and value. */
int spec_check_value(const Berth__V1__SetSecretRequest *request, struct error *err);

/* True if the request sets nothing but a name, a scope and a value. */
bool spec_is_value_only(const Berth__V1__SetSecretRequest *request);

/* Checks the rest of the request, and fills in what `out` takes from it. Borrows from `request`. */
int spec_describe(const Berth__V1__SetSecretRequest *request, struct arena *arena,
                  Berth__V1__Secret *out, struct error *err);

/* The requests that the secret applies to, as the rules of `out`. */
int spec_rules(const Berth__V1__Secret *secret, struct arena *arena, Berth__V1__Policy *out,
               struct error *err);

bool spec_is_expired(const Berth__V1__Secret *secret);

/* The header or parameter that carries `value`. Wipe the arena afterwards. */
int spec_render(const Berth__V1__Secret *secret, ProtobufCBinaryData value, struct arena *arena,
                Berth__V1__Injection *out, struct error *err);
