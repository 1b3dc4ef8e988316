#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/policy/address.h"
#include "lib/policy/name.h"

/* What a Host header or :authority says. */
struct authority {
    char name[NAME_SIZE]; /* normalised; empty if it gives an address */
    struct address address;
    uint16_t port; /* zero if it gives none */
};

/* Takes a name or an IPv4 address, with an optional port. Guests have no IPv6. */
bool authority_parse(const char *text, struct authority *out);
