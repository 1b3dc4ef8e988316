#pragma once

#include "lib/error/error.h"

/* The name under which a single host serves its sandboxes over TLS. The home's file `domain` holds
 * it, and its folder `local-ca` a certificate for it unless the operator has one. */

#define DOMAIN_FILE "domain"
#define DOMAIN_FOLDER "local-ca"
/* The public roots, and the home's own authority. */
#define DOMAIN_BUNDLE DOMAIN_FOLDER "/bundle.pem"

/* Writes those files from the settings. A certificate that still fits is kept. */
int domain_prepare(struct error *err);
