#pragma once

#include "services/api/e2b/envd/call.h"

/* Each of these fills the call's `access`, or refuses the request. */

/* By X-Access-Token. The user is the one of Basic authorization. */
int admit_by_token(struct envd_call *call, struct error *err);

/* For /files: by the token or a signed URL. `operation` is "read" or "write". The user is the
 * query's. Sets `*out_path`, to NULL if the query has none. */
int admit_to_file(struct envd_call *call, const char *operation, const char **out_path,
                  struct error *err);

/* For /health, which needs no token if it names its sandbox, and wakes nothing. */
int admit_if_awake(struct envd_call *call, struct error *err);
