#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), it is never compiled out. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())
