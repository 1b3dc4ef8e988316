#pragma once

#include "services/network/gateway/gateway.h"
#include "tests/fuzz/target.h"

/* What the gateway's fuzz targets share. Each defines for itself the parts of the gateway that
 * would reach outside, so none opens a network socket. */

#define HARNESS_NAME "a.test"
#define HARNESS_PATH "/open/"

/* A gateway whose policy allows only HARNESS_PATH and below on HARNESS_NAME. */
struct gateway *harness_gateway(void);
