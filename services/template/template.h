#pragma once

#include "lib/text/quantity.h"

#define BASE_NAME "base"
#define BASE_IMAGE_FILE "base.ext4"

#define DEFAULT_CPUS 1
#define DEFAULT_MEMORY_BYTES (512 * MIB)
#define DEFAULT_DISK_BYTES (10 * GIB)

/* What every part of the template service shares. It is each call's rpc_call_context(). */
struct template_context {
    struct db *db;
};
