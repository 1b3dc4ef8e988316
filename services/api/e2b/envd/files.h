#pragma once

#include "services/api/e2b/envd/call.h"

/* GET and POST of /files. */
extern const struct envd_steps download_steps;
extern const struct envd_steps upload_steps;
