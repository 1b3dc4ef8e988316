#pragma once

#include <stdint.h>

#include "lib/error/error.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)

/* Numbers as people write them. Each failure is ERROR_INVALID, and quotes the text. */

/* Decimal digits alone. */
int quantity_parse_count(const char *text, uint64_t *out, struct error *err);

/* "512M", "1.5G", "10GiB" or "2 gb", all in powers of 1024; a bare number is bytes. */
int quantity_parse_bytes(const char *text, uint64_t *out, struct error *err);

/* "250ms", "30s", "1.5h", "7d" or "1h30m"; a bare number is seconds. */
int quantity_parse_ms(const char *text, uint64_t *out, struct error *err);

#define QUANTITY_TEXT_SIZE 32

/* Writes decimal digits, far faster than printf(), and returns `out`. */
const char *quantity_format_count(uint64_t count, char out[QUANTITY_TEXT_SIZE]);

/* Writes a size such as "512M" or "1.5G", and returns `out`. */
const char *quantity_format_bytes(uint64_t bytes, char out[QUANTITY_TEXT_SIZE]);
