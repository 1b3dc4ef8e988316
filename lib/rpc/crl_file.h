#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "lib/text/quantity.h"

/* The file of revoked certificates, which `berth cert` writes and the services read: X.509 CRLs in
 * PEM, one after another. A certificate is revoked if any of them lists it. */

#define CRL_FILE_NAME "ca.crl"
#define CRL_FILE_MAX MIB

/* Whether `parsed` lists are all that `pem` holds. OpenSSL passes over a block with a damaged first
 * line, and stops at one that it cannot read. Either would let revoked certificates back in. */
static inline bool crl_file_is_whole(const char *pem, size_t parsed)
{
    static const char dashes[] = "-----"; /* twice in a block's first line, and twice in its last */
    size_t count = 0;
    for (; (pem = strstr(pem, dashes)); pem += strlen(dashes))
        count++;
    return parsed > 0 && count == 4 * parsed;
}
